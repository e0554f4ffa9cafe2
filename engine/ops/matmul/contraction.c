#include "engine/ops/matmul/contraction.h"

#include "engine/ops/general/copy.h"
#include "engine/ops/general/numbers.h"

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
    plan->phases[0] = (OpPhase){.items = shape_count(shape), .cost = 1 + terms};
    return true;
}

/* Labels [first, end) in order. The operands are the walk's arrays from 1 on, after a dense one. */
static void walk_labels(const Contraction *contraction, int first, int end, Walk *walk)
{
    walk_init(walk);
    for (int label = end - 1; label >= first; label--)
        walk_add(walk, (WalkAxis){contraction->sizes[label],
                                  {walk->count, contraction->strides[0][label],
                                   contraction->strides[1][label]}});
}

/* Sums the terms of one result, whose operands start at `a` and `b`. A `b` of NULL counts as 1.
 * Integers wrap whatever their sign. */
typedef void Summer(void *out, const void *a, const void *b, const Walk *terms);

#define SUMMER(name, Element, Total)                                                               \
    static void name(void *out, const void *a, const void *b, const Walk *terms)                   \
    {                                                                                              \
        const Element *left = a;                                                                   \
        const Element *right = b ? b : &(const Element){1};                                        \
        const WalkAxis line = terms->axes[0];                                                      \
        Total sum = 0;                                                                             \
        for (Patch patch = patch_before(terms, 0, terms->count); patch_next(&patch);) {            \
            for (size_t row = 0; row < patch.rows; row++) {                                        \
                const Element *x = left + patch_offset(&patch, 1, row, 0);                         \
                const Element *y = right + patch_offset(&patch, 2, row, 0);                        \
                for (size_t i = 0; i < patch.length; i++)                                          \
                    sum += (Total)x[i * line.strides[1]] * y[i * line.strides[2]];                 \
            }                                                                                      \
        }                                                                                          \
        *(Element *)out = (Element)sum;                                                            \
    }

SUMMER(sum_floats, float, double)
SUMMER(sum_reals, double, double)
SUMMER(sum_words, uint32_t, uint32_t)
SUMMER(sum_integers, uint64_t, uint64_t)

void contraction_run(const Contraction *contraction, const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    const Tensor *a = plan->in[0];
    const Tensor *b = op_input(plan, 1);
    const size_t size = dtype_size(out->dtype);
    Walk kept;
    Walk terms;
    walk_labels(contraction, 0, contraction->kept, &kept);
    walk_labels(contraction, contraction->kept, contraction->labels, &terms);
    if (!b && terms.count == 1) {
        copy_walk(plan->kernels, &kept, size, out->data, a->data, work->begin, work->end);
        return;
    }
    Summer *sum = out->dtype == DTYPE_F32    ? sum_floats
                  : out->dtype == DTYPE_F64  ? sum_reals
                  : size == sizeof(uint32_t) ? sum_words
                                             : sum_integers;
    for (Patch patch = patch_before(&kept, work->begin, work->end); patch_next(&patch);) {
        for (size_t row = 0; row < patch.rows; row++) {
            for (size_t i = 0; i < patch.length; i++)
                sum(tensor_at(out, patch_offset(&patch, 0, row, i)),
                    tensor_at(a, patch_offset(&patch, 1, row, i)),
                    b ? tensor_at(b, patch_offset(&patch, 2, row, i)) : NULL, &terms);
        }
    }
}
