#include "engine/ops/quant/int8.h"

Quantization int8_quantization(float scale, const Tensor *zero)
{
    const uint8_t point = *(const uint8_t *)zero->data;
    return (Quantization){zero->dtype, scale,
                          zero->dtype == DTYPE_I8 ? (float)(int8_t)point : (float)point};
}

Quantization int8_output_quantization(const Node *node)
{
    const Attribute *zero = node_attribute(node, FUSED_OUT_ZERO);
    return zero ? int8_quantization(node_float(node, FUSED_OUT_SCALE, 1), &zero->value)
                : (Quantization){0};
}

bool int8_configure(Quantization *how, const OpPlan *plan, const Packed *weights, Error *err)
{
    if (!op_require_floats(plan, is_int8(weights) ? 1 : 0, INPUT_ZERO, err))
        return false;
    *how = (Quantization){.dtype = plan->kernels->byte_type, .scale = 1};
    return op_scalar(plan, INPUT_SCALE, "the scale", DTYPE_F32, &how->scale, err) &&
           op_scalar(plan, INPUT_ZERO, "the zero point", DTYPE_F32, &how->zero, err);
}

static bool kernel_bytes_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!is_8_bit(x->dtype))
        return error_set(err, ERR_UNSUPPORTED, "a quantised input cannot be %s",
                         dtype_name(x->dtype));
    tensor_describe(plan->out[0], plan->kernels->byte_type, &x->shape);
    plan->is_view = x->dtype == plan->kernels->byte_type;
    plan->in_place = !plan->is_view;
    if (!plan->is_view)
        plan->phases[0] = elements_phase(x, COST_VECTOR);
    return true;
}

static void kernel_bytes_run(const OpPlan *plan, const OpWork *work)
{
    const uint8_t *x = plan->in[0]->data;
    uint8_t *out = plan->out[0]->data;
    const Interval interval = elements_interval(plan->in[0], work);
    SIMD_FOR (size_t i = interval.begin; i < interval.end; i++)
        out[i] = x[i] ^ 0x80;
}

const OpDef op_kernel_bytes = {"KernelBytes",          1, 1, 1, .configure = kernel_bytes_configure,
                               .run = kernel_bytes_run};
