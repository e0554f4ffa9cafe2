/* NonMaxSuppression. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/general/sort_keys.h"

enum {
    PHASE_CHOOSE, /* for each class of each image, into its own part of the output */
    PHASE_CLOSE_GAPS,
    COLUMNS = 3, /* of the output: the image, the class and the box */
};

typedef struct {
    int64_t most; /* boxes for each class */
    float overlap;
    float least_score;
} Limits;

typedef struct {
    float low[2];
    float high[2];
} Box;

static bool suppression_configure(OpPlan *plan, Error *err)
{
    const Tensor *scores = plan->in[1];
    Limits *limits = OP_STATE(Limits, plan);
    *limits = (Limits){.least_score = -INFINITY};
    if (!op_require_floats(plan, 0, 2, err) || !op_require_rank(scores, "scores", 3, 3, err) ||
        !op_require_shape(plan->in[0], "boxes", (Shape){3, {dim(scores, 0), dim(scores, 2), 4}},
                          err) ||
        !op_scalar(plan, 2, "max_output_boxes_per_class", DTYPE_I64, &limits->most, err) ||
        !op_scalar(plan, 3, "iou_threshold", DTYPE_F32, &limits->overlap, err) ||
        !op_scalar(plan, 4, "score_threshold", DTYPE_F32, &limits->least_score, err))
        return false;
    const size_t boxes = dim(scores, 2);
    const size_t lines = shape_span(&scores->shape, 0, 2);
    const size_t most = limits->most < 0 ? 0 : size_min((size_t)limits->most, boxes);
    const Shape bound = shape_matrix(lines * most, COLUMNS);
    limits->most = (int64_t)most;
    if (lines * most > 0) {
        plan->phases[PHASE_CHOOSE] = (OpPhase){lines, 8 * boxes};
        plan->phases[PHASE_CLOSE_GAPS].items = 1;
        plan->thread_bytes = 2 * boxes * sizeof(SortKey) + most * sizeof(Box);
        plan->shared_bytes = lines * sizeof(size_t);
    }
    return op_describe(plan->out[0], DTYPE_I64, &bound, err);
}

/* Unlike fminf and fmaxf, these two are not calls. */
static float lesser(float a, float b)
{
    return a < b ? a : b;
}

static float greater(float a, float b)
{
    return a > b ? a : b;
}

static Box read_box(const float *numbers, bool is_centred)
{
    Box box;
    for (size_t i = 0; i < 2; i++) {
        const float a = numbers[i];
        const float b = numbers[2 + i];
        box.low[i] = is_centred ? a - b / 2 : lesser(a, b);
        box.high[i] = is_centred ? a + b / 2 : greater(a, b);
    }
    return box;
}

static float area(const Box *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlap_past(const Box *a, const Box *b, float limit)
{
    float shared = 1;
    for (size_t i = 0; i < 2; i++)
        shared *= greater(lesser(a->high[i], b->high[i]) - greater(a->low[i], b->low[i]), 0);
    return shared > 0 && shared / (area(a) + area(b) - shared) > limit;
}

/* Lists the boxes that score enough, best first, and gives their count. */
static size_t rank_boxes(const OpPlan *plan, size_t line, SortKey *ranked)
{
    const float least = OP_STATE(const Limits, plan)->least_score;
    const size_t n = dim(plan->in[1], 2);
    const float *scores = floats_of(plan->in[1]) + line * n;
    size_t count = 0;
    for (size_t first = 0; first < n; first += BLOCK) {
        uint64_t keys[BLOCK];
        const size_t end = size_min(first + BLOCK, n);
        plan->kernels->order_keys(keys, scores + first, end - first, DTYPE_F32, SORT_DESCENDING);
        for (size_t i = first; i<end; count += scores[i++]> least)
            ranked[count] = (SortKey){keys[i - first], i};
    }
    radix_sort(ranked, ranked + n, count);
    return count;
}

/* Gives how many boxes it wrote. */
static size_t choose(const OpPlan *plan, size_t line, SortKey *ranked)
{
    const Limits limits = *OP_STATE(const Limits, plan);
    const bool is_centred = node_int(plan->node, "center_point_box", 0) != 0;
    const size_t classes = dim(plan->in[1], 1);
    const size_t n = dim(plan->in[1], 2);
    const float *numbers = floats_of(plan->in[0]) + line / classes * n * 4;
    int64_t *out = (int64_t *)plan->out[0]->data + line * (size_t)limits.most * COLUMNS;
    Box *chosen = (Box *)(ranked + 2 * n);
    const size_t count = rank_boxes(plan, line, ranked);
    size_t kept = 0;
    for (size_t i = 0; i < count && kept < (size_t)limits.most; i++) {
        const Box box = read_box(numbers + 4 * ranked[i].index, is_centred);
        size_t rival = 0;
        while (rival < kept && !overlap_past(&chosen[rival], &box, limits.overlap))
            rival++;
        if (rival < kept)
            continue;
        chosen[kept++] = box;
        *out++ = (int64_t)(line / classes);
        *out++ = (int64_t)(line % classes);
        *out++ = (int64_t)ranked[i].index;
    }
    return kept;
}

static void suppression_run(const OpPlan *plan, const OpWork *work)
{
    size_t *counts = plan->shared;
    if (work->phase == PHASE_CHOOSE) {
        for (size_t line = work->begin; line < work->end; line++)
            counts[line] = choose(plan, line, work->scratch);
        return;
    }
    const size_t most = (size_t)OP_STATE(const Limits, plan)->most;
    int64_t *out = plan->out[0]->data;
    size_t total = 0;
    for (size_t line = 0; line < plan->phases[PHASE_CHOOSE].items; total += counts[line++])
        memmove(out + total * COLUMNS, out + line * most * COLUMNS,
                counts[line] * COLUMNS * sizeof *out);
    plan->out[0]->shape.dims[0] = (int64_t)total;
}

const OpDef nms_ops[] = {
    {"NonMaxSuppression", 2, 5, 1, .configure = suppression_configure, .run = suppression_run,
     .needs_f32 = true},
    {0},
};
