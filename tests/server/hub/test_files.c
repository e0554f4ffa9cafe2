/* Which of a model's files are downloaded. */
#include "tests/support/hub_fixture.h"

static void tells_ids_from_paths(void **state)
{
    (void)state;
    static const char *const ids[] = {"gpt2",          "google-t5/t5-small",  "a/b_c.d@v1.0",
                                      "a/b@refs/pr/1", "a/b:onnx/model.onnx", "a@main:x@y.onnx"};
    static const char *const others[] = {
        "",   "/a", "./a", "../a",   "a/b/c",  "a/",   "a b", "a--b",
        "a@", "a:", "~/a", "a@../b", "a:../b", "a:/b", "a/-b"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        require(hub_is_id(ids[i]), "'%s' is an id", ids[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        require(!hub_is_id(others[i]), "'%s' is no id", others[i]);
}

static void fills_the_standard_cache_with_only_what_is_needed(void **state)
{
    (void)state;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.path.text, cached("snapshots/" FIRST).text);
    assert_string_equal(got.commit, FIRST);
    assert_lists("snapshots/" FIRST,
                 "config.json generation_config.json model.safetensors tokenizer.json");
    assert_holds("snapshots/" FIRST "/model.safetensors", WEIGHTS);
    assert_holds("blobs/" WEIGHTS_HASH, WEIGHTS);
    assert_holds("blobs/" CONFIG_HASH, CONFIG);
    assert_holds("refs/main", FIRST);
    assert_holds(".no_exist/" FIRST "/added_tokens.json", "");
    assert_ok(fetch("org/model@refs/pr/1"), err);
    assert_holds("refs/refs/pr/1", FIRST);
}

static void takes_shards_and_older_files(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"config.json", "{\"model_type\": \"marian\"}", false},
        {"pytorch_model.bin.index.json",
         "{\"weight_map\": {\"a\": \"1.bin\", \"b\": \"2 b.bin\", \"c\": \"1.bin\"}}", false},
        {"1.bin", "one", true},
        {"2 b.bin", "two", false},
        {"tf_model.h5", "other", true},
        {"source.spm", NULL, false},
        {"target.spm", NULL, false},
        {"tokenizer.json", "unused", false},
        {"vocab.json", NULL, false},
        {0},
    };
    mock.folder = "tests/fixtures/checkpoints/marian";
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_lists("snapshots/" FIRST, "1.bin 2 b.bin config.json pytorch_model.bin.index.json "
                                     "source.spm target.spm tokenizer.json vocab.json");
}

static void takes_the_modules_of_a_sentence_transformer(void **state)
{
    (void)state;
#define MODULE(path, kind)                                                                         \
    "{\"path\": \"" path "\", \"type\": \"sentence_transformers.models." kind "\"}"
    static const MockFile files[] = {
        {"config.json", NULL, false},
        {"vocab.txt", NULL, false},
        {"model.safetensors", WEIGHTS, true},
        {"modules.json",
         "[" MODULE("", "Transformer") "," MODULE("1_Pooling", "Pooling") "," MODULE(
             "2_Dense", "Dense") "," MODULE("3_Normalize", "Normalize") "]",
         false},
        {"sentence_bert_config.json", "{}", false},
        {"config_sentence_transformers.json", "{}", false},
        {"1_Pooling/config.json", NULL, false},
        {"2_Dense/config.json", "{\"in_features\": 8, \"out_features\": 4}", false},
        {"2_Dense/model.safetensors", "newer", true},
        {"2_Dense/pytorch_model.bin", "older", true},
        {"onnx/config.json", "{}", false},
        {0},
    };
    mock.folder = "tests/fixtures/encoder_jobs/embedder";
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_lists(SNAPSHOT, "1_Pooling 2_Dense config.json config_sentence_transformers.json "
                           "model.safetensors modules.json sentence_bert_config.json vocab.txt");
    assert_lists(SNAPSHOT "/2_Dense", "config.json model.safetensors");
}

static void takes_the_weights_that_the_configuration_names(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"config.json", "{\"model_type\": \"t5\", \"transformers_weights\": \"own.safetensors\"}",
         false},
        {"model.safetensors", WEIGHTS, true},
        {"own.safetensors", "own", true},
        {"tokenizer.json", TOKENS, false},
        {"added_tokens.json", "{}", false},
        {0},
    };
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_lists(SNAPSHOT, "added_tokens.json config.json own.safetensors tokenizer.json");
}

static void takes_a_tokenizer_that_has_no_vocabulary(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"config.json", CONFIG, false},
        {"tokenizer_config.json",
         "{\"tokenizer_class\": \"ByT5Tokenizer\", \"model_max_length\": Infinity}", false},
        {"special_tokens_map.json", "{}", false},
        {"pytorch_model.bin", WEIGHTS, true},
        {0},
    };
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_lists(SNAPSHOT,
                 "config.json pytorch_model.bin special_tokens_map.json tokenizer_config.json");
}

static void picks_a_file_with_its_external_data(void **state)
{
    (void)state;
    assert_ok(fetch("org/model:onnx/model.onnx"), err);
    assert_string_equal(got.path.text, cached("snapshots/" FIRST "/onnx/model.onnx").text);
    assert_lists("snapshots/" FIRST, "onnx");
    assert_lists("snapshots/" FIRST "/onnx", "model.onnx part.data");
    assert_holds("snapshots/" FIRST "/onnx/part.data", "tensors");
}

static void takes_what_a_pipeline_names(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"pipeline.json",
         "{\"steps\": [{\"run\": \"./a.onnx\"}, {\"unroll\": \"b/b.onnx\"}],"
         " \"tokenizer\": \"in.json\", \"output_tokenizer\": \"out.json\"}",
         false},
        {"a.onnx", "graph", true},
        {"b/b.onnx", "graph \x0A\x08location\x12\x09part.data end", true},
        {"b/part.data", "tensors", true},
        {"in.json", TOKENS, false},
        {"out.json", TOKENS, false},
        {"unused.onnx", "unused", true},
        {0},
    };
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.path.text, cached("snapshots/" FIRST).text);
    assert_lists("snapshots/" FIRST, "a.onnx b in.json out.json pipeline.json");
    assert_lists("snapshots/" FIRST "/b", "b.onnx part.data");
    setenv("TRANSFORMERS_OFFLINE", "1", 1);
    mock.requests = 0;
    assert_ok(fetch("org/model"), err);
    assert_int_equal(mock.requests, 0);
}

static void names_what_is_wrong(void **state)
{
    (void)state;
    static const MockFile only_onnx[] = {
        {"config.json", CONFIG, false}, {"a/b.onnx", "", false}, {0}};
    static const MockFile escaping[] = {
        {"config.json", CONFIG, false},
        {"model.safetensors.index.json", "{\"weight_map\": {\"a\": \"../../x\"}}", false},
        {"../../x", "outside", false},
        {0}};
    assert_refused(fetch("./here"), err, ERR_INVALID, "not a hub id");
    assert_refused(fetch("org/other"), err, ERR_NOT_FOUND, "org/other: the hub has no such");
    assert_refused(fetch("org/model@v9"), err, ERR_NOT_FOUND, "revision");
    assert_refused(fetch("org/model:x.onnx"), err, ERR_NOT_FOUND, "org/model:onnx/other.onnx");
    mock.files = only_onnx;
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "org/model:a/b.onnx");
    mock.files = escaping;
    assert_refused(fetch("org/model"), err, ERR_BAD_MODEL, "outside");
    setenv("HF_HOME", scratch_write(home.text, "file", "", 0).text, 1);
    assert_refused(fetch("org/model"), err, ERR_SYSTEM, "HF_HOME");
}

static void refuses_another_family_before_its_weights(void **state)
{
    (void)state;
    static const MockFile files[] = {{"config.json", "{\"model_type\": \"xlnet\"}", false},
                                     {"model.safetensors", WEIGHTS, true},
                                     {"model.onnx", "graph", true},
                                     {0}};
    mock.files = files;
    assert_refused(fetch("org/model"), err, ERR_UNSUPPORTED, "'xlnet'");
    assert_contains(err.message, "org/model:model.onnx");
    assert_int_equal(mock.store_bytes, 0);
}

static void refuses_from_the_small_files_before_the_weights(void **state)
{
    (void)state;
    static const struct {
        MockFile file;
        const char *message;
    } faults[] = {
        {{"tokenizer_config.json", "{\"tokenizer_class\": \"OddTokenizer\"}", false},
         "'OddTokenizer'"},
        {{"tokenizer.json", "{\"model\": {\"type\": \"Odd\", \"vocab\": {}}}", false},
         "tokenizer: "},
        {{"tokenizer.json", "<html>", false}, "tokenizer.json"},
        {{"generation_config.json", "{\"num_beams\": \"many\"}", false}, "num_beams"},
        {{"config.json", "{\"model_type\": \"t5\", \"d_model\": -1}", false}, "d_model"},
        {{"model.safetensors.index.json",
          "{\"weight_map\": {\"a\": \"pytorch_model.bin\", \"b\": \"gone\"}}", false},
         "it has no gone"},
        {{"pipeline.json",
          "{\"steps\": [{\"run\": \"pytorch_model.bin\"}], \"tokenizer\": \"config.json\"}", false},
         "config.json: "},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        const MockFile files[] = {faults[i].file,
                                  {"config.json", CONFIG, false},
                                  {"tokenizer.json", TOKENS, false},
                                  {"pytorch_model.bin", WEIGHTS, true},
                                  {0}};
        mock.files = files;
        setenv("HF_HOME", scratch_folder().text, 1);
        /* The second time, the small files are in the cache. */
        for (int tries = 0; tries < 2; tries++) {
            assert_false(fetch("org/model"));
            assert_contains(err.message, faults[i].message);
        }
        assert_int_equal(mock.store_bytes, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_ids_from_paths),
        HUB_TEST(fills_the_standard_cache_with_only_what_is_needed),
        HUB_TEST(takes_shards_and_older_files),
        HUB_TEST(takes_the_modules_of_a_sentence_transformer),
        HUB_TEST(takes_the_weights_that_the_configuration_names),
        HUB_TEST(takes_a_tokenizer_that_has_no_vocabulary),
        HUB_TEST(picks_a_file_with_its_external_data),
        HUB_TEST(takes_what_a_pipeline_names),
        HUB_TEST(names_what_is_wrong),
        HUB_TEST(refuses_another_family_before_its_weights),
        HUB_TEST(refuses_from_the_small_files_before_the_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
