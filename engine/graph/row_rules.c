#include "engine/graph/row_rules.h"

#include <stdio.h>
#include <string.h>

#include "engine/ops/fused.h"
#include "engine/ops/matmul/einsum_equation.h"
#include "engine/ops/registry.h"

static int rank_in(AxisPath path, size_t input)
{
    return path.plan->in[input]->shape.rank;
}

static int rank_out(AxisPath path)
{
    return path.plan->out[path.output]->shape.rank;
}

static int64_t attribute(AxisPath path, const char *name, int64_t fallback)
{
    return node_int(path.plan->node, name, fallback);
}

static int axis_attribute(AxisPath path, int64_t fallback, int rank)
{
    return (int)(attribute(path, "axis", fallback) + rank) % rank;
}

static int same(AxisPath path)
{
    return path.axis;
}

static int broadcast(AxisPath path)
{
    return path.axis + rank_out(path) - rank_in(path, path.input);
}

/* By plan->crossed_axes, which an output of lesser rank has lost. */
static int uncrossed(AxisPath path)
{
    const unsigned crossed =
        rank_in(path, path.input) == rank_in(path, 0) ? path.plan->crossed_axes : 0;
    if (crossed & axis_bit(path.axis))
        return NO_AXIS;
    return rank_out(path) >= rank_in(path, 0)
               ? broadcast(path)
               : path.axis - __builtin_popcount(crossed & (axis_bit(path.axis) - 1));
}

/* Terms are added in another order when nothing lies between them, as a lone row might not. */
static int summed(AxisPath path)
{
    const Shape *shape = &path.plan->in[0]->shape;
    const unsigned crossed = path.plan->crossed_axes;
    bool keeps_order = (crossed & (axis_bit(path.axis) - 1)) == 0;
    for (int axis = path.axis + 1; axis < shape->rank && !(crossed & axis_bit(axis)); axis++)
        keeps_order |= shape->dims[axis] > 1;
    return keeps_order ? uncrossed(path) : NO_AXIS;
}

static int batched(AxisPath path)
{
    return path.axis == 0 ? 0 : NO_AXIS;
}

/* MaxPool's indices count through the whole batch. */
static int pooled(AxisPath path)
{
    return path.output == 0 ? batched(path) : NO_AXIS;
}

static int convolved(AxisPath path)
{
    return path.input == INPUT_RESIDUAL || path.axis == 0 ? broadcast(path) : NO_AXIS;
}

static int projected(AxisPath path)
{
    const bool is_depth = path.input == 0 && path.axis == rank_in(path, 0) - 1;
    return is_depth ? NO_AXIS : broadcast(path);
}

static int matmul(AxisPath path)
{
    const int rank = rank_in(path, path.input);
    const int batch_rank = rank_out(path) - (rank_in(path, 0) > 1) - (rank_in(path, 1) > 1);
    if (path.axis < rank - 2)
        return path.axis + batch_rank - (rank - 2);
    if (rank == 1 || path.axis != rank - 2 + (int)path.input)
        return NO_AXIS;
    return path.input == 0 ? batch_rank : rank_out(path) - 1;
}

static int gemm(AxisPath path)
{
    if (path.input == 2)
        return broadcast(path);
    const int side = (int)path.input;
    const bool flips = attribute(path, side == 0 ? "transA" : "transB", 0) != 0;
    return path.axis == (flips ? 1 - side : side) ? side : NO_AXIS;
}

static int einsum(AxisPath path)
{
    int axis;
    return einsum_find_axis(path.plan, path.input, path.axis, &axis) ? axis : NO_AXIS;
}

static int place_in(const int64_t *perm, int axis)
{
    int place = 0;
    while (perm[place] != axis)
        place++;
    return place;
}

static int transposed(AxisPath path)
{
    Integers perm;
    Error unused;
    op_integers(path.plan, 1, "perm", &perm, &unused);
    for (size_t i = 0; i < perm.count; i++)
        perm.values[i] += perm.values[i] < 0 ? rank_out(path) : 0;
    return perm.is_given ? place_in(perm.values, path.axis) : rank_out(path) - 1 - path.axis;
}

static int channels_moved(AxisPath path)
{
    return path.plan->node->op == &op_channels_last
               ? channels_first_source(path.axis, rank_out(path))
               : channels_last_source(path.axis, rank_out(path));
}

/* Input 3 is the mask. */
static int fused_attention(AxisPath path)
{
    const FusedAttention *params = path.plan->node->params;
    const int axis =
        path.input == 3 ? broadcast(path) : place_in(params->perms[path.input], path.axis);
    return axis < 2 ? place_in(params->perms[3], axis) : NO_AXIS;
}

static int attention(AxisPath path)
{
    return path.input == 3 && rank_in(path, 3) < 4 ? NO_AXIS : batched(path);
}

/* With positions, the cosines and sines are tables. */
static int rotated(AxisPath path)
{
    const bool is_table = (path.input == 1 || path.input == 2) && op_input(path.plan, 3);
    return is_table ? NO_AXIS : batched(path);
}

static int recurrent(AxisPath path)
{
    const int batch = attribute(path, "layout", 0) ? 0 : 1;
    if (path.axis != (rank_in(path, path.input) == 1 ? 0 : batch))
        return NO_AXIS;
    return path.output == 0 ? 2 * batch : batch;
}

static int gathered(AxisPath path)
{
    const int axis = axis_attribute(path, 0, rank_in(path, 0));
    if (path.input == 1)
        return axis + path.axis;
    return path.axis < axis ? path.axis : path.axis > axis ? broadcast(path) : NO_AXIS;
}

static int gathered_by_tuples(AxisPath path)
{
    if (path.input == 1)
        return path.axis < rank_in(path, 1) - 1 ? path.axis : NO_AXIS;
    const int64_t batch_axes = attribute(path, "batch_dims", 0);
    if (path.axis < batch_axes)
        return path.axis;
    return (size_t)(path.axis - batch_axes) < dim(path.plan->in[1], -1) ? NO_AXIS : broadcast(path);
}

static int one_hot(AxisPath path)
{
    return path.axis + (path.axis >= axis_attribute(path, -1, rank_out(path)));
}

static int expanded(AxisPath path)
{
    return path.input == 0
               ? broadcast(path)
               : path.axis + rank_out(path) - (int)shape_count(&path.plan->in[1]->shape);
}

static int resized(AxisPath path)
{
    size_t count;
    const int64_t *axes = node_ints(path.plan->node, "axes", &count);
    if (path.input > 0 && axes)
        path.axis = (int)(axes[path.axis] + rank_out(path)) % rank_out(path);
    path.input = 0;
    return uncrossed(path);
}

/* One axis alone would be the features of one row. */
static int tabular(AxisPath path)
{
    return rank_in(path, path.input) > 1 ? batched(path) : NO_AXIS;
}

/* Like `uncrossed`, where any new axis comes last. */
static int extended(AxisPath path)
{
    return path.plan->crossed_axes & axis_bit(path.axis) ? NO_AXIS : path.axis;
}

/* All the indices together make the last axis. */
static int extracted(AxisPath path)
{
    if (path.input == 1)
        return rank_out(path) - 1;
    return path.axis < rank_in(path, 0) - 1 ? path.axis : NO_AXIS;
}

#define INPUT(index) (1U << (index))
#define ALL_INPUTS (~0U)

static const RowRule rules[] = {
    {" Abs Cast Identity ", same, .data = INPUT(0), .counts = COUNTS_KEPT},
    {" CastLike ", same, .data = INPUT(0), .unread = INPUT(1), .counts = COUNTS_KEPT},
    {" Align ", same, .data = INPUT(0), .unread = INPUT(1)},
    {" Activate BitCast Clip Dropout KernelBytes NarrowDoubles ", same, .data = INPUT(0)},
    {" Mul ", broadcast, .data = ALL_INPUTS, .counts = COUNTS_MULTIPLIED},
    {" Div ", broadcast, .data = ALL_INPUTS, .counts = COUNTS_DIVIDED},
    {" Equal ", broadcast, .data = ALL_INPUTS, .counts = COUNTS_COMPARED},
    {" Where ", broadcast, .data = ALL_INPUTS, .counts = COUNTS_CHOSEN},
    {" Add And BitShift BitwiseAnd BitwiseOr BitwiseXor CombineBytes Greater GreaterOrEqual Less "
     "LessOrEqual Max Mean Min Mod Or Pow PRelu Sub Sum Xor ",
     broadcast, .data = ALL_INPUTS},

    {" Concat ", uncrossed, .data = ALL_INPUTS, .counts = COUNTS_JOINED},
    {" Slice ", uncrossed, .data = INPUT(0), .counts = COUNTS_SLICED},
    {" ReduceProd ", summed, .data = INPUT(0), .counts = COUNTS_FOLDED},
    {" GatherElements LayerNormalization RMSNormalization ", uncrossed, .data = ALL_INPUTS},
    {" CumProd CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSum "
     "ReduceSumSquare ",
     summed, .data = INPUT(0)},
    {" ArgMax ArgMin Centre DFT DequantizeLinear Hardmax LogSoftmax LpNormalization Pad "
     "QuantizeLinear "
     "ReduceMax ReduceMin Softmax Split TopK Trilu ",
     uncrossed, .data = INPUT(0)},

    {" AveragePool BatchNormalization Col2Im ConvTranspose DepthToSpace Det Embedding "
     "GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization LpPool "
     "LRN Planar STFT SeparableConv SpaceToDepth ",
     batched, .data = INPUT(0)},
    {" GridSample KeyMask TensorScatter ", batched, .data = ALL_INPUTS},
    {" DeformConv ", batched, .data = INPUT(0) | INPUT(2) | INPUT(4)},
    {" MaxPool ", pooled, .data = INPUT(0)},
    {" Conv ExactConv ", convolved, .data = INPUT(0) | INPUT(INPUT_RESIDUAL)},
    {" Dense ", projected, .data = INPUT(0) | INPUT(INPUT_RESIDUAL)},
    {" com.microsoft.MatMulNBits ", projected, .data = INPUT(0)},
    {" ExactMatMul MatMul ", matmul, .data = ALL_INPUTS},
    {" Gemm ", gemm, .data = ALL_INPUTS},
    {" Einsum ", einsum, .data = ALL_INPUTS},
    {" Attention ", attention, .data = ALL_INPUTS},
    {" FusedAttention ", fused_attention, .data = ALL_INPUTS},
    {" RotaryEmbedding ", rotated, .data = ALL_INPUTS},
    {" GRU LSTM RNN ", recurrent, .data = INPUT(0) | INPUT(4) | INPUT(5) | INPUT(6)},

    {" ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer ai.onnx.ml.FeatureVectorizer "
     "ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor ai.onnx.ml.SVMClassifier "
     "ai.onnx.ml.SVMRegressor ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier "
     "ai.onnx.ml.TreeEnsembleRegressor ai.onnx.ml.ZipMap TfIdfVectorizer ",
     tabular, .data = ALL_INPUTS},
    {" ai.onnx.ml.Binarizer ai.onnx.ml.CategoryMapper ai.onnx.ml.Imputer ai.onnx.ml.LabelEncoder "
     "ai.onnx.ml.Normalizer ai.onnx.ml.OneHotEncoder ai.onnx.ml.Scaler com.microsoft.Tokenizer "
     "RegexFullMatch StringNormalizer ",
     extended, .data = INPUT(0)},
    {" ai.onnx.ml.ArrayFeatureExtractor ", extracted, .data = ALL_INPUTS},

    {" Transpose ", transposed, .data = INPUT(0)},
    {" ChannelsFirst ChannelsLast ", channels_moved, .data = INPUT(0)},
    {" OneHot ", one_hot, .data = INPUT(0)},
    {" Gather ", gathered, .data = ALL_INPUTS, .effect = ROWS_LOOKED_UP, .counts = COUNTS_GATHERED},
    {" GatherND ", gathered_by_tuples, .data = ALL_INPUTS, .effect = ROWS_LOOKED_UP},
    {" ConstantOfShape ", same, .sizes = INPUT(0)},
    {" Tile ", same, .data = INPUT(0), .sizes = INPUT(1)},
    {" Expand ", expanded, .data = INPUT(0), .sizes = INPUT(1)},
    {" Resize Upsample ", resized, .data = INPUT(0), .sizes = INPUT(3)},

    {" Flatten Unsqueeze ", .data = INPUT(0), .effect = ROWS_REGROUPED, .counts = COUNTS_KEPT},
    {" Reshape ", .data = INPUT(0), .sizes = INPUT(1), .effect = ROWS_RESHAPED,
     .counts = COUNTS_KEPT},
    {" Squeeze ", .data = INPUT(0), .effect = ROWS_SQUEEZED, .counts = COUNTS_KEPT},
    {" Shape Size ", .data = INPUT(0), .effect = ROWS_MEASURED},
    {" Range ", .sizes = INPUT(1), .effect = ROWS_NUMBERED},
    {" RandomNormal RandomNormalLike RandomUniform RandomUniformLike ", .effect = ROWS_RANDOM},
};

const RowRule *row_rule_of(const OpDef *op)
{
    static const RowRule unary = {.map = same, .data = INPUT(0)};
    static const RowRule none = {.map = same};
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    for (const RowRule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (strstr(rule->ops, word))
            return rule;
    }
    return op_is_unary(op) ? &unary : &none;
}
