#include "engine/ops/nn/contraction.h"

static bool count_terms(const Contraction *contraction, size_t *terms)
{
    *terms = 1;
    for (int label = contraction->kept; label < contraction->labels; label++) {
        if (__builtin_mul_overflow(*terms, contraction->sizes[label], terms))
            return false;
    }
    return *terms <= UINT32_MAX;
}

bool contraction_configure(const Contraction *contraction, OpPlan *plan, const Shape *shape,
                           Error *err)
{
    const DType dtype = plan->in[0]->dtype;
    if (dtype == DTYPE_BYTES || dtype_size(dtype) < sizeof(float))
        return error_set(err, ERR_UNSUPPORTED, "%s cannot be multiplied", dtype_name(dtype));
    for (size_t i = 1; i < plan->node->input_count; i++) {
        if (!op_require_dtype(plan->in[i], "each input", dtype, err))
            return false;
    }
    size_t terms;
    if (!count_terms(contraction, &terms))
        return error_set(err, ERR_INVALID, "each sum would have too many terms");
    if (!op_describe(plan->out[0], dtype, shape, err))
        return false;
    plan->phases[0] = (OpPhase){.items = shape_count(shape), .cost = 8 * terms};
    return true;
}

/* Integers wrap, whatever their sign, so both fields need only unsigned or double arithmetic. */
typedef struct {
    double real;
    uint64_t integer;
} Number;

static void multiply_by(Number *product, const Tensor *tensor, size_t index)
{
    if (tensor->dtype == DTYPE_F32)
        product->real *= ((const float *)tensor->data)[index];
    else if (tensor->dtype == DTYPE_F64)
        product->real *= ((const double *)tensor->data)[index];
    else if (dtype_size(tensor->dtype) == sizeof(uint32_t))
        product->integer *= ((const uint32_t *)tensor->data)[index];
    else
        product->integer *= ((const uint64_t *)tensor->data)[index];
}

static void store(const Tensor *tensor, size_t index, Number number)
{
    if (tensor->dtype == DTYPE_F32)
        ((float *)tensor->data)[index] = (float)number.real;
    else if (tensor->dtype == DTYPE_F64)
        ((double *)tensor->data)[index] = number.real;
    else if (dtype_size(tensor->dtype) == sizeof(uint32_t))
        ((uint32_t *)tensor->data)[index] = (uint32_t)number.integer;
    else
        ((uint64_t *)tensor->data)[index] = number.integer;
}

/* Adds the terms that labels from `label` on give, where earlier ones lead to `offsets`. */
static void add_terms(const Contraction *contraction, const OpPlan *plan, int label,
                      const size_t *offsets, Number *sum)
{
    const size_t operands = plan->node->input_count;
    if (label == contraction->labels) {
        Number product = {1, 1};
        for (size_t i = 0; i < operands; i++)
            multiply_by(&product, plan->in[i], offsets[i]);
        sum->real += product.real;
        sum->integer += product.integer;
        return;
    }
    for (size_t step = 0; step < contraction->sizes[label]; step++) {
        size_t moved[MAX_OPERANDS];
        for (size_t i = 0; i < MAX_OPERANDS; i++)
            moved[i] = offsets[i] + step * contraction->strides[i][label];
        add_terms(contraction, plan, label + 1, moved, sum);
    }
}

void contraction_run(const Contraction *contraction, const OpPlan *plan, const OpWork *work)
{
    for (size_t item = work->begin; item < work->end; item++) {
        size_t offsets[MAX_OPERANDS] = {0};
        size_t rest = item;
        for (int label = contraction->kept - 1; label >= 0; label--) {
            for (size_t i = 0; i < MAX_OPERANDS; i++)
                offsets[i] += rest % contraction->sizes[label] * contraction->strides[i][label];
            rest /= contraction->sizes[label];
        }
        Number sum = {0};
        if (plan->phases[0].cost > 0)
            add_terms(contraction, plan, contraction->kept, offsets, &sum);
        store(plan->out[0], item, sum);
    }
}
