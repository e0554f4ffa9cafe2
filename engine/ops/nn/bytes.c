#include "engine/ops/nn/bytes.h"

Quantization bytes_quantization(float scale, const Tensor *zero)
{
    const uint8_t point = *(const uint8_t *)zero->data;
    return (Quantization){zero->dtype, scale,
                          zero->dtype == DTYPE_I8 ? (float)(int8_t)point : (float)point};
}

Quantization bytes_of_output(const Node *node)
{
    const Attribute *zero = node_attribute(node, FUSED_OUT_ZERO);
    return zero ? bytes_quantization(node_float(node, FUSED_OUT_SCALE, 1), &zero->value)
                : (Quantization){0};
}

bool bytes_pack(const MatrixStack *stack, size_t index, const Node *node, const Tensor *weights,
                const Packer *packer, Packed *out, Error *err)
{
    const size_t width = packer->kernels->panel_width;
    *out = packed_describe(DTYPE_I8, stack->depth, stack->columns, width);
    out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
    out->scales = arena_alloc(packer->arena, stack->columns, sizeof *out->scales, err);
    out->sums = arena_alloc(packer->arena, stack->columns, sizeof *out->sums, err);
    if (!out->data || !out->scales || !out->sums)
        return false;

    const Tensor *steps = &node_attribute(node, FUSED_STEPS)->value;
    const int8_t *matrix = (const int8_t *)weights->data + index * stack->depth * stack->columns;
    const size_t stride = stack->transposed ? 1 : stack->columns;
    for (size_t c = 0; c < round_up(stack->columns, width); c++) {
        int8_t *packed = (int8_t *)packed_panel(out, c / width) + c % width * WORD_BYTES;
        const size_t start = stack->transposed ? c * stack->depth : c;
        int32_t sum = 0;
        for (size_t k = 0; k < stack->depth; k++) {
            const int8_t value = c < stack->columns ? matrix[start + k * stride] : 0;
            packed[k / WORD_BYTES * width * WORD_BYTES + k % WORD_BYTES] = value;
            sum += value;
        }
        if (c < stack->columns) {
            out->sums[c] = sum;
            out->scales[c] =
                floats_of(steps)[(index * stack->columns + c) % shape_count(&steps->shape)];
        }
    }
    return true;
}

bool bytes_configure(Quantization *how, const OpPlan *plan, const Packed *weights, Error *err)
{
    if (!require_floats(plan, has_bytes(weights) ? 1 : 0, INPUT_ZERO, err))
        return false;
    *how = (Quantization){.dtype = plan->kernels->byte_type, .scale = 1};
    return op_scalar(plan, INPUT_SCALE, "the scale", DTYPE_F32, &how->scale, err) &&
           op_scalar(plan, INPUT_ZERO, "the zero point", DTYPE_F32, &how->zero, err);
}

static bool kernel_bytes_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (x->dtype != DTYPE_U8 && x->dtype != DTYPE_I8)
        return error_set(err, ERR_UNSUPPORTED, "a quantised input cannot be %s",
                         dtype_name(x->dtype));
    tensor_describe(plan->out[0], plan->kernels->byte_type, &x->shape);
    plan->is_view = x->dtype == plan->kernels->byte_type;
    plan->in_place = !plan->is_view;
    if (!plan->is_view)
        plan->phases[0] = elements_phase(x, COST_VECTOR);
    return true;
}

static bool kernel_bytes_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const uint8_t *x = plan->in[0]->data;
    uint8_t *out = plan->out[0]->data;
    const Interval interval = elements_interval(plan->in[0], work);
    SIMD_FOR (size_t i = interval.begin; i < interval.end; i++)
        out[i] = x[i] ^ 0x80;
    return true;
}

const OpDef op_kernel_bytes = {"KernelBytes",          1, 1, 1, .configure = kernel_bytes_configure,
                               .run = kernel_bytes_run};
