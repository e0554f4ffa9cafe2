/* ONNX Runtime's forms of attention, in terms of the standard one. */
#include <math.h>

#include "engine/graph/passes/emit.h"
#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    PARTS
};

/* What a node attends with. All but the parts may be NO_VALUE. */
typedef struct {
    ValueId parts[PARTS];
    ValueId mask; /* in a form that op_key_mask reads */
    ValueId bias;
    ValueId past[2];
} Operands;

static ValueId emit_attention(Rewriter *rw, const Node *node, Ids inputs)
{
    const ValueId y = emit(rw, node, "Attention", inputs);
    const int64_t heads = node_int(node, "num_heads", 0);
    with_int(rw, y, "q_num_heads", heads);
    with_int(rw, y, "kv_num_heads", node_int(node, "kv_num_heads", heads));
    with_int(rw, y, "is_causal", node_int(node, "unidirectional", 0));
    with_float(rw, y, "softcap", node_float(node, "softcap", 0));
    const float scale = node_float(node, "scale", 0);
    return scale == 0 ? y : with_float(rw, y, "scale", scale);
}

/* Gives the result, and the keys and values with their past if the node's second output is read. */
static ValueId attend(Rewriter *rw, const Node *node, const Operands *with, ValueId present[2])
{
    ValueId mask = with->bias;
    if (with->mask != NO_VALUE) {
        mask =
            rewrite_emit(rw, node, &op_key_mask, IDS(with->mask, with->parts[KEYS], with->past[0]));
        with_float(rw, mask, "value", node_float(node, "mask_filter_value", -10000));
        mask = emit_sum(rw, node, mask, with->bias);
    }
    const ValueId y = emit_attention(rw, node,
                                     IDS(with->parts[QUERIES], with->parts[KEYS],
                                         with->parts[VALUES], mask, with->past[0], with->past[1]));
    bool is_read = false;
    for (size_t i = 1; i < node->output_count; i++)
        is_read |= match_readers(rw, node->outputs[i]) > 0;
    for (size_t i = 0; i < 2; i++)
        present[i] = is_read ? rewrite_emit_output(rw, y) : NO_VALUE;
    return y;
}

/* Into equal parts, where there are no sizes. */
static void split_parts(Rewriter *rw, const Node *node, ValueId x, Ints sizes, ValueId parts[PARTS])
{
    parts[QUERIES] = with_int(rw, emit_listed(rw, node, "Split", x, "split", sizes), "axis", 2);
    parts[KEYS] = rewrite_emit_output(rw, parts[QUERIES]);
    parts[VALUES] = rewrite_emit_output(rw, parts[QUERIES]);
}

/* These project their own input, and keep keys and values stacked in one tensor. */
static void projecting_attention(Rewriter *rw, Node *node)
{
    const bool is_quantized = node_is(node, MICROSOFT "QAttention");
    refuse_if(rw, node_int(node, "do_rotary", 0) != 0, "do_rotary");
    refuse_if(rw, node_int(node, "past_present_share_buffer", 0) != 0, "past_present_share_buffer");
    const ValueId x = is_quantized ? emit_dequantized(rw, node, 0, 3, 6) : node->inputs[0];
    const ValueId weights = is_quantized ? emit_dequantized(rw, node, 1, 4, 7) : node->inputs[1];
    const ValueId projected =
        emit_sum(rw, node, emit(rw, node, "MatMul", IDS(x, weights)), node_input(node, INPUT_BIAS));
    Operands with = {.mask = node_input(node, is_quantized ? 5 : 3),
                     .bias = is_quantized ? NO_VALUE : node_input(node, 5)};
    Ints sizes;
    sizes.values = node_ints(node, "qkv_hidden_sizes", &sizes.count);
    split_parts(rw, node, projected, sizes, with.parts);
    const ValueId past = node_input(node, is_quantized ? 8 : 4);
    for (int i = 0; i < 2; i++)
        with.past[i] =
            past == NO_VALUE ? past : emit(rw, node, "Gather", IDS(past, emit_integer(rw, i)));

    ValueId present[2];
    const ValueId y = attend(rw, node, &with, present);
    ValueId stacked = NO_VALUE;
    if (present[0] != NO_VALUE) {
        for (size_t i = 0; i < 2; i++)
            present[i] = emit_listed(rw, node, "Unsqueeze", present[i], "axes", INTS(0));
        stacked = with_int(rw, emit(rw, node, "Concat", (Ids){present, 2}), "axis", 0);
    }
    rewrite_replace(rw, node, IDS(y, stacked));
}

/* One vector holds the three biases. Keys and values of rank 4 were kept with theirs added. */
static ValueId add_bias(Rewriter *rw, const Node *node, size_t part, ValueId biases)
{
    const ValueId x = node->inputs[part];
    ValueId start = emit_integer(rw, 0);
    for (size_t before = 0; before < part; before++)
        start = emit_sum(rw, node, start, emit_length(rw, node, node->inputs[QUERIES], -1));
    const ValueId places =
        emit_sum(rw, node, start, emit_positions(rw, node, emit_length(rw, node, x, -1)));
    const ValueId beyond_rank_3 = emit_listed(rw, node, "Shape", x, "start", INTS(3));
    const ValueId is_split =
        rewrite_emit_cast(rw, node, emit(rw, node, "Size", IDS(beyond_rank_3)), ONNX_BOOL);
    const ValueId bias = emit(rw, node, "Gather", IDS(biases, places));
    return emit_sum(rw, node, x, emit(rw, node, "Where", IDS(is_split, emit_number(rw, 0), bias)));
}

static void multi_head_attention(Rewriter *rw, Node *node)
{
    refuse_if(rw, node_input(node, KEYS) == NO_VALUE || node_input(node, VALUES) == NO_VALUE,
              "packing keys and values together");
    refuse_if(rw, node_input(node, 8) != NO_VALUE, "past_sequence_length");
    if (rw->failed)
        return;
    Operands with = {.mask = node_input(node, 4),
                     .bias = node_input(node, 5),
                     .past = {node_input(node, 6), node_input(node, 7)}};
    const ValueId biases = node_input(node, 3);
    for (size_t i = 0; i < PARTS; i++)
        with.parts[i] = biases == NO_VALUE ? node->inputs[i] : add_bias(rw, node, i, biases);
    ValueId present[2];
    const ValueId y = attend(rw, node, &with, present);
    rewrite_replace(rw, node, IDS(y, present[0], present[1]));
}

static void rotary(Rewriter *rw, Node *node)
{
    const ValueId *in = node->inputs;
    refuse_if(rw, node_int(node, "is_packed_batching", 0) != 0, "is_packed_batching");
    rewrite_replace(rw, node,
                    IDS(emit_alike(rw, node, "RotaryEmbedding", IDS(in[0], in[2], in[3], in[1]))));
}

/* GroupQueryAttention's inputs after the parts. */
enum {
    IN_PAST = PARTS,
    IN_LAST_POSITIONS = IN_PAST + 2,
    IN_TOTAL_LENGTH,
    IN_COSINES,
    IN_SINES,
    IN_POSITIONS,
    IN_SCORE_BIAS,
    IN_SINKS,
};

/* Each part as [batch, heads, tokens, size]. With no keys, the first input holds all three. */
static void split_heads(Rewriter *rw, const Node *node, ValueId parts[PARTS])
{
    const int64_t own = (int32_t)node_int(node, "num_heads", 0);
    const int64_t shared = (int32_t)node_int(node, "kv_num_heads", 0);
    const bool is_packed = node_input(node, KEYS) == NO_VALUE;
    for (size_t i = 0; i < (is_packed ? 1 : PARTS); i++) {
        const int64_t heads = is_packed ? own + 2 * shared : i == QUERIES ? own : shared;
        parts[i] =
            emit_listed(rw, node, "Reshape", node_input(node, i), "shape", INTS(0, 0, heads, -1));
    }
    if (is_packed)
        split_parts(rw, node, parts[0], INTS(own, shared, shared), parts);
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = emit_listed(rw, node, "Transpose", parts[i], "perm", INTS(0, 2, 1, 3));
}

static ValueId rotated(Rewriter *rw, const Node *node, ValueId x, ValueId positions)
{
    const ValueId given = node_input(node, IN_POSITIONS);
    const ValueId y = emit(rw, node, "RotaryEmbedding",
                           IDS(x, node_input(node, IN_COSINES), node_input(node, IN_SINES),
                               given == NO_VALUE ? positions : given));
    with_int(rw, y, "rotary_embedding_dim", ROTARY_AS_TABLES);
    return with_int(rw, y, "interleaved", node_int(node, "rotary_interleaved", 0));
}

static ValueId at_least_0(Rewriter *rw, const Node *node, ValueId x)
{
    return emit(rw, node, "Relu", IDS(x));
}

/* The past, lengthened to the total if it is shorter, with each row's new part at its start. */
static ValueId cached(Rewriter *rw, const Node *node, ValueId past, ValueId fresh, ValueId starts)
{
    if (past == NO_VALUE)
        return fresh;
    const ValueId total =
        rewrite_emit_cast(rw, node, node_input(node, IN_TOTAL_LENGTH), ONNX_INT64);
    const ValueId added =
        at_least_0(rw, node, emit(rw, node, "Sub", IDS(total, emit_length(rw, node, past, 2))));
    const ValueId at_end =
        rewrite_constant(rw, &(Tensor){DTYPE_I64, shape_vector(2), (int64_t[]){0, 1}});
    const ValueId room =
        emit(rw, node, "Pad", IDS(past, emit(rw, node, "Mul", IDS(added, at_end))));
    return emit(rw, node, "TensorScatter", IDS(with_int(rw, room, "axes", 2), fresh, starts));
}

/* Whether each token sees each place of the cache, as [batch, 1, tokens, places]. */
static ValueId visible(Rewriter *rw, const Node *node, ValueId positions, ValueId keys)
{
    const int64_t window = node_int(node, "local_window_size", -1);
    const ValueId own = emit_listed(rw, node, "Unsqueeze", positions, "axes", INTS(1, 3));
    const ValueId places = emit_positions(rw, node, emit_length(rw, node, keys, 2));
    const ValueId is_earlier = emit(rw, node, "LessOrEqual", IDS(places, own));
    if (window < 0)
        return is_earlier;
    const ValueId unseen = emit(rw, node, "Sub", IDS(own, emit_integer(rw, window)));
    return emit(rw, node, "And", IDS(is_earlier, emit(rw, node, "Greater", IDS(places, unseen))));
}

static void group_query_attention(Rewriter *rw, Node *node)
{
    refuse_if(rw,
              node_input(node, IN_SINKS) != NO_VALUE || node_int(node, "smooth_softmax", 0) == 1,
              "a softmax with sinks");
    const ValueId bias = node_input(node, IN_SCORE_BIAS);
    refuse_if(rw, bias != NO_VALUE && node_float(node, "softcap", 0) != 0, "a bias with softcap");
    ValueId parts[PARTS];
    split_heads(rw, node, parts);

    /* A row's tokens end at its last position, but in a first prompt, which may be padded. */
    const ValueId count = emit_length(rw, node, node->inputs[0], 1);
    const ValueId lasts =
        emit_listed(rw, node, "Reshape",
                    rewrite_emit_cast(rw, node, node_input(node, IN_LAST_POSITIONS), ONNX_INT64),
                    "shape", INTS(-1));
    const ValueId ends = emit_sum(rw, node, lasts, emit_integer(rw, 1));
    const ValueId starts = at_least_0(rw, node, emit(rw, node, "Sub", IDS(ends, count)));
    const ValueId positions =
        emit_sum(rw, node, emit_listed(rw, node, "Unsqueeze", starts, "axes", INTS(1)),
                 emit_positions(rw, node, count));
    for (size_t i = 0; i < VALUES && node_int(node, "do_rotary", 0); i++)
        parts[i] = rotated(rw, node, parts[i], positions);
    for (size_t i = KEYS; i < PARTS; i++)
        parts[i] = cached(rw, node, node_input(node, IN_PAST + i - KEYS), parts[i], starts);

    ValueId mask = visible(rw, node, positions, parts[KEYS]);
    if (bias != NO_VALUE)
        mask = emit(rw, node, "Where", IDS(mask, bias, emit_number(rw, -INFINITY)));
    ValueId y = emit_attention(rw, node, IDS(parts[QUERIES], parts[KEYS], parts[VALUES], mask));
    y = emit_listed(rw, node, "Transpose", y, "perm", INTS(0, 2, 1, 3));
    y = emit_listed(rw, node, "Reshape", y, "shape", INTS(0, 0, -1));
    rewrite_replace(rw, node, IDS(y, parts[KEYS], parts[VALUES]));
}

void spell_microsoft_attention(Rewriter *rw, Node *node)
{
    static const OperatorRule rules[] = {
        {MICROSOFT "Attention", projecting_attention},
        {MICROSOFT "GroupQueryAttention", group_query_attention},
        {MICROSOFT "MultiHeadAttention", multi_head_attention},
        {MICROSOFT "QAttention", projecting_attention},
        {MICROSOFT "RotaryEmbedding", rotary},
        {0},
    };
    apply_listed(rw, node, rules);
}
