#include <math.h>
#include <stdio.h>

#include "engine/models/transformer/transformer.h"
#include "engine/ops/transformer/gated_activation.h"
#include "engine/ops/transformer/neighbours.h"
#include "engine/ops/transformer/screened_head.h"

/* How far a graph takes its rows. */
typedef enum {
    TO_KEYS,   /* those of the last layer: known tokens need no logits */
    TO_WANTED, /* the head, for the rows that their segments want */
    TO_HEAD,
} Extent;

/* Keeps its first error, which is checked once, at the end. */
typedef struct {
    const Transformer *model;
    const Stack *stack;
    AttentionKind self_attention;
    Extent extent;
    Graph *graph;
    size_t layer;
    ValueId angles; /* under rotary positions */
    ValueId local_angles;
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
    const size_t width = architecture->score_width ? architecture->score_width : size->head_size;
    double scale = 1 / sqrt((double)width);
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
    params.may_round = cached->dtype != DTYPE_F32 && family_listens(builder->model->family);
    if (kind == ATTENTION_CROSS) {
        const int32_t *reports = builder->model->reports;
        params.reports = reports ? reports + builder->layer * size->heads : NULL;
    } else if (layer_is_local(architecture, builder->layer)) {
        params.bias = builder->stack->window;
        params.window_reach = architecture->local.reach;
    } else {
        params.bias = builder->stack->relative_bias;
    }
    const void *copy = arena_copy(&builder->graph->arena, &params, sizeof params, builder->err);
    builder->failed |= !copy;
    return copy;
}

static ValueId norm_if_any(Builder *builder, const Norm *norm, ValueId x)
{
    return norm->weight ? apply(builder, &op_norm, norm, x) : x;
}

/* A layer's parts each sit on a residual path, with their norm either before or after. */
static ValueId enter_part(Builder *builder, const Norm *norm, const LinearParams *in, ValueId x)
{
    if (builder->model->family->norm_order == PRE_NORM)
        x = norm_if_any(builder, norm, x);
    return apply(builder, &op_linear, in, x);
}

static ValueId leave_part(Builder *builder, const Norm *norm, const LinearParams *out,
                          const Norm *out_norm, ValueId inner, ValueId residual)
{
    if (out_norm->weight)
        return emit(builder, &op_norm, out_norm, apply(builder, &op_linear, out, inner), residual);
    const ValueId x = emit(builder, &op_linear, out, inner, residual);
    return builder->model->family->norm_order == POST_NORM ? apply(builder, &op_norm, norm, x) : x;
}

static ValueId project(Builder *builder, const AttentionWeights *weights, ValueId x)
{
    const bool is_local = layer_is_local(&builder->model->architecture, builder->layer);
    x = enter_part(builder, &weights->norm, &weights->in, x);
    if (weights->head_norms.query.weight)
        x = apply(builder, &op_head_norms, &weights->head_norms, x);
    if (builder->model->family->positions == POSITIONS_ROTARY)
        x = emit(builder, &op_rotate, &builder->stack->rotary, x,
                 is_local ? builder->local_angles : builder->angles);
    return x;
}

/* Whether only some rows of a text matter once its last attention has mixed them. */
static bool narrows_early(const Builder *builder)
{
    const PoolingParams *pooling = &builder->stack->readout.pooling;
    const bool reads_one_row = pooling->count == 1 && pooling->modes[0] == POOLING_FIRST;
    return builder->extent == TO_WANTED && (builder->stack->is_decoder || reads_one_row);
}

static ValueId narrow(Builder *builder, ValueId x)
{
    if (builder->stack->is_decoder)
        return apply(builder, &op_wanted_rows, NULL, x);
    return apply(builder, &op_pool_segments, &builder->stack->readout.pooling, x);
}

static ValueId build_attention(Builder *builder, const AttentionWeights *weights,
                               AttentionKind kind, ValueId x)
{
    const Stack *stack = builder->stack;
    const ValueId projected = project(builder, weights, x);
    ValueId mixed =
        apply(builder, &op_ragged_attention, attention_params(builder, kind), projected);
    const bool is_last = builder->layer + 1 == stack->size.layers &&
                         (kind == ATTENTION_CROSS || !stack->layout->cross.norm);
    if (is_last && narrows_early(builder)) {
        mixed = narrow(builder, mixed);
        x = narrow(builder, x);
    }
    return leave_part(builder, &weights->norm, &weights->out, &weights->out_norm, mixed, x);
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
        x = leave_part(builder, &layer->feed_forward_norm, &layer->down, &layer->down_norm, inner,
                       x);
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
    if (stack->local_rotary.frequencies)
        builder->local_angles = apply(builder, &op_rotary_angles, &stack->local_rotary, positions);
    return stack->positions.table.data ? apply(builder, &op_embedding, &stack->positions, positions)
                                       : NO_VALUE;
}

static ValueId build_token_front(Builder *builder)
{
    const ValueId tokens = add_input(builder, "tokens");
    ValueId added = build_positions(builder);
    if (builder->stack->types.table.data)
        added = emit(builder, &op_embedding, &builder->stack->types, add_input(builder, "types"),
                     added);
    return emit(builder, &op_embedding, &builder->stack->tokens, tokens, added);
}

static ValueId build_audio_front(Builder *builder)
{
    static const size_t strides[] = {1, 2};
    const Stack *stack = builder->stack;
    ValueId x = add_input(builder, "features");
    for (size_t i = 0; i < COUNT_OF(strides); i++) {
        x = apply(builder, &op_neighbours, &strides[i], x);
        x = apply(builder, &op_linear, &stack->convolutions[i], x);
    }
    return emit(builder, &op_embedding, &stack->positions, add_input(builder, "positions"), x);
}

static void add_output(Builder *builder, ValueId x)
{
    builder->failed = builder->failed || !value_list_add(&builder->graph->outputs, x, builder->err);
}

static void build_language_head(Builder *builder, ValueId x)
{
    const Screen *screen = builder->stack->screen;
    if (screen && builder->stack->logits.smoothing.scales)
        x = apply(builder, &op_smooth_rows, &builder->stack->logits.smoothing, x);
    if (!screen) {
        add_output(builder, apply(builder, &op_linear, &builder->stack->logits, x));
    } else if (builder->self_attention != ATTENTION_STEP) {
        add_output(builder, apply(builder, &op_exact_logits, screen, x));
    } else {
        /* The search computes from `x` the logits that it needs exactly. */
        add_output(builder, apply(builder, &op_estimate_logits, screen, x));
        add_output(builder, x);
    }
}

static void build_readout_head(Builder *builder, ValueId x)
{
    const Readout *readout = &builder->stack->readout;
    if (readout->pooling.count > 0 && !narrows_early(builder))
        x = narrow(builder, x);
    for (size_t i = 0; i < readout->layer_count; i++) {
        const DenseLayer *layer = &readout->layers[i];
        if (layer->linear.weights.data)
            x = apply(builder, &op_linear, &layer->linear, x);
        x = norm_if_any(builder, &layer->norm, x);
        if (layer->to_unit_length)
            x = apply(builder, &op_unit_length, NULL, x);
    }
    add_output(builder, x);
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

static ValueId (*const fronts[])(Builder *builder) = {
    [FRONT_TOKENS] = build_token_front,
    [FRONT_AUDIO] = build_audio_front,
};
static void (*const heads[])(Builder *builder, ValueId x) = {
    [HEAD_LANGUAGE] = build_language_head,
    [HEAD_CROSS_KEYS] = build_cross_keys_head,
    [HEAD_READOUT] = build_readout_head,
};

static void build_stack(Builder *builder)
{
    const Stack *stack = builder->stack;
    const AttentionKind kind = builder->self_attention;
    ValueId x = norm_if_any(builder, &stack->embedding_norm, fronts[stack->layout->front](builder));
    if (builder->extent == TO_KEYS) {
        x = build_layers(builder, stack->size.layers - 1, x);
        x = project(builder, &stack->layers[builder->layer].self, x);
        apply(builder, &op_store_keys, attention_params(builder, kind), x);
    } else {
        x = build_layers(builder, stack->size.layers, x);
        heads[stack->layout->head](builder, norm_if_any(builder, &stack->final_norm, x));
    }
}

static bool build_graph(const Transformer *model, AttentionKind kind, Extent extent, Graph **out,
                        Error *err)
{
    *out = graph_create(err);
    if (!*out)
        return false;
    Builder builder = {.model = model,
                       .stack = kind == ATTENTION_ENCODE ? &model->encoder : &model->decoder,
                       .self_attention = kind,
                       .extent = extent,
                       .graph = *out,
                       .err = err};
    build_stack(&builder);
    if (!builder.failed)
        graph_plan(*out);
    return !builder.failed;
}

bool transformer_build_graphs(Transformer *model, Error *err)
{
    const Family *family = model->family;
    const bool ok = family->encoder
                        ? build_graph(model, ATTENTION_ENCODE, TO_WANTED, &model->reader, err)
                        : build_graph(model, ATTENTION_PROMPT, TO_KEYS, &model->reader, err);
    if (!ok || !family->decoder)
        return ok;
    const AttentionKind of_prompt = family->encoder ? ATTENTION_PREFIX : ATTENTION_PROMPT;
    return build_graph(model, ATTENTION_PREFIX, TO_KEYS, &model->prefix_reader, err) &&
           build_graph(model, of_prompt, TO_WANTED, &model->scorer, err) &&
           build_graph(model, ATTENTION_STEP, TO_HEAD, &model->stepper, err);
}

bool transformer_build_whole_pass(const Transformer *model, const Stack *stack, Graph **out,
                                  Error *err)
{
    const AttentionKind kind = stack->is_decoder ? ATTENTION_PREFIX : ATTENTION_ENCODE;
    return build_graph(model, kind, TO_HEAD, out, err);
}

void transformer_free(Transformer *model)
{
    graph_free(model->reader);
    graph_free(model->prefix_reader);
    graph_free(model->scorer);
    graph_free(model->stepper);
    arena_free(&model->weights);
}
