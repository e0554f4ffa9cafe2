/* The protocol has no maps, so a list of them is a tensor of [rows, keys]. These operators then
 * have little left to do, and engine/formats/onnx/keys.c tells what the keys are. */
#include "engine/ops/general/numbers.h"
#include "engine/ops/ml/scoring.h"

static bool configure_as(OpPlan *plan, size_t keys, DType dtype, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_rank(x, "the input", 1, 2, err))
        return false;
    const RowShape given = row_shape(x);
    if (given.features != keys)
        return error_set(err, ERR_INVALID, "a row has %zu values, for %zu keys", given.features,
                         keys);
    const Shape shape = shape_matrix(given.rows, keys);
    tensor_describe(plan->out[0], dtype, &shape);
    plan->crossed_axes = axis_bit(x->shape.rank - 1);
    plan->is_view = dtype == x->dtype;
    if (plan->is_view)
        return true;
    plan->phases[0] = elements_phase(x, COST_VECTOR);
    return op_require_numbers(x, "the input", err);
}

static bool zip_configure(OpPlan *plan, Error *err)
{
    return configure_as(plan, list_length(node_keys(plan->node)), DTYPE_F32, err);
}

static bool vectorizer_configure(OpPlan *plan, Error *err)
{
    return configure_as(plan, list_length(node_keys(plan->node)), plan->in[0]->dtype, err);
}

static bool read_cast(const Node *node, DType *out, Error *err)
{
    static const char *const names[] = {"TO_FLOAT", "TO_INT64", NULL};
    int choice;
    const bool ok = node_choice(node, "cast_to", names, &choice, err);
    *out = choice == 0 ? DTYPE_F32 : DTYPE_I64;
    return ok;
}

static bool cast_check(const Node *node, Error *err)
{
    return read_cast(node, &(DType){0}, err);
}

static bool cast_configure(OpPlan *plan, Error *err)
{
    DType dtype;
    return read_cast(plan->node, &dtype, err) &&
           op_require_rank(plan->in[0], "the input", 1, 2, err) &&
           configure_as(plan, row_shape(plan->in[0]).features, dtype, err);
}

static void run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *x = plan->in[0], *out = plan->out[0];
    const Interval interval = elements_interval(x, work);
    numbers_convert(plan->kernels, tensor_at(out, interval.begin), out->dtype,
                    tensor_at(x, interval.begin), x->dtype, interval.end - interval.begin);
}

const OpDef maps_ops[] = {
    {ML "CastMap", 1, 1, 1, .check = cast_check, .configure = cast_configure, .run = run},
    {ML "DictVectorizer", 1, 1, 1, .configure = vectorizer_configure, .run = run},
    {ML "ZipMap", 1, 1, 1, .configure = zip_configure, .run = run},
    {0},
};
