/* Pooling, with channels last. GlobalAveragePool and GlobalMaxPool are reductions. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/ops/conv/window.h"

typedef enum {
    POOL_MAX,
    POOL_AVERAGE,
    POOL_LP,
} PoolKind;

typedef struct {
    PoolKind kind;
    bool is_global;
} Pooling;

static bool pool_check(const Node *node, Error *err)
{
    const Pooling *pooling = node->op->variant;
    if (pooling->kind == POOL_LP && node_int(node, "p", 2) < 1)
        return error_set(err, ERR_BAD_MODEL, "p must be at least 1");
    Window window;
    return pooling->is_global || window_read(&window, node, NULL, 0, err);
}

/* One window over each image, taken as a line of pixels. */
static bool fit_globally(Window *window, const Tensor *x, Shape *shape, Error *err)
{
    if (!op_require_rank(x, "the input", 2, MAX_RANK, err))
        return false;
    const int64_t pixels = (int64_t)shape_span(&x->shape, 1, x->shape.rank - 1);
    const WindowAxis unit = {1, 1, 1, .input = 1, .output = 1};
    *window = (Window){.rank = 1, .axes = {unit, unit, unit}, .channels = dim(x, -1)};
    window->axes[2].kernel = window->axes[2].input = pixels;
    *shape = x->shape;
    for (int axis = 1; axis < shape->rank - 1; axis++)
        shape->dims[axis] = 1;
    return true;
}

static bool pool_configure(OpPlan *plan, Error *err)
{
    const Pooling *pooling = plan->node->op->variant;
    Window *window = OP_STATE(Window, plan);
    const Tensor *x = plan->in[0];
    if (!(is_8_bit(x->dtype) && pooling->kind == POOL_MAX) && !op_require_floats(plan, 0, 1, err))
        return false;

    Shape shape;
    if (pooling->is_global) {
        if (!fit_globally(window, x, &shape, err))
            return false;
    } else {
        if (!window_read(window, plan->node, NULL, 0, err) || !window_fit(window, x, err))
            return false;
        shape = window_output_shape(window, dim(x, 0), window->channels);
    }
    if (!op_describe(plan->out[0], x->dtype, &shape, err) ||
        !op_describe(op_output(plan, 1), DTYPE_I64, &shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;
    plan->thread_bytes = window_tap_bytes(window);
    plan->phases[0] = (OpPhase){.items = shape_count(&shape) / window->channels,
                                .cost = plan->thread_bytes / sizeof(Tap) * window->channels / 8};
    return true;
}

static float element(const Tensor *x, size_t index)
{
    if (x->dtype == DTYPE_F32)
        return floats_of(x)[index];
    return x->dtype == DTYPE_U8 ? (float)((uint8_t *)x->data)[index]
                                : (float)((int8_t *)x->data)[index];
}

/* Where ONNX's layout has the element that ours has at `index`. */
static int64_t onnx_index(const Window *window, size_t index, bool column_major)
{
    const WindowAxis *axes = window->axes;
    const int64_t area = axes[0].input * axes[1].input * axes[2].input;
    const int64_t channels = (int64_t)window->channels;
    const int64_t image = (int64_t)index / channels / area;
    int64_t pixel = (int64_t)index / channels % area;
    if (column_major) {
        const int64_t x = pixel % axes[2].input;
        const int64_t y = pixel / axes[2].input % axes[1].input;
        pixel = (x * axes[1].input + y) * axes[0].input + pixel / axes[2].input / axes[1].input;
    }
    return (image * channels + (int64_t)index % channels) * area + pixel;
}

/* The largest values of any type, and where they are. */
static void locate_largest(const OpPlan *plan, const WindowRun *run, size_t first)
{
    const Tensor *x = plan->in[0];
    const Tensor *indices = op_output(plan, 1);
    const bool column_major = node_int(plan->node, "storage_order", 0) != 0;
    for (size_t i = 0; i < run->windows * run->channels; i++) {
        const size_t start = i / run->channels * run->step + i % run->channels;
        size_t best = SIZE_MAX;
        float most = x->dtype == DTYPE_F32 ? -INFINITY : x->dtype == DTYPE_I8 ? INT8_MIN : 0;
        for (size_t t = 0; t < run->tap_count; t++) {
            const float value = element(x, start + run->taps[t].offset);
            if (t == 0 || value > most || isnan(value)) {
                most = value;
                best = start + run->taps[t].offset;
            }
        }
        const size_t at = first * run->channels + i;
        if (x->dtype == DTYPE_F32)
            ((float *)plan->out[0]->data)[at] = most;
        else
            ((uint8_t *)plan->out[0]->data)[at] = (uint8_t)(int)most;
        if (indices)
            ((int64_t *)indices->data)[at] =
                best == SIZE_MAX ? -1
                                 : onnx_index(OP_STATE(const Window, plan), best, column_major);
    }
}

/* How many of a window's taps fall on the input or its padding, which ceil_mode can overshoot. */
static size_t padded_taps(const Window *window, size_t index)
{
    size_t taps = 1;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        const int64_t start = (int64_t)(index % (size_t)axis->output) * axis->stride;
        const int64_t room = axis->pad_begin + axis->input + axis->pad_end - start;
        taps *= size_min((size_t)axis->kernel, divide_up((size_t)room, (size_t)axis->dilation));
        index /= (size_t)axis->output;
    }
    return taps;
}

static void take_norms(float *out, const WindowRun *run, double p)
{
    for (size_t i = 0; i < run->windows * run->channels; i++) {
        const float *start = run->image + i / run->channels * run->step + i % run->channels;
        double sum = 0;
        for (size_t t = 0; t < run->tap_count; t++) {
            const double size = fabsf(start[run->taps[t].offset]);
            sum += p == 2 ? size * size : pow(size, p);
        }
        out[i] = (float)pow(sum, 1 / p);
    }
}

static void pool_run(const OpPlan *plan, const OpWork *work)
{
    const PoolKind kind = ((const Pooling *)plan->node->op->variant)->kind;
    const Window *window = OP_STATE(const Window, plan);
    const bool counts_padding = node_int(plan->node, "count_include_pad", 0) != 0;
    WindowRun run;
    for (size_t first = work->begin; first < work->end; first += run.windows) {
        run = window_run(window, first, work->end, work->scratch);
        if (plan->in[0]->dtype != DTYPE_F32 || op_output(plan, 1)) {
            locate_largest(plan, &run, first);
            continue;
        }
        run.image = plan->in[0]->data;
        float *out = (float *)plan->out[0]->data + first * run.channels;
        if (kind == POOL_MAX) {
            plan->kernels->window_max(out, &run);
        } else if (kind == POOL_LP) {
            take_norms(out, &run, (double)node_int(plan->node, "p", 2));
        } else {
            const size_t count = counts_padding ? padded_taps(window, first) : run.tap_count;
            plan->kernels->window_sum(out, &run);
            plan->kernels->affine_uniform(out, out, run.windows * run.channels, 1 / (float)count,
                                          0);
        }
    }
}

static bool unpool_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    Window window;
    if (!op_require_floats(plan, 0, 1, err) ||
        !op_require_dtype(plan->in[1], "the indices", DTYPE_I64, err) ||
        !op_require_shape(plan->in[1], "the indices", x->shape, err) ||
        !window_read(&window, plan->node, NULL, 0, err) ||
        !op_require_rank(x, "the input", window.rank + 2, window.rank + 2, err))
        return false;

    Shape shape = x->shape;
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = window_axis(&window, i);
        if (shape.dims[2 + i] > INT32_MAX)
            return error_set(err, ERR_INVALID, "axis %d of the input is too long", 2 + i);
        shape.dims[2 + i] =
            (shape.dims[2 + i] - 1) * axis->stride + axis->kernel - axis->pad_begin - axis->pad_end;
    }
    /* The indices count in the shape that is asked for, as in PyTorch and ONNX Runtime. */
    if (op_input(plan, 2) && !op_shape(plan, 2, "output_shape", &shape, err))
        return false;
    plan->phases[0] = (OpPhase){.items = 1};
    return op_describe(plan->out[0], DTYPE_F32, &shape, err);
}

static void unpool_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const int64_t *indices = plan->in[1]->data;
    const size_t size = shape_count(&plan->out[0]->shape);
    float *out = memset(plan->out[0]->data, 0, size * sizeof *out);
    for (size_t i = 0, count = shape_count(&plan->in[0]->shape); i < count; i++) {
        if ((uint64_t)indices[i] >= size) {
            error_format(work->err, ERR_INVALID,
                         "index %" PRId64 " is out of range for %zu elements", indices[i], size);
            return;
        }
        out[indices[i]] = floats_of(plan->in[0])[i];
    }
}

#define POOL(title, outputs, ...)                                                                  \
    {                                                                                              \
        title, 1, 1, outputs, .variant = &(const Pooling){__VA_ARGS__}, .needs_f32 = true,         \
                              .channels_last = 1, .check = pool_check,                             \
                              .configure = pool_configure, .run = pool_run                         \
    }

const OpDef pooling_ops[] = {
    POOL("MaxPool", 2, POOL_MAX, false),
    POOL("AveragePool", 1, POOL_AVERAGE, false),
    POOL("LpPool", 1, POOL_LP, false),
    POOL("GlobalLpPool", 1, POOL_LP, true),
    {"MaxUnpool", 2, 3, 1, .needs_f32 = true, .configure = unpool_configure, .run = unpool_run},
    {0},
};
