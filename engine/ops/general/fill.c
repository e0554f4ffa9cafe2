/* Operators that make a tensor from a few values. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/onnx_types.h"

static void fill_interval(const Tensor *out, Interval interval, const void *value)
{
    copy_line(tensor_at(out, interval.begin), 1, value, 0, interval.end - interval.begin,
              dtype_size(out->dtype));
}

static bool describe_filled(OpPlan *plan, DType dtype, const Shape *shape, Error *err)
{
    if (!op_describe(plan->out[0], dtype, shape, err))
        return false;
    plan->phases[0] = elements_phase(plan->out[0], cost_of_bytes(dtype));
    return true;
}

static const Tensor *constant_value(const Node *node)
{
    static const float zero = 0;
    static const Tensor fallback = {.dtype = DTYPE_F32, .data = (void *)&zero};
    const Attribute *attribute = node_attribute(node, "value");
    return attribute ? &attribute->value : &fallback;
}

static bool constant_of_shape_configure(OpPlan *plan, Error *err)
{
    const Tensor *value = constant_value(plan->node);
    Shape shape;
    if (!value->data || shape_count(&value->shape) != 1)
        return error_set(err, ERR_BAD_MODEL, "value must have one element");
    return op_shape(plan, 0, "the shape", &shape, err) &&
           describe_filled(plan, value->dtype, &shape, err);
}

static void constant_of_shape_run(const OpPlan *plan, const OpWork *work)
{
    fill_interval(plan->out[0], elements_interval(plan->out[0], work),
                  constant_value(plan->node)->data);
}

/* Start, limit and delta. */
typedef union {
    double reals[3];
    int64_t integers[3];
} Range;

static double range_length(const Range *range, DType dtype)
{
    if (dtype_is_float(dtype)) {
        const double *reals = range->reals;
        /* In the input's own precision, which decides whether the limit is reached. */
        const double distance =
            dtype == DTYPE_F64 ? reals[1] - reals[0] : (float)(reals[1] - reals[0]);
        return reals[2] == 0 ? NAN : ceil(distance / reals[2]);
    }
    const int64_t *integers = range->integers;
    if (integers[2] == 0)
        return NAN;
    const bool rises = integers[2] > 0;
    const int64_t low = integers[!rises];
    const int64_t high = integers[rises];
    const uint64_t step = rises ? (uint64_t)integers[2] : -(uint64_t)integers[2];
    return high > low ? (double)divide_up((uint64_t)high - (uint64_t)low, step) : 0;
}

static bool range_configure(OpPlan *plan, Error *err)
{
    static const char *const names[] = {"start", "limit", "delta"};
    const DType dtype = plan->in[0]->dtype;
    Range *range = OP_STATE(Range, plan);
    if (!op_require_alike(plan, 0, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!op_scalar(plan, i, names[i], dtype_widest(dtype), &range->integers[i], err))
            return false;
    }
    const double length = range_length(range, dtype);
    if (!(length < 0x1p62))
        return error_set(err, ERR_INVALID, "the range never ends; check its limit and delta");
    const Shape shape = shape_vector(length > 0 ? (size_t)length : 0);
    return describe_filled(plan, dtype, &shape, err);
}

static void range_run(const OpPlan *plan, const OpWork *work)
{
    const Range range = *OP_STATE(const Range, plan);
    const Tensor *out = plan->out[0];
    const DType working = dtype_widest(out->dtype);
    const Interval interval = elements_interval(out, work);
    const bool is_direct = out->dtype == DTYPE_I64;
    for (size_t first = interval.begin, n; first < interval.end; first += n) {
        Block block;
        n = is_direct ? interval.end - first : size_min(BLOCK, interval.end - first);
        if (working == DTYPE_F64) {
            for (size_t i = 0; i < n; i++)
                block.reals[i] = range.reals[0] + (double)(int64_t)(first + i) * range.reals[2];
        } else {
            const uint64_t delta = (uint64_t)range.integers[2];
            plan->kernels->count_from(is_direct ? (uint64_t *)out->data + first : block.naturals, n,
                                      range.integers[0] + first * delta, delta);
        }
        if (!is_direct)
            numbers_write(plan->kernels, out, first, 1, &block, working, n);
    }
}

static bool eye_check(const Node *node, Error *err)
{
    const int64_t code = node_int(node, "dtype", 1);
    return onnx_dtype(code) != DTYPE_NONE ||
           error_set(err, ERR_UNSUPPORTED, "type %s is unsupported", onnx_type_name(code));
}

static bool eye_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const DType given = onnx_dtype(node_int(plan->node, "dtype", 0));
    return op_require_rank(x, "the input", 2, 2, err) &&
           describe_filled(plan, given ? given : x->dtype, &x->shape, err) &&
           op_require_numbers(plan->out[0], "the result", err);
}

static void eye_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    const size_t columns = (size_t)out->shape.dims[1];
    const size_t diagonal = (size_t)node_int(plan->node, "k", 0);
    const Interval interval = elements_interval(out, work);
    fill_interval(out, interval, &(uint64_t){0});
    for (size_t row = interval.begin / columns; row * columns < interval.end; row++) {
        const size_t column = row + diagonal;
        const size_t at = row * columns + column;
        if (column < columns && at >= interval.begin && at < interval.end)
            numbers_write(plan->kernels, out, at, 1, &(int64_t){1}, DTYPE_I64, 1);
    }
}

static bool one_hot_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    const Tensor *values = plan->in[2];
    int64_t depth = 0;
    int axis;
    if (!op_require_numbers(plan->in[0], "the indices", err) ||
        !op_scalar(plan, 1, "depth", DTYPE_I64, &depth, err) ||
        !op_require_room((size_t)from->rank + 1, err) ||
        !op_resolve_axis(node_int(plan->node, "axis", -1), from->rank + 1, &axis, err))
        return false;
    if (depth < 1)
        return error_set(err, ERR_INVALID, "depth must be positive, not %" PRId64, depth);
    if (shape_count(&values->shape) != 2)
        return error_set(err, ERR_INVALID, "values must be the pair [off, on], not %s",
                         shape_text(&values->shape).text);

    Shape shape = {0};
    shape_append(&shape, from, 0, axis);
    shape.dims[shape.rank++] = depth;
    shape_append(&shape, from, axis, from->rank);
    plan->phases[1] = elements_phase(plan->in[0], 4 * COST_SCALAR);
    return describe_filled(plan, values->dtype, &shape, err) &&
           op_around(&shape, axis, OP_STATE(Around, plan), err);
}

/* An index out of range leaves all its values off. */
static void switch_on(const OpPlan *plan, Interval interval)
{
    const Around around = *OP_STATE(const Around, plan);
    const size_t size = dtype_size(plan->out[0]->dtype);
    const char *on = tensor_at(plan->in[2], 1);
    char *out = plan->out[0]->data;
    const bool counts_back = !dtype_is_unsigned(plan->in[0]->dtype);
    for (size_t first = interval.begin; first < interval.end; first += BLOCK) {
        Block block;
        const size_t n = size_min(BLOCK, interval.end - first);
        const int64_t *indices =
            numbers_read(plan->kernels, &block, DTYPE_I64, plan->in[0], first, 1, n);
        for (size_t i = 0; i < n; i++) {
            const size_t hot = indices[i] + (indices[i] < 0 && counts_back ? around.length : 0);
            const size_t row = (first + i) / around.inner * around.length + hot;
            if (hot < around.length)
                memcpy(out + (row * around.inner + (first + i) % around.inner) * size, on, size);
        }
    }
}

static void one_hot_run(const OpPlan *plan, const OpWork *work)
{
    if (work->phase == 0)
        fill_interval(plan->out[0], elements_interval(plan->out[0], work), plan->in[2]->data);
    else
        switch_on(plan, elements_interval(plan->in[0], work));
}

const OpDef fill_ops[] = {
    {"ConstantOfShape", 1, 1, 1, .configure = constant_of_shape_configure,
     .run = constant_of_shape_run},
    {"EyeLike", 1, 1, 1, .check = eye_check, .configure = eye_configure, .run = eye_run},
    {"OneHot", 3, 3, 1, .configure = one_hot_configure, .run = one_hot_run},
    {"Range", 3, 3, 1, .configure = range_configure, .run = range_run},
    {0},
};
