/* cmocka, with the headers that it needs, and assertions on Errors. Tests run from the top folder.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "engine/base/error.h"
#include "engine/base/sizes.h"
#include "tests/support/random.h"

/* Ends the test unless the condition holds. Unlike cmocka's assertions, analysers see the stop. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* `call` reports to the Error `err`, and gives false or NULL when it fails. */
#define assert_ok(call, err) require(call, "%s: %s", #call, (err).message)

#define assert_contains(text, part) require(strstr(text, part), "'%s' lacks '%s'", text, part)

#define assert_refused(call, err, expected_code, part)                                             \
    do {                                                                                           \
        require(!(call), "%s succeeded", #call);                                                   \
        assert_contains((err).message, part);                                                      \
        assert_int_equal((err).code, expected_code);                                               \
    } while (0)
