/* Element-wise operators whose inputs broadcast together. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arithmetic.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"

static bool describe_broadcast(OpPlan *plan, DType dtype, size_t cost, Error *err)
{
    const Tensor *first = plan->in[0];
    Shape shape = first->shape;
    for (size_t i = 1; i < plan->node->input_count; i++) {
        if (!shape_broadcast_with(&shape, &plan->in[i]->shape, err))
            return false;
    }
    if (!op_describe(plan->out[0], dtype, &shape, err))
        return false;
    plan->phases[0] = elements_phase(plan->out[0], cost);
    /* A third input, which is read later, could be the first one again. */
    plan->in_place = plan->node->input_count == 2 && dtype == first->dtype &&
                     shape_count(&shape) == shape_count(&first->shape);
    return true;
}

static bool configure_as(OpPlan *plan, Binary operation, Error *err)
{
    const Tensor *a = plan->in[0];
    const bool is_power = operation == BINARY_POWER;
    if (!(is_power ? op_require_numbers(plan->in[1], "the exponent", err)
                   : op_require_alike(plan, 0, err)) ||
        (operation != BINARY_EQUAL && !op_require_numbers(a, "the input", err)))
        return false;
    if (binary_needs_integers(operation) && dtype_is_float(a->dtype))
        return error_set(err, ERR_INVALID, "the inputs cannot be %s", dtype_name(a->dtype));

    *OP_STATE(Binary, plan) = operation;
    if (plan->node->input_count == 1) {
        tensor_describe(plan->out[0], a->dtype, &a->shape);
        plan->is_view = true;
        return true;
    }
    size_t cost = a->dtype == DTYPE_F32 && !is_power ? COST_VECTOR : COST_SCALAR;
    if (binary_is_bitwise(operation))
        cost = 2 * cost_of_bytes(a->dtype);
    return describe_broadcast(plan, binary_is_comparison(operation) ? DTYPE_BOOL : a->dtype, cost,
                              err);
}

static bool binary_configure(OpPlan *plan, Error *err)
{
    return configure_as(plan, *(const Binary *)plan->node->op->variant, err);
}

static bool mod_configure(OpPlan *plan, Error *err)
{
    return configure_as(plan, node_int(plan->node, "fmod", 0) ? BINARY_REMAINDER : BINARY_MODULO,
                        err);
}

static bool shift_configure(OpPlan *plan, Error *err)
{
    const char *direction = node_text(plan->node, "direction", "");
    const bool is_left = strcmp(direction, "LEFT") == 0;
    if (!is_left && strcmp(direction, "RIGHT") != 0)
        return error_set(err, ERR_BAD_MODEL, "direction must be LEFT or RIGHT");
    return configure_as(plan, is_left ? BINARY_SHIFT_LEFT : BINARY_SHIFT_RIGHT, err);
}

static void binary_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    for (size_t i = 1; i < plan->node->input_count; i++)
        binary_apply(plan->kernels, *OP_STATE(const Binary, plan), out, i == 1 ? plan->in[0] : out,
                     plan->in[i], elements_interval(out, work), work->err);
}

static void mean_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    const int64_t count = (int64_t)plan->node->input_count;
    Block block;
    const Tensor divisor = {.dtype = out->dtype, .data = &block};
    numbers_convert(plan->kernels, &block, out->dtype, &count, DTYPE_I64, 1);
    binary_run(plan, work);
    binary_apply(plan->kernels, BINARY_DIVIDE, out, out, &divisor, elements_interval(out, work),
                 work->err);
}

typedef struct {
    Mapping mapping; /* for FP32 */
    bool has_bound[2];
    uint64_t bounds[2]; /* in the input's type */
} Clip;

static bool clip_configure(OpPlan *plan, Error *err)
{
    static const char *const names[] = {"min", "max"};
    const Tensor *x = plan->in[0];
    Clip *clip = OP_STATE(Clip, plan);
    float limits[] = {node_float(plan->node, "min", -INFINITY),
                      node_float(plan->node, "max", INFINITY)};
    if (!op_require_numbers(x, "the input", err))
        return false;
    for (size_t i = 0; i < 2; i++) {
        clip->has_bound[i] = op_list(plan, 1 + i, names[i]) != NULL;
        numbers_convert(plan->kernels, &clip->bounds[i], x->dtype, &limits[i], DTYPE_F32, 1);
        if (!op_scalar(plan, 1 + i, names[i], x->dtype, &clip->bounds[i], err) ||
            !op_scalar(plan, 1 + i, names[i], DTYPE_F32, &limits[i], err))
            return false;
    }
    clip->mapping = (Mapping){MAP_CLIP, limits[0], limits[1]};
    tensor_describe(plan->out[0], x->dtype, &x->shape);
    plan->in_place = clip->has_bound[0] || clip->has_bound[1];
    plan->is_view = !plan->in_place;
    if (plan->in_place)
        plan->phases[0] = elements_phase(x, COST_VECTOR);
    return true;
}

static void clip_run(const OpPlan *plan, const OpWork *work)
{
    const Clip *clip = OP_STATE(const Clip, plan);
    const Tensor *x = plan->in[0];
    const Tensor *out = plan->out[0];
    const Interval interval = elements_interval(out, work);
    if (x->dtype == DTYPE_F32) {
        plan->kernels->map((float *)out->data + interval.begin,
                           (const float *)x->data + interval.begin, interval.end - interval.begin,
                           &clip->mapping);
        return;
    }
    for (size_t i = 0; i < 2; i++) {
        if (!clip->has_bound[i])
            continue;
        const Tensor bound = {.dtype = x->dtype, .data = (void *)&clip->bounds[i]};
        binary_apply(plan->kernels, i ? BINARY_MIN : BINARY_MAX, out, x, &bound, interval,
                     work->err);
        x = out;
    }
}

static bool where_configure(OpPlan *plan, Error *err)
{
    return op_require_dtype(plan->in[0], "the condition", DTYPE_BOOL, err) &&
           op_require_alike(plan, 1, err) &&
           describe_broadcast(plan, plan->in[1]->dtype, COST_SCALAR, err);
}

/* By masks, since a branch on the condition would be mispredicted. */
#define CHOOSE(Bits)                                                                               \
    case sizeof(Bits): /* NOLINT(bugprone-branch-clone): it cannot see into the loop */            \
        SIMD_FOR (size_t i = 0; i < n; i++) {                                                      \
            const Bits mask = (Bits)((Bits)0 - conditions[i]);                                     \
            ((Bits *)out)[i] = (((const Bits *)yes)[i] & mask) | (((const Bits *)no)[i] & ~mask);  \
        }                                                                                          \
        break

static void choose(void *out, const uint8_t *conditions, const void *yes, const void *no, size_t n,
                   size_t size)
{
    switch (size) {
        CHOOSE(uint8_t);
        CHOOSE(uint16_t);
        CHOOSE(uint32_t);
        CHOOSE(uint64_t);
    default:
        for (size_t i = 0; i < n; i++)
            ((Bytes *)out)[i] = ((const Bytes *)(conditions[i] ? yes : no))[i];
    }
}

static void choose_row(const OpPlan *plan, const Patch *patch, size_t row)
{
    const Tensor *out = plan->out[0];
    const ptrdiff_t *steps = patch->walk->axes[0].strides;
    const size_t size = dtype_size(out->dtype);
    char *target = tensor_at(out, patch->position + row * patch->length);
    const uint8_t *conditions = (uint8_t *)plan->in[0]->data + patch_offset(patch, 0, row, 0);
    if (steps[0] == 0) {
        const size_t side = *conditions ? 1 : 2;
        copy_line(target, 1, tensor_at(plan->in[side], patch_offset(patch, side, row, 0)),
                  steps[side], patch->length, size);
        return;
    }

    Block blocks[2];
    const void *sides[2] = {NULL, NULL};
    const size_t most = sizeof(Block) / size;
    for (size_t i = 0; i < patch->length; i += most) {
        const size_t n = size_min(most, patch->length - i);
        for (size_t side = 1; side <= 2; side++) {
            const void *from = tensor_at(plan->in[side], patch_offset(patch, side, row, i));
            if (steps[side] == 0 && i == 0)
                copy_line(&blocks[side - 1], 1, from, 0, n, size);
            sides[side - 1] = steps[side] == 0 ? &blocks[side - 1] : from;
        }
        choose(target + i * size, conditions + i, sides[0], sides[1], n, size);
    }
}

static void where_run(const OpPlan *plan, const OpWork *work)
{
    const Interval interval = elements_interval(plan->out[0], work);
    Walk walk;
    walk_broadcast(&walk, &plan->out[0]->shape, plan->in, 3);
    for (Patch patch = patch_before(&walk, interval.begin, interval.end); patch_next(&patch);) {
        for (size_t row = 0; row < patch.rows; row++)
            choose_row(plan, &patch, row);
    }
}

#define ROW(name, least, most, operation, runner)                                                  \
    {                                                                                              \
        name, least, most, 1, .variant = &(const Binary){operation},                               \
                              .configure = binary_configure, .run = runner                         \
    }
#define BINARY(name, operation) ROW(name, 2, 2, operation, binary_run)

const OpDef binary_ops[] = {
    BINARY("Add", BINARY_ADD),
    BINARY("And", BINARY_AND),
    BINARY("BitwiseAnd", BINARY_AND),
    BINARY("BitwiseOr", BINARY_OR),
    BINARY("BitwiseXor", BINARY_XOR),
    BINARY("Div", BINARY_DIVIDE),
    BINARY("Equal", BINARY_EQUAL),
    BINARY("Greater", BINARY_GREATER),
    BINARY("GreaterOrEqual", BINARY_GREATER_OR_EQUAL),
    BINARY("Less", BINARY_LESS),
    BINARY("LessOrEqual", BINARY_LESS_OR_EQUAL),
    BINARY("Mul", BINARY_MULTIPLY),
    BINARY("Or", BINARY_OR),
    BINARY("Pow", BINARY_POWER),
    BINARY("PRelu", BINARY_PRELU),
    BINARY("Sub", BINARY_SUBTRACT),
    BINARY("Xor", BINARY_XOR),
    ROW("Max", 1, MANY, BINARY_MAX, binary_run),
    ROW("Mean", 1, MANY, BINARY_ADD, mean_run),
    ROW("Min", 1, MANY, BINARY_MIN, binary_run),
    ROW("Sum", 1, MANY, BINARY_ADD, binary_run),
    {"BitShift", 2, 2, 1, .configure = shift_configure, .run = binary_run},
    {"Clip", 1, 3, 1, .configure = clip_configure, .run = clip_run},
    {"Mod", 2, 2, 1, .configure = mod_configure, .run = binary_run},
    {"Where", 3, 3, 1, .configure = where_configure, .run = where_run},
    {0},
};
