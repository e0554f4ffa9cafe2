#include <math.h>
#include <stdio.h>

#include "engine/models/transformer/attention_log.h"
#include "engine/models/transformer/transformer.h"
#include "engine/ops/transformer/gated_activation.h"
#include "engine/ops/transformer/norm.h"

/* Keeps its first error, which is checked once, at the end. */
typedef struct {
    const Transformer *model;
    const Stack *stack;
    AttentionKind self_attention;
    Graph *graph;
    size_t layer;
    ValueId angles; /* under rotary positions */
    bool failed;
    Error *err;
} Builder;

/* Adds a node with one or two inputs. Gives its output, if it has one. */
static ValueId emit(Builder *builder, const OpDef *op, const void *params, ValueId first,
                    ValueId second)
{
    if (builder->failed)
        return NO_VALUE;
    char name[64];
    snprintf(name, sizeof name, "%s %zu", builder->stack->is_decoder ? "decoder" : "encoder",
             builder->layer);
    ValueId inputs[] = {first, second};
    ValueId output = graph_add_value(builder->graph, name, builder->err);
    const Node node = {.op = op,
                       .name = name,
                       .inputs = inputs,
                       .input_count = second == NO_VALUE ? 1 : 2,
                       .outputs = &output,
                       .output_count = op->max_outputs,
                       .params = params};
    builder->failed = output == NO_VALUE || !graph_add_node(builder->graph, &node, builder->err);
    return output;
}

static ValueId apply(Builder *builder, const OpDef *op, const void *params, ValueId x)
{
    return emit(builder, op, params, x, NO_VALUE);
}

static ValueId add_input(Builder *builder, const char *name)
{
    Graph *graph = builder->graph;
    const ValueId id = builder->failed ? NO_VALUE : graph_add_value(graph, name, builder->err);
    builder->failed = id == NO_VALUE || !value_list_add(&graph->inputs, id, builder->err);
    return id;
}

static const AttentionParams *attention_params(Builder *builder, AttentionKind kind)
{
    const Architecture *architecture = &builder->model->architecture;
    const StackSize *size = &builder->stack->size;
    double scale = architecture->unscaled_attention ? 1 : 1 / sqrt((double)size->head_size);
    if (architecture->scale_by_layer)
        scale /= (double)(builder->layer + 1);

    const KvShape *cached = &builder->model->kv;
    AttentionParams params = {.kind = kind,
                              .kv = {size->layers, size->kv_heads, size->head_size,
                                     cached->panel_width,
                                     kind == ATTENTION_ENCODE ? DTYPE_F32 : cached->dtype},
                              .query_heads = size->heads,
                              .layer = builder->layer,
                              .scale = (float)scale};
    if (kind != ATTENTION_CROSS)
        params.bias = builder->stack->relative_bias;
    else
        params.reports_weights = builder->layer < attention_log_layers(size);
    const void *copy = arena_copy(&builder->graph->arena, &params, sizeof params, builder->err);
    builder->failed |= !copy;
    return copy;
}

/* A layer's parts each sit on a residual path, with their norm either before or after. */
static ValueId enter_part(Builder *builder, const Norm *norm, const LinearParams *in, ValueId x)
{
    if (builder->model->family->norm_order == PRE_NORM)
        x = apply(builder, &op_norm, norm, x);
    return apply(builder, &op_linear, in, x);
}

static ValueId leave_part(Builder *builder, const Norm *norm, const LinearParams *out,
                          ValueId inner, ValueId residual)
{
    const ValueId x = emit(builder, &op_linear, out, inner, residual);
    return builder->model->family->norm_order == POST_NORM ? apply(builder, &op_norm, norm, x) : x;
}

static ValueId project(Builder *builder, const AttentionWeights *weights, ValueId x)
{
    x = enter_part(builder, &weights->norm, &weights->in, x);
    if (builder->model->family->positions == POSITIONS_ROTARY)
        x = emit(builder, &op_rotate, &builder->stack->rotary, x, builder->angles);
    return x;
}

static ValueId build_attention(Builder *builder, const AttentionWeights *weights,
                               AttentionKind kind, ValueId x)
{
    const ValueId projected = project(builder, weights, x);
    const ValueId mixed =
        apply(builder, &op_ragged_attention, attention_params(builder, kind), projected);
    return leave_part(builder, &weights->norm, &weights->out, mixed, x);
}

static ValueId build_layers(Builder *builder, size_t count, ValueId x)
{
    const Architecture *architecture = &builder->model->architecture;
    for (builder->layer = 0; builder->layer < count; builder->layer++) {
        const Layer *layer = &builder->stack->layers[builder->layer];
        x = build_attention(builder, &layer->self, builder->self_attention, x);
        if (builder->stack->layout->cross.norm)
            x = build_attention(builder, &layer->cross, ATTENTION_CROSS, x);
        ValueId inner = enter_part(builder, &layer->feed_forward_norm, &layer->up, x);
        if (architecture->gated)
            inner = apply(builder, &op_gate, &architecture->activation, inner);
        x = leave_part(builder, &layer->feed_forward_norm, &layer->down, inner, x);
    }
    return x;
}

/* Gives what a front adds to its rows, or NO_VALUE when positions act in attention. */
static ValueId build_positions(Builder *builder)
{
    const Stack *stack = builder->stack;
    const ValueId positions = add_input(builder, "positions");
    if (stack->rotary.frequencies)
        builder->angles = apply(builder, &op_rotary_angles, &stack->rotary, positions);
    return stack->positions.table.data ? apply(builder, &op_embedding, &stack->positions, positions)
                                       : NO_VALUE;
}

static ValueId build_token_front(Builder *builder)
{
    const ValueId tokens = add_input(builder, "tokens");
    return emit(builder, &op_embedding, &builder->stack->tokens, tokens, build_positions(builder));
}

static void build_language_head(Builder *builder, ValueId x)
{
    const ValueId logits = apply(builder, &op_linear, &builder->stack->logits, x);
    builder->failed =
        builder->failed || !value_list_add(&builder->graph->outputs, logits, builder->err);
}

static void build_cross_keys_head(Builder *builder, ValueId x)
{
    const Stack *decoder = builder->stack = &builder->model->decoder;
    for (builder->layer = 0; builder->layer < decoder->size.layers; builder->layer++) {
        const LinearParams *projection = &decoder->layers[builder->layer].cross.from_input;
        const ValueId keys = apply(builder, &op_linear, projection, x);
        apply(builder, &op_store_keys, attention_params(builder, ATTENTION_CROSS), keys);
    }
}

static ValueId (*const fronts[])(Builder *builder) = {[FRONT_TOKENS] = build_token_front};
static void (*const heads[])(Builder *builder, ValueId x) = {
    [HEAD_LANGUAGE] = build_language_head,
    [HEAD_CROSS_KEYS] = build_cross_keys_head,
};

static ValueId norm_if_any(Builder *builder, const Norm *norm, ValueId x)
{
    return norm->weight ? apply(builder, &op_norm, norm, x) : x;
}

static void build_stack(Builder *builder, bool has_head)
{
    const Stack *stack = builder->stack;
    const AttentionKind kind = builder->self_attention;
    ValueId x = norm_if_any(builder, &stack->embedding_norm, fronts[stack->layout->front](builder));
    if (!has_head) {
        /* Known tokens need no logits, so the last layer stops at their keys and values. */
        x = build_layers(builder, stack->size.layers - 1, x);
        x = project(builder, &stack->layers[builder->layer].self, x);
        apply(builder, &op_store_keys, attention_params(builder, kind), x);
    } else {
        x = build_layers(builder, stack->size.layers, x);
        heads[stack->layout->head](builder, norm_if_any(builder, &stack->final_norm, x));
    }
}

static bool build_graph(const Transformer *model, AttentionKind kind, bool has_head, Graph **out,
                        Error *err)
{
    *out = graph_create(err);
    if (!*out)
        return false;
    const Stack *stack = kind == ATTENTION_ENCODE ? &model->encoder : &model->decoder;
    Builder builder = {
        .model = model, .stack = stack, .self_attention = kind, .graph = *out, .err = err};
    build_stack(&builder, has_head);
    if (!builder.failed)
        graph_plan(*out);
    return !builder.failed;
}

bool transformer_build_graphs(Transformer *model, Error *err)
{
    const Family *family = model->family;
    return build_graph(model, family->encoder ? ATTENTION_ENCODE : ATTENTION_PROMPT,
                       family->encoder != NULL, &model->reader, err) &&
           (!family->decoder ||
            (build_graph(model, ATTENTION_PREFIX, false, &model->prefix_reader, err) &&
             build_graph(model, ATTENTION_STEP, true, &model->stepper, err)));
}

bool transformer_build_whole_pass(const Transformer *model, const Stack *stack, Graph **out,
                                  Error *err)
{
    return build_graph(model, stack->is_decoder ? ATTENTION_PREFIX : ATTENTION_ENCODE, true, out,
                       err);
}

void transformer_free(Transformer *model)
{
    graph_free(model->reader);
    graph_free(model->prefix_reader);
    graph_free(model->stepper);
    arena_free(&model->weights);
}
