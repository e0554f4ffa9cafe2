/* Arithmetic between two quantised tensors, in blocks whose floats never leave the cache. */
#include "engine/ops/general/numbers.h"
#include "engine/ops/quant/int8.h"

static bool quantized_binary_configure(OpPlan *plan, Error *err)
{
    const QuantizedBinary *params = plan->node->params;
    Shape shape = plan->in[0]->shape;
    if (!op_require_dtype(plan->in[0], "a quantised input", params->sides[0].dtype, err) ||
        !op_require_dtype(plan->in[1], "a quantised input", params->sides[1].dtype, err) ||
        !shape_broadcast_with(&shape, &plan->in[1]->shape, err) ||
        !op_describe(plan->out[0], params->out.dtype, &shape, err))
        return false;
    plan->in_place = shape_equal(&shape, &plan->in[0]->shape);
    plan->phases[0] = elements_phase(plan->out[0], COST_VECTOR);
    return true;
}

static void combine_block(const OpPlan *plan, const Patch *patch, size_t row, size_t first)
{
    const QuantizedBinary *params = plan->node->params;
    const Kernels *kernels = plan->kernels;
    const size_t n = size_min(BLOCK, patch->length - first);
    alignas(CACHE_LINE) float reals[2][BLOCK];
    for (size_t side = 0; side < 2; side++) {
        Block spare;
        const void *bytes = numbers_read(kernels, &spare, params->sides[side].dtype, plan->in[side],
                                         patch_offset(patch, side, row, first),
                                         patch->walk->axes[0].strides[side], n);
        kernels->dequantize(reals[side], bytes, n, &params->sides[side]);
    }
    kernels->combine(reals[0], &(BinaryRows){{.data = reals[0]}, {.data = reals[1]}, 1, n},
                     params->operation);
    if (params->activation != ACTIVATION_NONE)
        kernels->activate(reals[0], reals[0], n, params->activation);
    uint8_t *out = (uint8_t *)plan->out[0]->data + patch->position + row * patch->length + first;
    kernels->quantize(out, reals[0], n, &params->out);
}

static void quantized_binary_run(const OpPlan *plan, const OpWork *work)
{
    const Interval interval = elements_interval(plan->out[0], work);
    Walk walk;
    walk_broadcast(&walk, &plan->out[0]->shape, plan->in, 2);
    for (Patch patch = patch_before(&walk, interval.begin, interval.end); patch_next(&patch);) {
        for (size_t row = 0; row < patch.rows; row++) {
            for (size_t first = 0; first < patch.length; first += BLOCK)
                combine_block(plan, &patch, row, first);
        }
    }
}

const OpDef op_quantized_binary = {
    "CombineBytes", 2, 2, 1, .configure = quantized_binary_configure, .run = quantized_binary_run};
