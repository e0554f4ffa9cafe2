/* Checkpoints that are damaged, unsupported, or saved in another way. */
#include <stdio.h>

#include "engine/models/families/family_table.h"
#include "tests/support/generating.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define LLAMA3                                                                                     \
    "\"rope_type\": \"llama3\", \"rope_theta\": 500, \"factor\": 4, \"low_freq_factor\": 1, "      \
    "\"high_freq_factor\": 4"

static Path copy_of(const char *name)
{
    return scratch_copy(path_join(CHECKPOINTS, name).text);
}

static Buffer read_whole(const Path *folder, const char *name)
{
    Error err;
    FileBytes file;
    assert_ok(file_read(path_join(folder->text, name).text, &file, &err), err);
    Buffer contents = {0};
    buffer_append(&contents, file.data, file.size);
    file_bytes_free(&file);
    return contents;
}

static void write_whole(const Path *folder, const char *name, Buffer contents)
{
    scratch_write(folder->text, name, contents.data, contents.size);
    buffer_free(&contents);
}

/* Saves the file as Windows would, with a byte order mark and CRLF. */
static void set_key(const Path *folder, const char *name, const char *key, const char *json)
{
    Error err;
    cJSON *root = json_read_file(path_join(folder->text, name).text, &err);
    assert_ok(root, err);
    cJSON_DeleteItemFromObject(root, key);
    cJSON_AddRawToObject(root, key, json);
    char *text = cJSON_PrintUnformatted(root);
    Buffer contents = {0};
    buffer_printf(&contents, "\xEF\xBB\xBF\r\n%s\r\n\r\n", text);
    write_whole(folder, name, contents);
    cJSON_free(text);
    cJSON_Delete(root);
}

static Model *load(const Path *folder, Error *err)
{
    const ModelOptions options = {.kernels = kernels_available(0), .threads = 2};
    return model_load(folder->text, &options, err);
}

static void assert_load_fails(const Path *folder, const char *message)
{
    Error err;
    require(!load(folder, &err), "it loaded, where '%s' was expected", message);
    assert_contains(err.message, message);
}

static void a_setting_that_does_not_fit_is_named(void **state)
{
    (void)state;
    static const char *const cases[][5] = {
        {"t5", "config.json", "model_type", "\"falcon\"", "'falcon' is not supported"},
        {"t5", "config.json", "num_layers", "3", "'encoder.block.2.layer.0.layer_norm.weight'"},
        {"t5", "config.json", "d_ff", "37", "it is [36, 24], but config.json makes it [37, 24]"},
        {"t5", "config.json", "num_heads", "0", "'num_heads' must be an integer from 1"},
        {"t5", "config.json", "relative_attention_max_distance", "3", "32 buckets do not suit"},
        {"t5", "config.json", "quantization_config", "{}", "'quantization_config'"},
        {"t5", "generation_config.json", "penalty_alpha", "0.6", "'penalty_alpha'"},
        {"bart", "config.json", "activation_function", "\"mish\"", "'mish' is not supported"},
        {"bart", "config.json", "decoder_attention_heads", "5", "5 heads do not divide"},
        {"gpt2", "config.json", "add_cross_attention", "true", "'add_cross_attention'"},
        {"llama", "config.json", "rope_scaling", "{\"type\": \"yarn\"}", "'yarn' is not supported"},
        {"llama", "config.json", "attention_bias", "true", "q_proj.bias': it is missing"},
        {"qwen2", "config.json", "use_sliding_window", "true", "'use_sliding_window'"},
        {"qwen2", "config.json", "tie_word_embeddings", "false", "'lm_head.weight'"},
        {"t5", "config.json", "transformers_weights", "\"../b.safetensors\"",
         "'transformers_weights'"},
        {"t5", "config.json", "is_causal", "true", "'is_causal'"},
        {"t5", "config.json", "head_dim", "11", "makes it [22, 24]"},
        {"bart", "config.json", "is_encoder_decoder", "false", "'is_encoder_decoder'"},
        {"bart", "config.json", "num_attention_heads", "7", "7 heads do not divide"},
        {"gpt2", "config.json", "num_attention_heads", "5", "5 heads do not divide"},
        {"llama", "config.json", "is_causal", "false", "'is_causal'"},
        {"llama", "config.json", "sliding_window", "639", "'sliding_window'"},
        {"llama", "config.json", "per_layer_config", "{\"0\": {}}", "'per_layer_config'"},
        {"llama", "config.json", "partial_rotary_factor", "0.5", "'partial_rotary_factor'"},
        {"llama", "config.json", "rope_scaling", "{\"type\": \"linear\"}", "'factor'"},
        {"qwen2", "config.json", "layer_types", "[\"sliding_attention\"]", "'layer_types'"},
        {"flan-t5", "model.safetensors.index.json", "weight_map", "{\"a\": \"../b\"}",
         "plain file"},
        {"flan-t5", "model.safetensors.index.json", "weight_map", "{\"a\": \"lost\"}", "lost"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path folder = copy_of(cases[i][0]);
        set_key(&folder, cases[i][1], cases[i][2], cases[i][3]);
        assert_load_fails(&folder, cases[i][4]);
    }
}

static void assert_reference_answers(const Path *folder)
{
    Error err;
    Model *model = load(folder, &err);
    assert_ok(model, err);
    cJSON *expected = json_read_file(path_join(folder->text, "expected.json").text, &err);
    assert_ok(expected, err);
    Scheduler *scheduler = start_scheduler(roomy_options());
    for (int i = 0; i < 4; i++)
        assert_reference_answer(scheduler, model, folder->text,
                                cJSON_GetArrayItem(json_get(expected, "cases"), i));
    scheduler_stop(scheduler);
    cJSON_Delete(expected);
    model_release(model);
}

/* Each value is followed by more members, which put it right or change nothing. */
static void other_spellings_of_a_checkpoint_give_its_answers(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"gpt2", "config.json", "n_head", "2, \"n_head\": 3"},
        {"gpt2", "config.json", "num_attention_heads", "3, \"n_head\": 2"},
        {"gpt2", "config.json", "n_embd", "6, \"hidden_size\": 24"},
        {"gpt2", "config.json", "n_layer", "1, \"num_hidden_layers\": 2"},
        {"gpt2", "config.json", "n_positions", "9, \"max_position_embeddings\": 320"},
        {"gpt2", "config.json", "is_causal", "true, \"loss\": NaN"},
        {"gpt2", "generation_config.json", "repetition_penalty", "9, \"repetition_penalty\": 1"},
        {"t5", "config.json", "num_layers", "1, \"num_hidden_layers\": 2"},
        {"t5", "tokenizer_config.json", "model_max_length", "Infinity"},
        {"bart", "config.json", "encoder_attention_heads", "2, \"num_attention_heads\": 3"},
        {"llama", "config.json", "rope_scaling", "{}, \"sliding_window\": 640"},
        {"llama", "config.json", "rope_parameters",
         "{" LLAMA3 "}, \"original_max_position_embeddings\": 64"},
        {"llama", "config.json", "model_type",
         "\"mistral\", \"sliding_window\": 4, \"layer_types\": [\"full_attention\", "
         "\"full_attention\"]"},
        {"qwen2", "config.json", "layer_types", "null, \"sliding_window\": 4"},
        {"flan-t5", "model.safetensors.index.json", "metadata", "{\"size\": -Infinity}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path folder = copy_of(cases[i][0]);
        set_key(&folder, cases[i][1], cases[i][2], cases[i][3]);
        assert_reference_answers(&folder);
    }
}

static void config_json_may_name_the_weights(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"t5", "model.safetensors", "b.safetensors"},
        {"flan-t5", "model.safetensors.index.json", "b.safetensors.index.json"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path folder = copy_of(cases[i][0]);
        write_whole(&folder, cases[i][2], read_whole(&folder, cases[i][1]));
        scratch_write(folder.text, cases[i][1], "stale", 5);
        char quoted[64];
        snprintf(quoted, sizeof quoted, "\"%s\"", cases[i][2]);
        set_key(&folder, "config.json", "transformers_weights", quoted);
        assert_reference_answers(&folder);
    }
}

static void llama3_positions_start_from_the_model_s_own_length(void **state)
{
    (void)state;
    static const char text[] = "{\"model_type\": \"llama\", \"max_position_embeddings\": 77, "
                               "\"rope_scaling\": {" LLAMA3 "}}";
    Error err;
    Architecture architecture;
    cJSON *config = json_parse(text, strlen(text), &err);
    assert_ok(family_read(config, &architecture, &err), err);
    assert_true(architecture.rotary.context == 77);
    cJSON_Delete(config);
}

static void tied_marian_uses_the_shared_table_and_not_stale_copies(void **state)
{
    (void)state;
    const Path folder = copy_of("marian");
    write_whole(&folder, "model.safetensors", read_whole(&folder, "stale_copies.safetensors"));
    assert_reference_answers(&folder);
}

static void damaged_weights_are_refused(void **state)
{
    (void)state;
    static const char weights[] = "model.safetensors";
    const Path folder = copy_of("t5");
    Buffer whole = read_whole(&folder, weights);
    const size_t sizes[] = {0, 5, 100, whole.size / 2, whole.size - 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        scratch_write(folder.text, weights, whole.data, sizes[i]);
        assert_load_fails(&folder, "download it again");
    }
    whole.data[8] = '!';
    write_whole(&folder, weights, whole);
    assert_load_fails(&folder, "model.safetensors: its header is damaged");

    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\n";
    scratch_write(folder.text, weights, pointer, strlen(pointer));
    assert_load_fails(&folder, "git lfs pull");
    assert_int_equal(remove(path_join(folder.text, weights).text), 0);
    assert_load_fails(&folder, "no weights");
    scratch_write(folder.text, "config.json", "{\"a\":\n", 6);
    assert_load_fails(&folder, "config.json: invalid JSON at line");
}

/* Gives the number of tokens generated, or 0 with an error. */
static size_t generate_from(const Path *folder, Error *err)
{
    Model *model = load(folder, err);
    assert_ok(model, *err);
    Scheduler *scheduler = start_scheduler(roomy_options());
    Job *job = submit_json(scheduler, model, "{\"input_ids\": [4, 5]}", false);
    const size_t count = job_wait(job, err) ? generation_result(job, 0)->output_tokens : 0;
    job_release(job);
    scheduler_stop(scheduler);
    model_release(model);
    return count;
}

static void weights_that_are_not_numbers_give_an_error(void **state)
{
    (void)state;
    const Path folder = copy_of("t5");
    Buffer whole = read_whole(&folder, "model.safetensors");
    memset(whole.data + whole.size - 4, 0xFF, 4);
    write_whole(&folder, "model.safetensors", whole);
    Error err;
    assert_refused(generate_from(&folder, &err), err, ERR_BAD_MODEL, "NaN");
}

static void config_json_sets_generation_only_when_it_stands_alone(void **state)
{
    (void)state;
    const Path folder = copy_of("t5");
    set_key(&folder, "config.json", "max_length", "4");
    set_key(&folder, "config.json", "min_length", "9");
    set_key(&folder, "config.json", "prefix", "7");
    /* Ids past the vocabulary can never come, so nothing ends the output. */
    set_key(&folder, "generation_config.json", "eos_token_id", "50256");
    set_key(&folder, "generation_config.json", "bos_token_id", "50256");
    Error err;
    assert_int_equal(generate_from(&folder, &err), 512);
    assert_int_equal(remove(path_join(folder.text, "generation_config.json").text), 0);
    assert_int_equal(generate_from(&folder, &err), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_setting_that_does_not_fit_is_named),
        cmocka_unit_test(other_spellings_of_a_checkpoint_give_its_answers),
        cmocka_unit_test(config_json_may_name_the_weights),
        cmocka_unit_test(llama3_positions_start_from_the_model_s_own_length),
        cmocka_unit_test(tied_marian_uses_the_shared_table_and_not_stale_copies),
        cmocka_unit_test(damaged_weights_are_refused),
        cmocka_unit_test(weights_that_are_not_numbers_give_an_error),
        cmocka_unit_test(config_json_sets_generation_only_when_it_stands_alone),
    };
    return cmocka_run_group_tests_name("loading", tests, NULL, NULL);
}
