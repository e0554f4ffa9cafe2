/* Linear quantisation, with a scale and zero point for the tensor, an axis, or blocks along it. */
#include <math.h>

#include "engine/ops/fused.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/onnx_types.h"

typedef struct {
    const Tensor *scale; /* NULL for 1 */
    const Tensor *zero;  /* NULL for 0 */
    Around around;
    size_t block;           /* along the axis, or 0 */
    size_t run;             /* elements in a row that share a scale; 1 where that is of no help */
    const Shape *broadcast; /* the zero points', if they go by broadcasting instead */
} Scaling;

static bool plan_scaling(OpPlan *plan, const Tensor *scale, const Tensor *zero, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *given = scale ? scale : zero;
    Scaling *scaling = OP_STATE(Scaling, plan);
    *scaling =
        (Scaling){.scale = scale, .zero = zero, .run = SIZE_MAX, .around = {0, 1, 1, SIZE_MAX}};
    plan->phases[0] = elements_phase(x, COST_VECTOR);
    if (scale && !op_require_dtype(scale, "the scale", DTYPE_F32, err))
        return false;
    if (scale && zero && shape_count(&scale->shape) != shape_count(&zero->shape))
        return error_set(err, ERR_INVALID, "the scale is %s, but the zero point is %s",
                         shape_text(&scale->shape).text, shape_text(&zero->shape).text);
    if (!given || shape_count(&given->shape) == 1)
        return true;
    plan->crossed_axes = ~0U;
    if (!scale && zero->shape.rank > 1 && broadcasts_to(&zero->shape, &x->shape)) {
        scaling->broadcast = &zero->shape;
        scaling->run = 1;
        return true;
    }

    const int64_t block = node_int(plan->node, "block_size", 0);
    if (!op_around(&x->shape, node_int(plan->node, "axis", 1), &scaling->around, err))
        return false;
    Shape shape = shape_vector(scaling->around.length);
    scaling->run = scaling->around.inner;
    if (block > 0) {
        scaling->block = (size_t)block;
        scaling->run = 1;
        shape = x->shape;
        shape.dims[scaling->around.axis] =
            (int64_t)divide_up(scaling->around.length, scaling->block);
    } else {
        plan->crossed_axes = axis_bit(scaling->around.axis);
    }
    return op_require_shape(given, scale ? "the scale" : "the zero point", shape, err);
}

static size_t scale_index(const Scaling *scaling, const Shape *shape, size_t element)
{
    const Around *around = &scaling->around;
    if (scaling->broadcast)
        return broadcast_index(scaling->broadcast, shape, element);
    const size_t position = element / around->inner % around->length;
    if (scaling->block == 0)
        return position;
    const size_t outer = element / around->inner / around->length;
    const size_t blocks = divide_up(around->length, scaling->block);
    return (outer * blocks + position / scaling->block) * around->inner + element % around->inner;
}

static int64_t integer_at(const Tensor *tensor, size_t i)
{
    switch (tensor->dtype) {
    case DTYPE_U8:
        return ((const uint8_t *)tensor->data)[i];
    case DTYPE_I8:
        return ((const int8_t *)tensor->data)[i];
    case DTYPE_U16:
        return ((const uint16_t *)tensor->data)[i];
    case DTYPE_I16:
        return ((const int16_t *)tensor->data)[i];
    default:
        return ((const int32_t *)tensor->data)[i];
    }
}

static void quantize_one(const Tensor *out, size_t i, float real, const Quantization *how)
{
    const size_t size = dtype_size(out->dtype);
    const float span = size == 1 ? 0x100 : 0x10000;
    const float least = dtype_is_unsigned(out->dtype) ? 0 : -span / 2;
    const int32_t integer =
        (int32_t)fminf(fmaxf(rintf(real / how->scale) + how->zero, least), least + span - 1);
    if (size == 1)
        ((uint8_t *)out->data)[i] = (uint8_t)integer;
    else
        ((uint16_t *)out->data)[i] = (uint16_t)integer;
}

/* Converts whichever way leads from the input's type to the output's. */
static void scaling_run(const OpPlan *plan, const OpWork *work)
{
    const Scaling *scaling = OP_STATE(const Scaling, plan);
    const Tensor *x = plan->in[0];
    const Tensor *out = plan->out[0];
    const bool quantizes = x->dtype == DTYPE_F32;
    const Interval interval = elements_interval(x, work);
    for (size_t first = interval.begin, n; first < interval.end; first += n) {
        n = size_min(scaling->run - first % scaling->run, interval.end - first);
        const size_t at = scale_index(scaling, &x->shape, first);
        const int64_t zero = scaling->zero ? integer_at(scaling->zero, at) : 0;
        const Quantization how = {quantizes ? out->dtype : x->dtype,
                                  scaling->scale ? floats_of(scaling->scale)[at] : 1, (float)zero};
        if (n > 1 && is_8_bit(how.dtype) && quantizes) {
            plan->kernels->quantize(tensor_at(out, first), floats_of(x) + first, n, &how);
        } else if (n > 1 && is_8_bit(how.dtype)) {
            plan->kernels->dequantize((float *)out->data + first, tensor_at(x, first), n, &how);
        } else {
            for (size_t i = first; i < first + n; i++) {
                if (quantizes)
                    quantize_one(out, i, floats_of(x)[i], &how);
                else
                    ((float *)out->data)[i] = (float)(integer_at(x, i) - zero) * how.scale;
            }
        }
    }
}

static bool is_quantized(DType dtype)
{
    return is_8_bit(dtype) || dtype == DTYPE_U16 || dtype == DTYPE_I16;
}

static bool quantize_check(const Node *node, Error *err)
{
    const int64_t type = node_int(node, "output_dtype", 0);
    return type == 0 || is_quantized(onnx_dtype(type)) ||
           error_set(err, ERR_UNSUPPORTED, "quantising to %s is unsupported", onnx_type_name(type));
}

static bool quantize_configure(OpPlan *plan, Error *err)
{
    const Tensor *zero = op_input(plan, 2);
    const int64_t type = node_int(plan->node, "output_dtype", 0);
    const DType dtype = zero ? zero->dtype : type ? onnx_dtype(type) : DTYPE_U8;
    if (!is_quantized(dtype))
        return error_set(err, ERR_UNSUPPORTED, "the zero point cannot be %s", dtype_name(dtype));
    tensor_describe(plan->out[0], dtype, &plan->in[0]->shape);
    return op_require_floats(plan, 0, 1, err) && plan_scaling(plan, plan->in[1], zero, err);
}

static bool dequantize_configure(OpPlan *plan, Error *err)
{
    const bool centres = plan->node->op == &op_centre;
    const Tensor *x = plan->in[0];
    const Tensor *zero = op_input(plan, centres ? 1 : 2);
    if (centres ? !is_8_bit(x->dtype) : !is_quantized(x->dtype) && x->dtype != DTYPE_I32)
        return error_set(err, ERR_UNSUPPORTED, "a quantised input cannot be %s",
                         dtype_name(x->dtype));
    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    return (!zero || op_require_dtype(zero, "the zero point", x->dtype, err)) &&
           plan_scaling(plan, centres ? NULL : plan->in[1], zero, err);
}

enum {
    RANGE_PARTS = 16, /* of the input, whose ranges are found side by side */

    PHASE_RANGES = 0,
    PHASE_SCALE,
    PHASE_QUANTIZE,
};

typedef struct {
    float ranges[RANGE_PARTS][2];
    Quantization how;
} DynamicScratch;

static bool dynamic_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    plan->shared_bytes = sizeof(DynamicScratch);
    plan->phases[PHASE_RANGES] = (OpPhase){RANGE_PARTS, shape_count(&x->shape) / RANGE_PARTS / 4};
    plan->phases[PHASE_SCALE].items = 1;
    plan->phases[PHASE_QUANTIZE] = elements_phase(x, COST_VECTOR);
    return op_require_floats(plan, 0, 1, err) &&
           op_describe(plan->out[0], DTYPE_U8, &x->shape, err) &&
           op_describe(op_output(plan, 1), DTYPE_F32, &(Shape){0}, err) &&
           op_describe(op_output(plan, 2), DTYPE_U8, &(Shape){0}, err);
}

static void choose_scale(const OpPlan *plan, DynamicScratch *scratch)
{
    float range[2] = {0, 0};
    plan->kernels->widen_range(range, (const float *)scratch->ranges, 2 * RANGE_PARTS);
    const float scale = range[0] == range[1] ? 1 : (range[1] - range[0]) / UINT8_MAX;
    const float zero = rintf(fminf(fmaxf(-range[0] / scale, 0), UINT8_MAX));
    scratch->how = (Quantization){DTYPE_U8, scale, zero};
    if (op_output(plan, 1))
        *(float *)plan->out[1]->data = scale;
    if (op_output(plan, 2))
        *(uint8_t *)plan->out[2]->data = (uint8_t)zero;
}

static void dynamic_run(const OpPlan *plan, const OpWork *work)
{
    DynamicScratch *scratch = plan->shared;
    const Tensor *x = plan->in[0];
    if (work->phase == PHASE_SCALE) {
        choose_scale(plan, scratch);
    } else if (work->phase == PHASE_QUANTIZE) {
        const Interval interval = elements_interval(x, work);
        plan->kernels->quantize(tensor_at(plan->out[0], interval.begin),
                                floats_of(x) + interval.begin, interval.end - interval.begin,
                                &scratch->how);
    } else {
        const size_t count = shape_count(&x->shape);
        for (size_t part = work->begin; part < work->end; part++) {
            const size_t first = count * part / RANGE_PARTS;
            scratch->ranges[part][0] = scratch->ranges[part][1] = 0;
            plan->kernels->widen_range(scratch->ranges[part], floats_of(x) + first,
                                       count * (part + 1) / RANGE_PARTS - first);
        }
    }
}

static bool as_column_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const bool turns = x->shape.rank == 1 && dim(x, 0) > 1;
    const Shape shape = turns ? shape_matrix(dim(x, 0), 1) : x->shape;
    plan->is_view = true;
    return op_describe(plan->out[0], x->dtype, &shape, err);
}

const OpDef op_centre = {"Centre", 1, 2, 1, .configure = dequantize_configure, .run = scaling_run};
const OpDef op_as_column = {"AsColumn", 1, 1, 1, .configure = as_column_configure};

const OpDef quantize_ops[] = {
    {"DequantizeLinear", 2, 3, 1, .configure = dequantize_configure, .run = scaling_run,
     .needs_f32 = true},
    {"DynamicQuantizeLinear", 1, 1, 3, .configure = dynamic_configure, .run = dynamic_run,
     .needs_f32 = true},
    {"QuantizeLinear", 2, 3, 1, .check = quantize_check, .configure = quantize_configure,
     .run = scaling_run, .needs_f32 = true},
    {0},
};
