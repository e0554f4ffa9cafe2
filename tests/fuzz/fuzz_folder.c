/* Loads a checkpoint or a pipeline with one of its files replaced, and runs it if it is accepted.
 * An input is "FIXTURE/FILE" on a line, then that file's contents. */
#include <dirent.h>
#include <unistd.h>

#include "engine/jobs/generate.h"
#include "engine/jobs/inference.h"
#include "engine/models/pipeline/pipeline.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_json(data, size, capacity, seed);
}

static void link_file(const char *source, const char *folder, const char *name)
{
    Path real;
    if (realpath(path_join(source, name).text, real.text))
        promise(symlink(real.text, path_join(folder, name).text) == 0, "a link can be made");
}

static bool link_folder(const char *source, const char *folder)
{
    DIR *listing = opendir(source);
    if (!listing)
        return false;
    make_folders(folder);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.')
            link_file(source, folder, entry->d_name);
    }
    closedir(listing);
    return true;
}

static Job *create_job(Model *model, Error *err)
{
    static cJSON *parameters;
    if (!parameters)
        parameters = cJSON_Parse("{\"max_new_tokens\": 3}");
    if (model_generator(model, NULL)) {
        const GenerationInput input = model_generator(model, NULL)->tokenizer
                                          ? (GenerationInput){.text = "The day", .text_size = 7}
                                          : (GenerationInput){.ids = (int64_t[]){1}, .id_count = 1};
        const GenerationRequest request = {
            .inputs = &input, .input_count = 1, .parameters = parameters};
        return generation_create(model, &request, err);
    }
    InferenceRequest request = {.inputs = make_inputs(model_pipeline(model)->graph)};
    Job *job = request.inputs ? inference_create(model, &request, err) : NULL;
    free(request.inputs);
    return job;
}

static void load_and_run(const char *folder, bool int8)
{
    static Scheduler *scheduler;
    Error err;
    const SchedulerOptions options = {.kernels = kernels_available(0),
                                      .threads = 1,
                                      .lane_threads = 1,
                                      .max_queue = 1,
                                      .max_batch_rows = 16,
                                      .memory_budget = (size_t)16 * MEBIBYTE};
    if (!scheduler)
        scheduler = scheduler_start(&options, &err);
    Model *model =
        model_load(folder, &(ModelOptions){.kernels = options.kernels, .int8 = int8}, &err);
    Job *job = model ? create_job(model, &err) : NULL;
    if (job && scheduler_submit(scheduler, job, NULL, NULL, &err))
        wait_briefly(job);
    job_release(job);
    model_release(model);
    wait_until_idle(scheduler);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    limit_time();
    char line[64] = {0}, fixture[64], name[64];
    const uint8_t *end = memchr(data, '\n', size_min(size, sizeof line));
    if (end)
        memcpy(line, data, (size_t)(end - data));
    if (sscanf(line, "%63[-a-z0-9]/%63[a-z0-9_.]", fixture, name) != 2 || name[0] == '.')
        return 0;
    const Path source = path_join(strcmp(fixture, "pipelines") == 0 ? "tests/fixtures"
                                                                    : "tests/fixtures/checkpoints",
                                  fixture);
    const Path folder = scratch_path(fixture), file = path_join(folder.text, name);
    if (!path_is_folder(folder.text) && !link_folder(source.text, folder.text))
        return 0;
    write_file(file.text, end + 1, size - (size_t)(end + 1 - data));
    load_and_run(folder.text, size % 4 == 0);
    unlink(file.text);
    link_file(source.text, folder.text, name);
    return 0;
}
