/* Loads one step: its network, and how that is wired to the pipeline's values. */
#include "engine/base/memory.h"
#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "engine/graph/trial.h"
#include "engine/models/pipeline/load/load.h"

static bool read_feeds(const StepLoader *reading)
{
    const PipelineStep *step = reading->step;
    const cJSON *inputs, *item;
    if (!read_names(reading->json, "inputs", &inputs, reading->err))
        return false;
    cJSON_ArrayForEach (item, inputs) {
        Feed *feed = claim_feed(reading, item->string);
        if (!feed || !connect_feed(reading, feed, item->valuestring))
            return false;
    }
    if (step->unrolls && !read_unrolling(reading))
        return false;
    for (const Feed *feed = step->feeds; feed < step->feeds + step->feed_count; feed++) {
        if (feed->kind == FEED_MISSING)
            return error_set(reading->err, ERR_BAD_MODEL,
                             "nothing feeds the network's input '%s'; add it to 'inputs'%s",
                             feed->spec.name, step->unrolls ? " or 'state'" : "");
    }
    return true;
}

static bool read_yield(const StepLoader *reading, const cJSON *item, Yield *yield)
{
    TensorSpec spec;
    yield->name = item->string;
    if (reading->step->unrolls) {
        if (!read_unrolled_yield(reading, yield, &spec))
            return false;
    } else {
        if (!keep_output(reading, yield->name, &yield->output))
            return false;
        spec = output_spec(reading->step, yield->output);
    }
    spec.name = item->valuestring;
    return define_value(reading->loader, spec, &yield->value);
}

static bool read_yields(const StepLoader *reading)
{
    PipelineStep *step = reading->step;
    const cJSON *outputs, *item;
    if (!read_names(reading->json, "outputs", &outputs, reading->err))
        return false;
    const size_t count = (size_t)cJSON_GetArraySize(outputs);
    if (count == 0)
        return error_set(reading->err, ERR_BAD_MODEL,
                         "it gives nothing; add \"outputs\": {\"%s\": \"a name of your own\"}",
                         step->unrolls ? "sequences" : "the network's name");
    step->yields = arena_alloc(&step->network->arena, count, sizeof *step->yields, reading->err);
    if (!step->yields)
        return false;
    cJSON_ArrayForEach (item, outputs) {
        if (!read_yield(reading, item, &step->yields[step->yield_count]))
            return false;
        step->yield_count++;
    }
    return true;
}

static bool import_network(StepLoader *reading, const cJSON *file)
{
    PipelineStep *step = reading->step;
    Path path;
    if (!pipeline_read_path(file, reading->loader->folder, &path, reading->err))
        return false;
    Graph *network = step->network = onnx_import(path.text, reading->err);
    if (!network)
        return false;
    reading->offered = network->outputs;
    network->outputs = (ValueList){0};

    step->feeds = arena_alloc(&network->arena, network->inputs.count, sizeof(Feed), reading->err);
    for (; step->feeds && step->feed_count < network->inputs.count; step->feed_count++) {
        const TensorSpec spec = graph_spec(network, network->inputs.ids[step->feed_count]);
        step->feeds[step->feed_count] = (Feed){.spec = spec, .value = NO_VALUE};
    }
    return step->feeds != NULL;
}

static bool load(StepLoader *reading, const cJSON *file)
{
    static const char *const run_keys[] = {"run", "inputs", "outputs", NULL};
    static const char *const unroll_keys[] = {"unroll",  "inputs",     "token",      "state",
                                              "scores",  "scores_are", "parameters", "pad_token_id",
                                              "outputs", NULL};
    const PipelineLoader *loader = reading->loader;
    const PipelineStep *step = reading->step;
    if (!file)
        return error_set(reading->err, ERR_BAD_MODEL,
                         "it names no network; give it \"run\" or \"unroll\" with an .onnx file");
    return json_check_keys(reading->json, step->unrolls ? unroll_keys : run_keys, reading->err) &&
           import_network(reading, file) && read_feeds(reading) && read_yields(reading) &&
           graph_compile(step->network, loader->kernels, loader->team, reading->err) &&
           graph_try(step->network, loader->kernels, reading->err) &&
           (!step->unrolls || finish_unrolling(reading));
}

bool load_step(const PipelineLoader *loader, const cJSON *json, PipelineStep *step)
{
    step->unrolls = json_get(json, "unroll") != NULL;
    const cJSON *file = json_get(json, step->unrolls ? "unroll" : "run");
    const size_t number = (size_t)(step - loader->pipeline->steps) + 1;
    step->label = cJSON_IsString(file)
                      ? mem_printf(loader->err, "step %zu (%.200s)", number, file->valuestring)
                      : mem_printf(loader->err, "step %zu", number);
    if (!step->label)
        return false;
    StepLoader reading = {.loader = loader, .json = json, .step = step, .err = loader->err};
    const bool ok = load(&reading, file);
    free(reading.offered.ids);
    return ok || error_prefix(loader->err, "%s", step->label);
}
