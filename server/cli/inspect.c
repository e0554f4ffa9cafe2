/* beamd inspect. */
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/formats/onnx/import.h"
#include "engine/graph/census.h"
#include "engine/jobs/inference.h"
#include "engine/tensor/npy.h"
#include "server/cli/commands.h"
#include "server/cli/run.h"

static void put_spec(TensorSpec spec, Buffer *out)
{
    buffer_printf(out, "  %s: %s %s\n", spec.name, dtype_name(spec.dtype),
                  shape_text(&spec.shape).text);
}

static void put_ports(const char *title, const Graph *graph, const ValueList *ports, Buffer *out)
{
    buffer_append_text(out, title);
    for (size_t i = 0; i < ports->count; i++)
        put_spec(graph_spec(graph, ports->ids[i]), out);
}

/* Loads the model as a server would, since that is the test of whether it is supported. */
static bool describe_model(const Settings *settings, const char *path, Buffer *out, Error *err)
{
    ServedModel served;
    if (!load_served_model(settings, &(ModelSettings){.source = path}, NULL, &served, err))
        return false;
    Model *model = served.model;
    buffer_printf(out, "Size in memory: %.1f MiB (%zu bytes)\n", (double)model->bytes / MEBIBYTE,
                  model->bytes);
    Buffer signature = {0};
    for (Side side = SIDE_INPUT; side <= SIDE_OUTPUT; side++) {
        buffer_append_text(&signature, side == SIDE_INPUT ? "Inputs:\n" : "Outputs:\n");
        for (size_t i = 0; i < signature_count(model, side); i++)
            put_spec(signature_spec(model, side, i), &signature);
    }
    const bool ok = buffer_check(&signature, err) &&
                    model->kind->describe(model, buffer_text(&signature), out, err);
    buffer_free(&signature);
    model_release(model);
    return ok;
}

/* Says what it can of a file, even if that does not load. */
static bool describe_network(const Settings *settings, const char *path, Buffer *out, Error *err)
{
    Graph *graph = NULL;
    bool ok = onnx_import_partly(path, &graph, err);
    if (graph && (ok || err->code == ERR_UNSUPPORTED)) {
        put_ports("Inputs:\n", graph, &graph->inputs, out);
        put_ports("Outputs:\n", graph, &graph->outputs, out);
    }
    ok = ok && graph && graph_census("Operators", graph, out, err);
    graph_free(graph);

    ok = ok && describe_model(settings, path, out, err);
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
    return path_is_folder(path) ? describe_model(settings, path, out, err)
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
