/* TopK, as the k least keys. A stretch of keys is laid out in columns, whose least keys vector code
 * finds. Only the few columns that hold a candidate are then read one key at a time. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/keys.h"
#include "engine/ops/general/numbers.h"

enum {
    LEAST_COLUMNS = 32,
    STRETCH_ROWS = 128,
};

typedef struct {
    Around around;
    uint64_t flip;
    size_t k;
    size_t columns; /* k or more */
    size_t stretch;
} TopK;

/* A thread's scratch memory. */
typedef struct {
    uint64_t *keys;  /* of a stretch */
    uint64_t *least; /* of each column */
    Keyed *best;     /* the best so far, in order, and then a stretch's candidates */
    Keyed *spare;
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
    if (shape_count(&shape) > 0) {
        top->flip = node_int(plan->node, "largest", 1) ? KEYS_REVERSED : 0;
        top->k = (size_t)k;
        top->columns = size_min(round_up(2 * top->k, LEAST_COLUMNS), around->length);
        top->stretch = size_min(top->columns * STRETCH_ROWS, around->length);
        plan->phases[0] = (OpPhase){around->outer * around->inner, 2 * around->length + 64 * k};
        plan->thread_bytes = (top->stretch + top->columns) * sizeof(uint64_t) +
                             2 * (top->stretch + top->k) * sizeof(Keyed);
    }
    return op_describe(op_output(plan, 0), x->dtype, &shape, err) &&
           op_describe(op_output(plan, 1), DTYPE_I64, &shape, err);
}

/* Reads the keys of `n` elements from `start`, and finds the least in each column. */
static void read_stretch(const OpPlan *plan, const Lists *lists, size_t start, size_t n)
{
    const TopK *top = OP_STATE(const TopK, plan);
    const size_t step = top->around.inner;
    for (size_t i = 0; i < n; i += BLOCK)
        keys_read(plan->kernels, lists->keys + i, top->flip, plan->in[0], start + i * step, step,
                  size_min(BLOCK, n - i));
    memset(lists->least, UINT8_MAX, top->columns * sizeof *lists->least);
    for (size_t i = 0; i < n; i += top->columns)
        plan->kernels->fold_numbers(lists->least, 1, lists->keys + i, size_min(top->columns, n - i),
                                    DTYPE_U64, FOLD_MIN);
}

/* A key that k or more of the first stretch do not exceed. */
static uint64_t first_bound(const TopK *top, const Lists *lists)
{
    if (top->columns == top->stretch)
        return UINT64_MAX;
    for (size_t i = 0; i < top->columns; i++)
        lists->best[i].key = lists->least[i];
    keys_sort(lists->best, lists->spare, top->columns);
    return lists->best[top->k - 1].key;
}

/* Lists, in order, the keys up to `bound` of the stretch from `first`. Gives their count. */
static size_t list_candidates(Keyed *out, const TopK *top, const Lists *lists, size_t first,
                              size_t n, uint64_t bound)
{
    const uint64_t *keys = lists->keys;
    const size_t columns = top->columns;
    uint64_t *open = lists->least; /* overwritten with the columns that hold one */
    size_t open_count = 0;
    for (size_t column = 0; column < columns; column++) {
        const bool is_open = lists->least[column] <= bound;
        open[open_count] = column;
        open_count += is_open;
    }
    size_t count = 0;
    for (size_t row = 0; row < n; row += columns) {
        for (size_t i = 0; i < open_count && row + open[i] < n; i++) {
            const size_t at = row + open[i];
            out[count] = (Keyed){keys[at], first + at};
            count += keys[at] <= bound;
        }
    }
    return count;
}

/* The sort keeps the order of equal keys, so the lower index wins a tie. */
static void select_best(const OpPlan *plan, const Lists *lists, size_t start)
{
    const TopK *top = OP_STATE(const TopK, plan);
    for (size_t first = 0; first < top->around.length; first += top->stretch) {
        const size_t n = size_min(top->stretch, top->around.length - first);
        read_stretch(plan, lists, start + first * top->around.inner, n);
        const size_t kept = first > 0 ? top->k : 0;
        const uint64_t bound = kept ? lists->best[kept - 1].key : first_bound(top, lists);
        const size_t added = list_candidates(lists->best + kept, top, lists, first, n, bound);
        keys_sort(lists->best, lists->spare, kept + added);
    }
}

static bool top_k_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const TopK *top = OP_STATE(const TopK, plan);
    const size_t inner = top->around.inner;
    const Tensor *values = op_output(plan, 0);
    const Tensor *indices = op_output(plan, 1);
    Lists lists = {.keys = work->scratch};
    lists.least = lists.keys + top->stretch;
    lists.best = (Keyed *)(lists.least + top->columns);
    lists.spare = lists.best + top->stretch + top->k;
    for (size_t line = work->begin; line < work->end; line++) {
        const size_t start = line / inner * top->around.length * inner + line % inner;
        const size_t out_start = line / inner * top->k * inner + line % inner;
        select_best(plan, &lists, start);
        for (size_t rank = 0; rank < top->k; rank++) {
            const size_t index = lists.best[rank].index;
            const size_t at = out_start + rank * inner;
            if (values)
                memcpy(tensor_at(values, at), tensor_at(plan->in[0], start + index * inner),
                       dtype_size(values->dtype));
            if (indices)
                ((int64_t *)indices->data)[at] = (int64_t)index;
        }
    }
    return true;
}

const OpDef top_k_ops[] = {
    {"TopK", 1, 2, 2, .configure = top_k_configure, .run = top_k_run},
    {0},
};
