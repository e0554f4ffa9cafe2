/* Each family, on each instruction set, against what transformers generated. */
#include <string.h>

#include "engine/formats/weights/weight_folder.h"
#include "tests/support/generating.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

static void every_family_gives_the_reference_sequences(void **state)
{
    (void)state;
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        for (const char *const *name = checkpoint_names; *name; name++) {
            Checkpoint checkpoint = checkpoint_open(*name, options.kernels);
            const cJSON *body;
            cJSON_ArrayForEach (body, checkpoint.cases)
                assert_reference_answer(scheduler, checkpoint.model, *name, body);
            checkpoint_close(&checkpoint);
        }
        scheduler_stop(scheduler);
    }
}

static int count_matches(Scheduler *scheduler, Model *model, const cJSON *cases)
{
    int same = 0;
    const cJSON *body;
    cJSON_ArrayForEach (body, cases) {
        Job *job = submit_body(scheduler, model, body, false);
        same += sequence_matches(awaited(job)->sequences, json_get(body, "sequences")->child, 0.1);
        job_release(job);
    }
    return same;
}

/* The mean part of the reference's tokens that come before a first difference. */
static double mean_agreement(Scheduler *scheduler, Model *model, const cJSON *cases)
{
    double sum = 0;
    const cJSON *body;
    cJSON_ArrayForEach (body, cases) {
        Job *job = submit_body(scheduler, model, body, false);
        const TokenList *tokens = &awaited(job)->sequences->tokens;
        const cJSON *ids = json_get(json_get(body, "sequences")->child, "token_ids");
        size_t same = 0;
        for (const cJSON *id = ids->child;
             id && same < tokens->count && tokens->ids[same] == id->valueint; id = id->next)
            same++;
        sum += (double)same / cJSON_GetArraySize(ids);
        job_release(job);
    }
    return sum / cJSON_GetArraySize(cases);
}

/* Rounding may change a close choice, and then all that follows it; random weights make many
 * choices close. tests/conformance/check_int8.py measures quality on real models. */
static void int8_mostly_gives_the_same_in_less_memory(void **state)
{
    (void)state;
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        int all_cases = 0;
        int all_same = 0;
        for (const char *const *name = checkpoint_names; *name; name++) {
            Checkpoint exact = checkpoint_open(*name, options.kernels);
            Checkpoint rounded = checkpoint_open_with(
                *name, (ModelOptions){.kernels = options.kernels, .int8 = true});
            assert_true(rounded.model->bytes < exact.model->bytes);
            const int cases = cJSON_GetArraySize(rounded.cases);
            const int same = count_matches(scheduler, rounded.model, rounded.cases);
            const double agreement = mean_agreement(scheduler, rounded.model, rounded.cases);
            require(agreement >= 0.4, "%s: only %.2f of the tokens agree", *name, agreement);
            all_cases += cases;
            all_same += same;

            checkpoint_close(&rounded);
            checkpoint_close(&exact);
        }
        require(3 * all_same >= 2 * all_cases, "only %d of %d cases match", all_same, all_cases);
        scheduler_stop(scheduler);
    }
}

/* Multiplies one input channel of a module, in a copy of the only file. */
static void scale_channel(const WeightFiles *files, char *copy, const char *name, float factor)
{
    const StoredTensor *stored = weight_files_find(files, name);
    require(stored, "%s is missing", name);
    const Shape *shape = &stored->tensor.shape;
    const char *start = (const char *)files->files->contents.data;
    float *values = (float *)(copy + ((const char *)stored->tensor.data - start));
    for (size_t i = 3; i < shape_count(shape); i += (size_t)shape->dims[shape->rank - 1])
        values[i] *= factor;
}

/* The tiny T5, with a channel of some norms 256 times as loud, as in trained models. The layers
 * that read it make up for that exactly, so the reference's answers still hold. */
static Path make_loud_t5(void)
{
    static const char *const louder[] = {"encoder.block.1.layer.1.layer_norm.weight",
                                         "encoder.final_layer_norm.weight",
                                         "decoder.block.1.layer.2.layer_norm.weight"};
    static const char *const quieter[] = {"encoder.block.1.layer.1.DenseReluDense.wi.weight",
                                          "decoder.block.0.layer.1.EncDecAttention.k.weight",
                                          "decoder.block.0.layer.1.EncDecAttention.v.weight",
                                          "decoder.block.1.layer.1.EncDecAttention.k.weight",
                                          "decoder.block.1.layer.1.EncDecAttention.v.weight",
                                          "decoder.block.1.layer.2.DenseReluDense.wi.weight"};
    Error err;
    WeightFiles files;
    assert_ok(weight_files_open(CHECKPOINTS "/t5", "", &files, &err), err);
    const FileBytes *file = &files.files->contents;
    char *copy = test_malloc(file->size);
    memcpy(copy, file->data, file->size);
    for (size_t i = 0; i < COUNT_OF(louder); i++)
        scale_channel(&files, copy, louder[i], 256);
    for (size_t i = 0; i < COUNT_OF(quieter); i++)
        scale_channel(&files, copy, quieter[i], 1.0F / 256);

    const Path folder = scratch_copy(CHECKPOINTS "/t5");
    scratch_write(folder.text, "model.safetensors", copy, file->size);
    test_free(copy);
    weight_files_close(&files);
    return folder;
}

static void int8_is_not_thrown_by_loud_channels(void **state)
{
    (void)state;
    const Path folder = make_loud_t5();
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint plain = checkpoint_open("t5", options.kernels);
    Error err;
    Model *loud =
        model_load(folder.text, &(ModelOptions){.kernels = options.kernels, .int8 = true}, &err);
    assert_ok(loud, err);
    const int cases = cJSON_GetArraySize(plain.cases);
    const int same = count_matches(scheduler, loud, plain.cases);
    require(5 * same >= 3 * cases, "only %d of %d cases match", same, cases);
    model_release(loud);
    checkpoint_close(&plain);
    scheduler_stop(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_gives_the_reference_sequences),
        cmocka_unit_test(int8_mostly_gives_the_same_in_less_memory),
        cmocka_unit_test(int8_is_not_thrown_by_loud_channels),
    };
    return cmocka_run_group_tests_name("families", tests, NULL, NULL);
}
