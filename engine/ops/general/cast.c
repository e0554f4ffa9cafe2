/* Changes of element type. */
#include "engine/ops/fused.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/onnx_types.h"

static bool cast_check(const Node *node, Error *err)
{
    const int64_t to = node_int(node, "to", 0);
    return (onnx_dtype(to) != DTYPE_NONE && onnx_dtype(to) != DTYPE_BYTES) ||
           error_set(err, ERR_UNSUPPORTED, "casting to %s is unsupported", onnx_type_name(to));
}

static bool configure_to(OpPlan *plan, DType to, Error *err)
{
    const Tensor *x = plan->in[0];
    tensor_describe(plan->out[0], to, &x->shape);
    plan->is_view = to == x->dtype;
    if (plan->is_view)
        return true;
    plan->phases[0] = elements_phase(x, COST_VECTOR);
    return op_require_numbers(x, "the input", err) &&
           op_require_numbers(plan->out[0], "the result", err);
}

static bool cast_configure(OpPlan *plan, Error *err)
{
    return configure_to(plan, onnx_dtype(node_int(plan->node, "to", 0)), err);
}

static bool cast_like_configure(OpPlan *plan, Error *err)
{
    return configure_to(plan, plan->in[1]->dtype, err);
}

static bool narrow_configure(OpPlan *plan, Error *err)
{
    const DType dtype = plan->in[0]->dtype;
    return configure_to(plan, dtype == DTYPE_F64 ? DTYPE_F32 : dtype, err);
}

static void cast_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *x = plan->in[0];
    const Tensor *out = plan->out[0];
    const Interval interval = elements_interval(x, work);
    numbers_convert(plan->kernels, tensor_at(out, interval.begin), out->dtype,
                    tensor_at(x, interval.begin), x->dtype, interval.end - interval.begin);
}

static bool bit_cast_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const DType to = onnx_dtype(node_int(plan->node, "to", 0));
    if (dtype_size(to) != dtype_size(x->dtype))
        return error_set(err, ERR_INVALID, "%s and %s differ in size", dtype_name(x->dtype),
                         dtype_name(to));
    if (to == DTYPE_BOOL)
        return configure_to(plan, to, err); /* which makes each byte 0 or 1 */
    tensor_describe(plan->out[0], to, &x->shape);
    plan->is_view = true;
    return true;
}

const OpDef op_narrow_doubles = {"NarrowDoubles", 1, 1, 1, .configure = narrow_configure,
                                 .run = cast_run};

const OpDef cast_ops[] = {
    {"BitCast", 1, 1, 1, .check = cast_check, .configure = bit_cast_configure, .run = cast_run},
    {"Cast", 1, 1, 1, .check = cast_check, .configure = cast_configure, .run = cast_run},
    {"CastLike", 2, 2, 1, .configure = cast_like_configure, .run = cast_run},
    {0},
};
