/* TopK, as the k least keys. Vector code finds a bound on them and lists the few keys within it,
 * which are then sorted. A long line goes a stretch at a time, so that memory follows k. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/general/sort_keys.h"

enum {
    LEAST_STRETCH = 2048,
    STRETCH_FOR_EACH = 128, /* of the k, to outweigh sorting them again */
};

typedef struct {
    Around around;
    uint64_t flip;
    size_t k;
    size_t stretch;
    size_t listed; /* the most keys that are sorted at once */
} TopK;

/* A thread's scratch memory. */
typedef struct {
    uint64_t *keys;  /* of a stretch */
    uint64_t *least; /* of groups of them */
    SortKey *best;   /* the best so far, in order, and then a stretch's candidates */
    SortKey *spare;
} Lists;

static bool top_k_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    TopK *top = OP_STATE(TopK, plan);
    const Around *around = &top->around;
    int64_t k = node_int(plan->node, "k", -1);
    if (!op_require_numbers(x, "the input", err) ||
        !op_around(&x->shape, node_int(plan->node, "axis", -1), &top->around, err) ||
        !op_scalar(plan, 1, "k", DTYPE_I64, &k, err))
        return false;
    if (k < 0 || (size_t)k > around->length)
        return error_set(err, ERR_INVALID, "k is %" PRId64 ", but axis %d has %zu", k, around->axis,
                         around->length);
    Shape shape = x->shape;
    shape.dims[around->axis] = k;
    plan->crossed_axes = axis_bit(around->axis);
    if (shape_count(&shape) > 0) {
        top->flip = node_int(plan->node, "largest", 1) ? SORT_DESCENDING : 0;
        top->k = (size_t)k;
        top->stretch = size_min(size_max(STRETCH_FOR_EACH * top->k, LEAST_STRETCH), around->length);
        top->listed = size_min(top->stretch + top->k, around->length);
        plan->phases[0] = (OpPhase){around->outer * around->inner, 2 * around->length + 64 * k};
        plan->thread_bytes = (top->stretch + top->stretch / 2) * sizeof(uint64_t) +
                             2 * top->listed * sizeof(SortKey);
    }
    return op_describe(op_output(plan, 0), x->dtype, &shape, err) &&
           op_describe(op_output(plan, 1), DTYPE_I64, &shape, err);
}

/* A key that k or more of the first stretch do not exceed: the kth of the least of a few groups. */
static uint64_t first_bound(const Kernels *kernels, const TopK *top, const Lists *lists)
{
    const uint64_t *keys = lists->keys;
    size_t n = top->stretch;
    for (; n >= 3 * top->k; keys = lists->least) {
        n /= 2;
        kernels->combine_numbers(&(BinaryArrays){lists->least, keys, keys + n, n}, DTYPE_U64,
                                 BINARY_MIN);
    }
    if (n == top->stretch)
        return UINT64_MAX;
    for (size_t i = 0; i < n; i++)
        lists->best[i] = (SortKey){keys[i], i};
    radix_sort(lists->best, lists->spare, n);
    return lists->best[top->k - 1].key;
}

/* The sort keeps the order of equal keys, so the lower index wins a tie. */
static void select_best(const OpPlan *plan, const Lists *lists, size_t start)
{
    const TopK *top = OP_STATE(const TopK, plan);
    const Kernels *kernels = plan->kernels;
    const size_t step = top->around.inner;
    for (size_t first = 0; first < top->around.length; first += top->stretch) {
        const size_t n = size_min(top->stretch, top->around.length - first);
        for (size_t i = 0; i < n; i += BLOCK)
            sort_keys_read(kernels, lists->keys + i, top->flip, plan->in[0],
                           start + (first + i) * step, step, size_min(BLOCK, n - i));
        const size_t kept = first > 0 ? top->k : 0;
        const uint64_t bound = kept ? lists->best[kept - 1].key : first_bound(kernels, top, lists);
        const size_t added = kernels->list_keys(lists->best + kept, lists->keys, n, bound, first);
        radix_sort(lists->best, lists->spare, kept + added);
    }
}

static void copy_best(const TopK *top, const SortKey *best, char *out, const char *line,
                      size_t size)
{
    const size_t step = top->around.inner * size;
    for (size_t rank = 0; rank < top->k; rank++) {
        if (size == sizeof(float)) /* which needs no call */
            memcpy(out + rank * step, line + best[rank].index * step, sizeof(float));
        else
            memcpy(out + rank * step, line + best[rank].index * step, size);
    }
}

static void top_k_run(const OpPlan *plan, const OpWork *work)
{
    const TopK *top = OP_STATE(const TopK, plan);
    const size_t inner = top->around.inner;
    const Tensor *values = op_output(plan, 0);
    const Tensor *indices = op_output(plan, 1);
    Lists lists = {.keys = work->scratch};
    lists.least = lists.keys + top->stretch;
    lists.best = (SortKey *)(lists.least + top->stretch / 2);
    lists.spare = lists.best + top->listed;
    for (size_t line = work->begin; line < work->end; line++) {
        const size_t start = line / inner * top->around.length * inner + line % inner;
        const size_t out_start = line / inner * top->k * inner + line % inner;
        select_best(plan, &lists, start);
        for (size_t rank = 0; indices && rank < top->k; rank++)
            ((int64_t *)indices->data)[out_start + rank * inner] = (int64_t)lists.best[rank].index;
        if (values)
            copy_best(top, lists.best, tensor_at(values, out_start), tensor_at(plan->in[0], start),
                      dtype_size(values->dtype));
    }
}

const OpDef top_k_ops[] = {
    {"TopK", 1, 2, 2, .configure = top_k_configure, .run = top_k_run},
    {0},
};
