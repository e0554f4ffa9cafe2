/* A load that an allocation fails must say so, even when a library made the allocation. */
#include <errno.h>

#include "engine/base/file.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

enum {
    TRIES = 60 /* for each model, spread over its allocations */
};

static size_t allocations;
static size_t failing_allocation; /* 0 for none */

/* A sanitizer brings its own malloc. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void *__libc_malloc(size_t size); // NOLINT(bugprone-reserved-identifier)

void *malloc(size_t size)
{
    if (++allocations != failing_allocation)
        return __libc_malloc(size);
    errno = ENOMEM;
    return NULL;
}
#endif

static bool loads(const char *name, size_t failing, Error *err)
{
    const ModelOptions options = {.kernels = kernels_available(0), .threads = 1};
    allocations = 0;
    failing_allocation = failing;
    Model *model = model_load(path_join(CHECKPOINTS, name).text, &options, err);
    failing_allocation = 0;
    const bool loaded = model != NULL;
    model_release(model);
    return loaded;
}

static void a_failed_allocation_is_not_taken_for_a_damaged_file(void **state)
{
    (void)state;
    static const char *const names[] = {"marian", "nllb", "gpt2"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Error err;
        assert_ok(loads(names[i], 0, &err), err);
        const size_t count = allocations;
        if (count == 0)
            skip();
        for (size_t failing = 1; failing <= count; failing += 1 + count / TRIES)
            require(loads(names[i], failing, &err) || err.code == ERR_NO_MEMORY, "%s: %s", names[i],
                    err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_is_not_taken_for_a_damaged_file),
    };
    return cmocka_run_group_tests_name("short memory", tests, NULL, NULL);
}
