/* beamd inspect. */
#include <string.h>

#include "api/signature.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/formats/onnx.h"
#include "engine/models/generator.h"
#include "engine/runtime/generation.h"
#include "engine/tensor/npy.h"
#include "server/commands.h"
#include "server/session.h"

typedef struct {
    const char *name;
    size_t count;
} OperatorUse;

typedef struct {
    OperatorUse *items;
    size_t count;
    size_t capacity;
} OperatorUses;

static bool count_operators(OperatorUses *uses, const Graph *graph, Error *err)
{
    for (size_t node = 0; node < graph->node_count; node++) {
        const char *name = graph->nodes[node].op->name;
        size_t at = 0;
        while (at < uses->count && strcmp(uses->items[at].name, name) != 0)
            at++;
        if (at == uses->count) {
            if (!ARRAY_RESERVE(uses->items, uses->capacity, at + 1, err))
                return false;
            uses->items[uses->count++] = (OperatorUse){name, 0};
        }
        uses->items[at].count++;
    }
    for (const Graph *subgraph = graph->subgraphs; subgraph; subgraph = subgraph->next) {
        if (!count_operators(uses, subgraph, err))
            return false;
    }
    return true;
}

static int compare_uses(const void *left, const void *right)
{
    const OperatorUse *a = left;
    const OperatorUse *b = right;
    return a->count == b->count ? strcmp(a->name, b->name) : a->count > b->count ? -1 : 1;
}

static bool put_operators(const char *title, const Graph *graph, Buffer *out, Error *err)
{
    OperatorUses uses = {0};
    const bool ok = count_operators(&uses, graph, err);
    if (ok && uses.count > 0) {
        qsort(uses.items, uses.count, sizeof *uses.items, compare_uses);
        buffer_printf(out, "%s:\n", title);
        for (size_t i = 0; i < uses.count; i++)
            buffer_printf(out, "  %5zu %s\n", uses.items[i].count, uses.items[i].name);
    }
    free(uses.items);
    return ok;
}

static void put_side(const Model *model, Side side, const char *title, Buffer *out)
{
    buffer_printf(out, "%s:\n", title);
    for (size_t i = 0; i < model_io_count(model, side); i++) {
        const TensorSpec spec = model_io_spec(model, side, i);
        buffer_printf(out, "  %s: %s %s\n", spec.name, dtype_name(spec.dtype),
                      shape_text(&spec.shape).text);
    }
}

static void put_signature(const Model *model, Buffer *out)
{
    put_side(model, SIDE_INPUT, "Inputs", out);
    put_side(model, SIDE_OUTPUT, "Outputs", out);
}

/* Loads the model as a server would, since that is the test of whether it is supported. */
static Model *load_and_measure(const Settings *settings, const char *path, Buffer *out, Error *err)
{
    ServedModel served;
    if (!load_served_model(settings, &(ModelSettings){.source = path}, NULL, &served, err))
        return NULL;
    buffer_printf(out, "Size in memory: %.1f MiB (%zu bytes)\n",
                  (double)served.model->bytes / MEBIBYTE, served.model->bytes);
    return served.model;
}

static bool describe_pipeline(const Model *model, Buffer *out, Error *err)
{
    const Pipeline *pipeline = model->pipeline;
    put_signature(model, out);
    buffer_printf(out, "Takes text: %s\nSteps:\n", model->generator ? "yes" : "no");
    for (size_t i = 0; i < pipeline->step_count; i++)
        pipeline_describe_step(pipeline, &pipeline->steps[i], out);
    bool ok = true;
    for (size_t i = 0; ok && i < pipeline->step_count; i++) {
        buffer_append_text(out, "Operators of ");
        ok = put_operators(pipeline->steps[i].label, pipeline->steps[i].network, out, err);
    }
    return ok;
}

static bool describe_checkpoint(const Model *model, Buffer *out, Error *err)
{
    const GenerationInfo info = generation_info(model);
    buffer_printf(out, "Family: %s\nVocabulary: %zu tokens%s\nLongest input: %zu tokens\n",
                  info.family, info.vocabulary_size,
                  info.has_tokenizer ? "" : ", with no tokenizer", info.max_input_tokens);
    put_signature(model, out);
    const Transformer *transformer = &model->generator->transformer;
    return put_operators("Operators that read the input", transformer->reader, out, err) &&
           put_operators("Operators of each step", transformer->stepper, out, err);
}

static bool describe_folder(const Settings *settings, const char *path, Buffer *out, Error *err)
{
    Model *model = load_and_measure(settings, path, out, err);
    const bool ok =
        model && (model->pipeline ? describe_pipeline : describe_checkpoint)(model, out, err);
    model_release(model);
    return ok;
}

static bool describe_network(const Settings *settings, const char *path, Buffer *out, Error *err)
{
    Graph *graph = NULL;
    bool ok = onnx_import_partly(path, &graph, err);
    if (graph && (ok || err->code == ERR_UNSUPPORTED))
        put_signature(&(Model){.graph = graph}, out);
    ok = ok && graph && put_operators("Operators", graph, out, err);
    graph_free(graph);

    Model *model = ok ? load_and_measure(settings, path, out, err) : NULL;
    ok = model && put_operators("Operators after folding and fusing", model->graph, out, err);
    model_release(model);
    if (ok)
        buffer_append_text(out, "Unsupported: nothing\n");
    else if (err->code == ERR_UNSUPPORTED)
        buffer_printf(out, "Unsupported:\n  %s\n", err->message);
    return ok;
}

static bool print_constant(const char *path, const char *name, PrintOptions options, Buffer *out,
                           Error *err)
{
    Graph *graph = onnx_import(path, err);
    if (!graph)
        return false;
    Buffer names = {0};
    const Value *found = NULL;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++) {
        if (!value->tensor.data)
            continue;
        buffer_printf(&names, "%s'%s'", names.size ? ", " : "", value->name);
        if (strcmp(value->name, name) == 0)
            found = value;
    }
    if (found)
        tensor_print_named(name, &found->tensor, options, out);
    else
        error_format(err, ERR_NOT_FOUND, "the model has no constant '%s'; it has %s", name,
                     names.size ? buffer_text(&names) : "none");
    buffer_free(&names);
    graph_free(graph);
    return found != NULL;
}

static bool print_npy(const char *path, PrintOptions options, Buffer *out, Error *err)
{
    Tensor tensor;
    if (!npy_read(path, &tensor, err))
        return false;
    tensor_print_named(path_basename(path), &tensor, options, out);
    free(tensor.data);
    return true;
}

static bool inspect(const Settings *settings, Arguments *arguments, Buffer *out, Error *err)
{
    const PrintOptions options = take_print_options(arguments);
    const Option *tensor = arguments_take(arguments, "tensor");
    if (!arguments_check_taken(arguments, err))
        return false;
    if (arguments->word_count != 1 || (tensor && !tensor->value))
        return error_set(err, ERR_INVALID, "expected: beamd inspect SOURCE [--tensor NAME]");
    const char *source = arguments->words[0];
    if (path_has_suffix(source, ".npy"))
        return print_npy(source, options, out, err);

    HubFiles files;
    if (!locate_source(source, NULL, &files, err))
        return false;
    const char *path = files.path.text;
    if (tensor && path_is_folder(path))
        return error_set(err, ERR_UNSUPPORTED, "--tensor reads only .onnx files");
    if (tensor)
        return print_constant(path, tensor->value, options, out, err);
    if (files.commit[0])
        buffer_printf(out, "Commit: %s\n", files.commit);
    return path_is_folder(path) ? describe_folder(settings, path, out, err)
                                : describe_network(settings, path, out, err);
}

bool command_inspect(const Settings *settings, Arguments *arguments, Error *err)
{
    Buffer out = {0};
    const bool ok = inspect(settings, arguments, &out, err);
    Error later;
    const bool written = flush_text(&out, ok ? err : &later);
    buffer_free(&out);
    return ok && written;
}
