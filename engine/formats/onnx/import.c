#include "engine/formats/onnx/import.h"

#include <inttypes.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/formats/onnx/defaults.h"
#include "engine/formats/onnx/functions.h"
#include "engine/formats/onnx/keys.h"
#include "engine/formats/onnx/scope.h"
#include "engine/formats/onnx/tensors.h"
#include "engine/formats/onnx/topological_order.h"
#include "engine/graph/control.h"
#include "engine/ops/general/control.h"
#include "engine/ops/registry.h"
#include "engine/ops/text/texts.h"

enum {
    MAX_DEPTH = 32,    /* of subgraphs and function calls together */
    MAX_SUBGRAPHS = 2, /* of one node */
};

/* Where nodes are being read: the main graph, a subgraph or a call to a local function. */
typedef struct {
    Scope scope;
    const StringMap *functions;
    int opset;
    int depth;
    bool opens_defaults;
    const Call *call; /* NULL outside functions */
} Context;

static bool import_graph(Context *context, const Onnx__Graph *graph);
static bool import_nodes(Context *context, Onnx__Node *const *nodes, size_t count);

static bool is_standard(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool read_opset(Context *context, Onnx__Opset *const *opsets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const int64_t version = opsets[i]->version;
        if (!is_standard(opsets[i]->domain))
            continue;
        if (version < 1 || version > ONNX_NEWEST_OPSET)
            return onnx_lack(context->scope.file, LACK_FEATURE,
                             "opset %" PRId64 " (export with opset %d or lower)", version,
                             ONNX_NEWEST_OPSET);
        context->opset = (int)version;
    }
    return true;
}

static bool descend(const Context *context, Context *inner)
{
    *inner = *context;
    inner->scope = (Scope){.file = context->scope.file, .graph = context->scope.graph};
    return ++inner->depth <= MAX_DEPTH ||
           error_set(context->scope.file->err, ERR_BAD_MODEL,
                     "subgraphs and functions are nested more than %d deep", MAX_DEPTH);
}

static bool inline_call(Context *context, const Onnx__Node *call, const Onnx__Function *function)
{
    OnnxFile *file = context->scope.file;
    if (call->n_inputs > function->n_inputs || call->n_outputs > function->n_outputs)
        return error_set(file->err, ERR_BAD_MODEL,
                         "function '%s' is called with too many inputs or outputs", function->name);
    Context inner;
    bool ok = descend(context, &inner) &&
              read_opset(&inner, function->opsets, function->n_opsets) &&
              onnx_spend(file, (function->n_inputs + function->n_opsets) * sizeof(Value));
    const Call frame = {function, call, context->call};
    inner.call = &frame;

    for (size_t i = 0; ok && i < function->n_inputs; i++) {
        ValueId id;
        ok = scope_resolve(&context->scope, i < call->n_inputs ? call->inputs[i] : "", &id) &&
             scope_bind(&inner.scope, function->inputs[i], id);
    }
    ok = ok && import_nodes(&inner, function->nodes, function->n_nodes);
    for (size_t i = 0; ok && i < call->n_outputs; i++) {
        ValueId id;
        ok = scope_resolve(&inner.scope, function->outputs[i], &id) &&
             scope_bind(&context->scope, call->outputs[i], id);
    }
    string_map_free(&inner.scope.names);
    return ok;
}

static bool import_subgraph(Context *context, const Onnx__Attribute *attribute, Captures *captures,
                            Graph **out)
{
    OnnxFile *file = context->scope.file;
    Context inner;
    if (!descend(context, &inner))
        return false;
    inner.scope.outer = &context->scope;
    inner.scope.captures = captures;
    inner.scope.graph = *out = graph_add_subgraph(context->scope.graph, file->err);
    Onnx__Graph *graph = *out ? onnx_unpack_graph(file, &attribute->graph) : NULL;
    const bool ok = graph && import_graph(&inner, graph);
    string_map_free(&inner.scope.names);
    onnx__graph__free_unpacked(graph, &file->allocator);
    return ok;
}

static bool import_attributes(Context *context, const Onnx__Node *source, Captures *captures,
                              Node *node)
{
    OnnxFile *file = context->scope.file;
    Arena *arena = &context->scope.graph->arena;
    node->attributes = arena_alloc(arena, source->n_attributes, sizeof(Attribute), file->err);
    bool ok = node->attributes != NULL;
    size_t subgraphs = 0;
    for (size_t i = 0; ok && i < source->n_attributes; i++) {
        const char *name = source->attributes[i]->name;
        const Onnx__Attribute *given = call_attribute(context->call, source->attributes[i]);
        if (!given)
            continue;
        Attribute *attribute = &node->attributes[node->attribute_count++];
        attribute->name = arena_copy(arena, name, strlen(name), file->err);
        if (!attribute->name || !onnx_spend(file, strlen(name)))
            ok = false;
        else if (given->kind != ONNX__ATTRIBUTE__KIND__GRAPH)
            ok = !node->op || onnx_read_attribute(file, given, arena, &attribute->value);
        else if (given != source->attributes[i] || ++subgraphs > MAX_SUBGRAPHS ||
                 (node->op && !op_is_control(node->op)))
            ok = onnx_lack(file, LACK_FEATURE, "the subgraph '%s' of %s", name, source->op_type);
        else
            ok = import_subgraph(context, given, captures, &attribute->graph);
    }
    for (size_t i = 0; ok && i < node->attribute_count; i++) {
        if (node->attributes[i].graph)
            ok = captures_add_inputs(captures, node->attributes[i].graph, file->err);
    }
    return ok;
}

static bool import_constant(Context *context, const Onnx__Node *source)
{
    Scope *scope = &context->scope;
    Arena *arena = &scope->graph->arena;
    const Onnx__Attribute *value = NULL;
    for (size_t i = 0; !value && i < source->n_attributes; i++)
        value = call_attribute(context->call, source->attributes[i]);
    if (!value || source->n_outputs != 1 || !*source->outputs[0])
        return error_set(scope->file->err, ERR_BAD_MODEL,
                         "node '%s' (Constant) must have one value and one output", source->name);

    if (value->tensor) {
        /* A function's messages are read again at its next call. */
        Tensor tensor = {0};
        return onnx_read_tensor(scope->file, value->tensor, !context->call, arena, &tensor) &&
               scope_define_constant(scope, source->outputs[0], &tensor);
    }
    ValueId id;
    return scope_define(scope, source->outputs[0], &id) &&
           onnx_read_attribute(scope->file, value, arena, &scope->graph->values[id].tensor);
}

/* The standard lets these read strings, which beamd only moves and compares. */
static bool computes_on_strings(const Graph *graph, const Node *node)
{
    const char *op = node->op->name;
    return (strcmp(op, "Cast") == 0 || strcmp(op, "Unique") == 0) && node->input_count > 0 &&
           node->inputs[0] != NO_VALUE &&
           graph->values[node->inputs[0]].tensor.dtype == DTYPE_BYTES;
}

static bool add_node(Scope *scope, const Node *node)
{
    OnnxFile *file = scope->file;
    if (computes_on_strings(scope->graph, node))
        return onnx_lack(file, LACK_OPERATOR, "%s of strings", node->op->name);
    if (scope->outer && op_makes_texts(node->op))
        return onnx_lack(file, LACK_OPERATOR, "%s in a subgraph", node->op->name);
    onnx_note_keys(scope->graph, node);
    if (onnx_lacks_any(file))
        return true;
    if (op_is_control(node->op) && !control_check(node, file->err))
        return error_prefix(file->err, "node '%s' (%s)", node->name, node->op->name);
    return graph_add_node(scope->graph, node, file->err);
}

/* Reads all of a node even when `op` is NULL, since its subgraphs may lack more. */
static bool import_operator(Context *context, const Onnx__Node *source, const OpDef *op)
{
    Scope *scope = &context->scope;
    OnnxFile *file = scope->file;
    const bool is_named = *source->name || source->n_outputs == 0;
    Node node = {.op = op, .name = is_named ? source->name : source->outputs[0]};
    node.opset = context->opset;
    Captures captures = {0};
    ValueList inputs = {0};
    ValueList outputs = {0};
    ValueId id;

    bool ok = import_attributes(context, source, &captures, &node);
    /* Opset 8's Scan has an optional input before the others. */
    const bool has_lengths = node.opset < 9 && strcmp(source->op_type, "Scan") == 0;
    if (ok && has_lengths && source->n_inputs > 0 && *source->inputs[0])
        ok = onnx_lack(file, LACK_OPERATOR, "Scan with sequence_lens");
    for (size_t i = has_lengths; ok && i < source->n_inputs; i++)
        ok = scope_resolve(scope, source->inputs[i], &id) && value_list_add(&inputs, id, file->err);
    /* Captures come after a Loop's two optional inputs, even if the file leaves those off. */
    while (ok && inputs.count < 2 && strcmp(source->op_type, "Loop") == 0)
        ok = value_list_add(&inputs, NO_VALUE, file->err);
    for (size_t i = 0; ok && i < captures.count; i++)
        ok = value_list_add(&inputs, captures.items[i].outer, file->err);
    for (size_t i = 0; ok && i < source->n_outputs; i++)
        ok =
            scope_define(scope, source->outputs[i], &id) && value_list_add(&outputs, id, file->err);

    node.inputs = inputs.ids;
    node.input_count = inputs.count;
    node.outputs = outputs.ids;
    node.output_count = outputs.count;
    node.capture_count = captures.count;
    ok = ok && (!op || add_node(scope, &node));
    free(captures.items);
    free(inputs.ids);
    free(outputs.ids);
    return ok;
}

static bool import_node(Context *context, const Onnx__Node *node)
{
    OnnxFile *file = context->scope.file;
    if (!*node->op_type)
        return error_set(file->err, ERR_BAD_MODEL, "node '%s' names no operator", node->name);
    if (node->n_attributes > MAX_ATTRIBUTES)
        return error_set(file->err, ERR_BAD_MODEL, "node '%s' has more than %d attributes",
                         node->name, MAX_ATTRIBUTES);
    const size_t parts = 4 + node->n_inputs + node->n_outputs + node->n_attributes;
    if (!onnx_spend(file, parts * sizeof(Attribute) + strlen(node->name)))
        return false;

    const bool standard = is_standard(node->domain);
    if (standard && context->opset == 0 && !onnx_lacks_any(file))
        return error_set(file->err, ERR_BAD_MODEL, "the model does not say which opset it uses");
    if (standard && strcmp(node->op_type, "Constant") == 0)
        return import_constant(context, node);
    const OpDef *op = standard ? op_find(node->op_type) : op_find_in(node->domain, node->op_type);
    if (op)
        return import_operator(context, node, op);

    const Onnx__Function *function;
    if (!functions_find(file, context->functions, node, &function))
        return false;
    if (function)
        return inline_call(context, node, function);
    return onnx_lack(file, LACK_OPERATOR, "%s%s%s", standard ? "" : node->domain,
                     standard ? "" : ".", node->op_type) &&
           import_operator(context, node, NULL);
}

static bool import_nodes(Context *context, Onnx__Node *const *nodes, size_t count)
{
    size_t *order = onnx_order_nodes(context->scope.file, nodes, count);
    bool ok = order != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = import_node(context, nodes[order[i]]);
    free(order);
    return ok;
}

static bool import_initializers(Scope *scope, const Onnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_initializers; i++) {
        Onnx__Tensor *source = graph->initializers[i];
        Tensor tensor = {0};
        if (!onnx_read_tensor(scope->file, source, true, &scope->graph->arena, &tensor) ||
            !scope_define_constant(scope, source->name, &tensor))
            return false;
    }
    return graph->n_sparse_initializers == 0 ||
           onnx_lack(scope->file, LACK_FEATURE, "sparse tensors");
}

/* Requests and replies carry only tensors. */
static bool check_port(const Scope *scope, const Onnx__ValueInfo *info)
{
    const Onnx__Type *type = scope->outer ? NULL : info->type;
    return !type || !(type->has_sequence || type->has_optional) ||
           onnx_lack(scope->file, LACK_FEATURE, "%s as inputs or outputs",
                     type->has_sequence ? "sequences" : "optional values");
}

static bool import_input(Scope *scope, const Onnx__ValueInfo *info)
{
    OnnxFile *file = scope->file;
    Graph *graph = scope->graph;
    ValueId id = scope_find(scope, info->name);
    if (id != NO_VALUE && graph->values[id].owns_data)
        return true; /* it has an initializer */
    if (!*info->name)
        return error_set(file->err, ERR_BAD_MODEL, "an input has no name");
    if (!check_port(scope, info) || !scope_define(scope, info->name, &id) ||
        !onnx_read_type(file, info, &graph->values[id].tensor))
        return false;
    if (!scope->outer && graph->values[id].tensor.dtype == DTYPE_NONE && !onnx_lacks_any(file))
        return error_set(file->err, ERR_BAD_MODEL, "input '%s' has no type", info->name);
    return value_list_add(&graph->inputs, id, file->err);
}

/* Records what the file declares of a value, unless more is known already. */
static bool declare(Scope *scope, ValueId id, const Onnx__ValueInfo *info)
{
    Tensor *tensor = id == NO_VALUE ? NULL : &scope->graph->values[id].tensor;
    return !tensor || tensor->dtype != DTYPE_NONE || onnx_read_type(scope->file, info, tensor);
}

static bool import_output(Context *context, const Onnx__ValueInfo *info)
{
    Scope *scope = &context->scope;
    Graph *graph = scope->graph;
    Error *err = scope->file->err;
    ValueId id;
    if (!scope_resolve(scope, info->name, &id))
        return false;
    if (id == NO_VALUE)
        return error_set(err, ERR_BAD_MODEL, "output '%s' has no value", info->name);

    /* What a function returns has its own name, and may be another output or an input too. */
    if (strcmp(graph->values[id].name, info->name) != 0) {
        ValueId source = id;
        id = graph_add_value(graph, info->name, err);
        const Node rename = {.op = op_find("Identity"),
                             .name = info->name,
                             .opset = context->opset,
                             .inputs = &source,
                             .input_count = 1,
                             .outputs = &id,
                             .output_count = 1};
        if (id == NO_VALUE || !graph_add_node(graph, &rename, err))
            return false;
    }
    const bool is_tensor = graph->values[id].tensor.dtype != DTYPE_NONE;
    return (is_tensor || check_port(scope, info)) && declare(scope, id, info) &&
           value_list_add(&graph->outputs, id, err);
}

static bool import_graph(Context *context, const Onnx__Graph *graph)
{
    Scope *scope = &context->scope;
    bool ok = import_initializers(scope, graph);
    for (size_t i = 0; ok && i < graph->n_inputs; i++)
        ok = import_input(scope, graph->inputs[i]);
    if (ok && context->opens_defaults && !scope->outer)
        ok = onnx_open_defaults(scope, graph);
    ok = ok && import_nodes(context, graph->nodes, graph->n_nodes);
    for (size_t i = 0; ok && i < graph->n_outputs; i++)
        ok = import_output(context, graph->outputs[i]);
    for (size_t i = 0; ok && i < graph->n_values; i++)
        ok = declare(scope, scope_find(scope, graph->values[i]->name), graph->values[i]);
    return ok;
}

static bool import_model(OnnxFile *file, Graph *graph, bool opens_defaults)
{
    const Onnx__Model *model = file->model;
    StringMap functions = {0};
    Context context = {.scope = {.file = file, .graph = graph},
                       .functions = &functions,
                       .opens_defaults = opens_defaults};
    const bool ok = functions_index(file, &functions) &&
                    read_opset(&context, model->opsets, model->n_opsets) &&
                    import_graph(&context, model->graph);
    string_map_free(&context.scope.names);
    string_map_free(&functions);
    /* What is lacking comes first, since it may be the cause of a later failure. */
    if (!onnx_check_lacks(file) || !ok)
        return false;
    return graph->outputs.count > 0 ||
           error_set(file->err, ERR_BAD_MODEL, "the model has no outputs");
}

static bool import_file(const char *path, bool opens_defaults, Graph **out, Error *err)
{
    OnnxFile file;
    *out = onnx_file_open(&file, path, err) ? graph_create(err) : NULL;
    const bool imported = *out && import_model(&file, *out, opens_defaults);
    const bool ok = mapped_files_check(file.sources, err) && imported;
    onnx_file_close(&file);
    return ok;
}

bool onnx_import_partly(const char *path, Graph **out, Error *err)
{
    return import_file(path, true, out, err);
}

static Graph *import_whole(const char *path, bool opens_defaults, Error *err)
{
    Graph *graph = NULL;
    if (import_file(path, opens_defaults, &graph, err))
        return graph;
    graph_free(graph);
    return NULL;
}

Graph *onnx_import(const char *path, Error *err)
{
    return import_whole(path, false, err);
}

Graph *onnx_import_with_defaults(const char *path, Error *err)
{
    return import_whole(path, true, err);
}
