/* NonMaxSuppression. */
#include <math.h>
#include <stdlib.h>

#include "engine/ops/nn/common.h"

typedef struct {
    int64_t most; /* boxes for each class */
    float overlap;
    float least_score;
} Limits;

typedef struct {
    float score;
    size_t index;
    float low[2];
    float high[2];
} Box;

static bool suppression_configure(OpPlan *plan, Error *err)
{
    const Tensor *scores = plan->in[1];
    Limits *limits = OP_STATE(Limits, plan);
    *limits = (Limits){.least_score = -INFINITY};
    if (!require_floats(plan, 0, 2, err) || !op_require_rank(scores, "scores", 3, 3, err) ||
        !require_shape(plan->in[0], "boxes", (Shape){3, {dim(scores, 0), dim(scores, 2), 4}},
                       err) ||
        !op_scalar(plan, 2, "max_output_boxes_per_class", DTYPE_I64, &limits->most, err) ||
        !op_scalar(plan, 3, "iou_threshold", DTYPE_F32, &limits->overlap, err) ||
        !op_scalar(plan, 4, "score_threshold", DTYPE_F32, &limits->least_score, err))
        return false;
    const size_t most = limits->most < 0 ? 0 : size_min((size_t)limits->most, dim(scores, 2));
    const Shape bound = shape_matrix(shape_span(&scores->shape, 0, 2) * most, 3);
    plan->phases[0].items = bound.dims[0] > 0;
    plan->thread_bytes = plan->phases[0].items * dim(scores, 2) * sizeof(Box);
    return op_describe(plan->out[0], DTYPE_I64, &bound, err);
}

static Box read_box(const float *numbers, bool is_centred, float score, size_t index)
{
    Box box = {.score = score, .index = index};
    for (size_t i = 0; i < 2; i++) {
        const float a = numbers[i];
        const float b = numbers[2 + i];
        box.low[i] = is_centred ? a - b / 2 : fminf(a, b);
        box.high[i] = is_centred ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static int best_first(const void *left, const void *right)
{
    const Box *a = left;
    const Box *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static float area(const Box *box)
{
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlap_past(const Box *a, const Box *b, float limit)
{
    float shared = 1;
    for (size_t i = 0; i < 2; i++)
        shared *= fmaxf(fminf(a->high[i], b->high[i]) - fmaxf(a->low[i], b->low[i]), 0);
    return shared > 0 && shared / (area(a) + area(b) - shared) > limit;
}

/* Moves the chosen boxes to the front, and gives their count. */
static size_t choose(Box *boxes, size_t count, const Limits *limits)
{
    qsort(boxes, count, sizeof *boxes, best_first);
    size_t kept = 0;
    for (size_t i = 0; i < count && kept < (size_t)limits->most; i++) {
        size_t rival = 0;
        while (rival < kept && !overlap_past(&boxes[rival], &boxes[i], limits->overlap))
            rival++;
        if (rival == kept)
            boxes[kept++] = boxes[i];
    }
    return kept;
}

static bool suppression_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const Limits *limits = OP_STATE(const Limits, plan);
    const bool is_centred = node_int(plan->node, "center_point_box", 0) != 0;
    const size_t classes = dim(plan->in[1], 1);
    const size_t n = dim(plan->in[1], 2);
    Box *boxes = work->scratch;
    int64_t *const first = plan->out[0]->data;
    int64_t *out = first;
    for (size_t line = 0; line < dim(plan->in[1], 0) * classes; line++) {
        const float *scores = floats_of(plan->in[1]) + line * n;
        const float *numbers = floats_of(plan->in[0]) + line / classes * n * 4;
        size_t count = 0;
        for (size_t i = 0; i < n; i++) {
            if (scores[i] > limits->least_score)
                boxes[count++] = read_box(numbers + 4 * i, is_centred, scores[i], i);
        }
        count = choose(boxes, count, limits);
        for (size_t i = 0; i < count; i++) {
            *out++ = (int64_t)(line / classes);
            *out++ = (int64_t)(line % classes);
            *out++ = (int64_t)boxes[i].index;
        }
    }
    plan->out[0]->shape.dims[0] = (out - first) / 3;
    return true;
}

const OpDef suppression_ops[] = {
    {"NonMaxSuppression", 2, 5, 1, .configure = suppression_configure, .run = suppression_run,
     .needs_f32 = true},
    {0},
};
