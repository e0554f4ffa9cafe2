/* What the tests of the hub share: a mock hub with a checkpoint, and an empty cache. */
#pragma once

#include "server/hub/fetch.h"
#include "tests/support/mock_hub.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define FIRST "1111111111111111111111111111111111111111"
#define SECOND "2222222222222222222222222222222222222222"
#define CONFIG "{\"model_type\": \"t5\"}"
#define WEIGHTS "the weights of the model, which are large"
/* From sha256sum of the weights, and from git hash-object of the configuration. */
#define WEIGHTS_HASH "b6ce27f796cc33f1ced9eadfcf94a3386fde3782a074fb7386e612d76c484f16"
#define CONFIG_HASH "d83c89006dd40c57abad393ea15cb4a18cdef566"
#define SNAPSHOT "snapshots/" FIRST
/* The least that loads. */
#define TOKENS "{\"model\": {\"type\": \"Unigram\", \"unk_id\": 0, \"vocab\": [[\"<unk>\", 0]]}}"

#define HUB_TEST(test) cmocka_unit_test_setup_teardown(test, hub_test_start, hub_test_stop)

extern const MockFile usual_files[];
extern MockHub mock;
extern Path home;
extern HubFiles got;
extern Error err;

int hub_test_start(void **state);
int hub_test_stop(void **state);

/* Into `got` and `err`. */
bool fetch(const char *source);

/* These take a name within the folder that the cache has for "org/model". */
Path cached(const char *name);
void write_cached(const char *name, const char *content);
void assert_holds(const char *name, const char *content);
void assert_lists(const char *folder, const char *expected);
