/* Resize and Upsample, as one pass for each axis that changes. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/copy.h"
#include "engine/ops/image/resample.h"

enum {
    MOST_PASSES = MAX_PHASES - 1, /* after the phase that finds their sources */
    MOST_LENGTH = INT32_MAX,
};

typedef struct {
    ResampledAxis axis;
    size_t inner;   /* elements after the axis */
    size_t width;   /* sources for each position: 1, or an even number */
    size_t sources; /* offsets in the shared scratch memory */
    size_t result;
} Pass;

typedef struct {
    Resampling how;
    Pass passes[MOST_PASSES];
    size_t pass_count;
} ResizeState;

typedef enum {
    ASPECT_STRETCH,
    ASPECT_NOT_LARGER,
    ASPECT_NOT_SMALLER,
} Aspect;

typedef struct {
    Resampling how;
    Aspect aspect;
    bool is_old; /* the scales are the second input, or an attribute */
} ResizeParams;

static bool resize_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                           Error *err)
{
    (void)constants;
    static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
    ResizeParams *params = arena_alloc(packer->arena, 1, sizeof *params, err);
    int aspect;
    if (!params || !resampling_read(&params->how, node, err) ||
        !node_choice(node, "keep_aspect_ratio_policy", aspects, &aspect, err))
        return false;
    params->aspect = aspect;
    params->is_old = node->opset < 11 || node->op->max_inputs == 2;
    if (params->is_old) {
        params->how.map = COORDINATES_ASYMMETRIC;
        params->how.rounding = ROUND_BY_SCALE;
    }
    node->params = params;
    return true;
}

/* An empty tensor stands for an omitted one. */
static bool read_list(const Tensor **list, const char *role, DType dtype, size_t count, Error *err)
{
    if (*list && is_empty(*list))
        *list = NULL;
    return !*list || (op_require_dtype(*list, role, dtype, err) &&
                      op_require_shape(*list, role, shape_vector(count), err));
}

static bool apply_sizes(ResampledAxis *all, const Axes *axes, const int64_t *sizes, Aspect aspect,
                        Error *err)
{
    float common = aspect == ASPECT_NOT_LARGER ? INFINITY : 0;
    for (size_t i = 0; i < axes->count; i++) {
        ResampledAxis *axis = &all[axes->list[i]];
        if (sizes[i] < 0 || sizes[i] > MOST_LENGTH || (axis->input == 0 && sizes[i] > 0))
            return error_set(err, ERR_INVALID, "axis %d cannot take that size", axes->list[i]);
        axis->output = (size_t)sizes[i];
        axis->scale = axis->input > 0 ? (float)axis->output / (float)axis->input : 1;
        common =
            aspect == ASPECT_NOT_LARGER ? fminf(common, axis->scale) : fmaxf(common, axis->scale);
    }
    for (size_t i = 0; i < axes->count && aspect != ASPECT_STRETCH; i++) {
        ResampledAxis *axis = &all[axes->list[i]];
        axis->scale = common;
        axis->output = (size_t)fminf(roundf(common * (float)axis->input), 0x1p62F);
    }
    return true;
}

static bool apply_scales(ResampledAxis *all, const Axes *axes, const float *scales, Error *err)
{
    for (size_t i = 0; i < axes->count; i++) {
        ResampledAxis *axis = &all[axes->list[i]];
        axis->scale = scales[i];
        const float length = scales[i] * (float)axis->input;
        if (!(scales[i] > 0 && length < (float)MOST_LENGTH))
            return error_set(err, ERR_INVALID, "axis %d cannot be scaled by %g", axes->list[i],
                             scales[i]);
        axis->output = scales[i] == 1 ? axis->input : (size_t)length;
    }
    return true;
}

static bool read_axes(ResampledAxis *all, const OpPlan *plan, Error *err)
{
    const ResizeParams *params = plan->node->params;
    const Tensor *x = plan->in[0];
    const Tensor *crop = params->how.map == COORDINATES_CROP ? op_input(plan, 1) : NULL;
    const Tensor *scales = params->is_old ? op_list(plan, 1, "scales") : op_input(plan, 2);
    const Tensor *sizes = op_input(plan, 3);
    Axes axes;
    if (!op_axes(plan, MANY, "axes", &axes, err) ||
        !read_list(&crop, "roi", DTYPE_F32, 2 * axes.count, err) ||
        !read_list(&scales, "scales", DTYPE_F32, axes.count, err) ||
        !read_list(&sizes, "sizes", DTYPE_I64, axes.count, err))
        return false;
    if (!scales == !sizes)
        return error_set(err, ERR_INVALID, "just one of scales and sizes must be given");

    for (int i = 0; i < x->shape.rank; i++)
        all[i] = (ResampledAxis){dim(x, i), dim(x, i), 1, 0, 1};
    for (size_t i = 0; i < axes.count && crop; i++) {
        all[axes.list[i]].crop_begin = floats_of(crop)[i];
        all[axes.list[i]].crop_end = floats_of(crop)[axes.count + i];
    }
    return sizes ? apply_sizes(all, &axes, sizes->data, params->aspect, err)
                 : apply_scales(all, &axes, scales->data, err);
}

/* Resizes one axis of `current`, which describes what the pass before leaves. */
static bool add_pass(OpPlan *plan, const ResampledAxis *axis, int index, Tensor *current,
                     Error *err)
{
    ResizeState *state = OP_STATE(ResizeState, plan);
    if (state->pass_count == MOST_PASSES)
        return error_set(err, ERR_UNSUPPORTED, "at most %d axes can be resized", MOST_PASSES);
    if (state->pass_count > 0)
        state->passes[state->pass_count - 1].result = shared_reserve(plan, tensor_bytes(current));

    plan->crossed_axes |= axis_bit(index);
    Pass *pass = &state->passes[state->pass_count++];
    *pass = (Pass){.axis = *axis,
                   .inner = shape_span(&current->shape, index + 1, current->shape.rank),
                   .width = resample_width(&state->how, axis)};
    current->shape.dims[index] = (int64_t)axis->output;
    size_t bytes;
    if (!tensor_measure(current, &bytes, err))
        return false;
    pass->sources = shared_reserve(plan, axis->output * pass->width * sizeof(Source));
    plan->thread_bytes = size_max(plan->thread_bytes, pass->width * sizeof(float *[2]));
    plan->phases[0].items = state->pass_count;
    plan->phases[state->pass_count] =
        (OpPhase){shape_span(&current->shape, 0, index + 1), pass->width * (pass->inner / 4 + 2)};
    return true;
}

static bool resize_configure(OpPlan *plan, Error *err)
{
    ResizeState *state = OP_STATE(ResizeState, plan);
    *state = (ResizeState){.how = ((const ResizeParams *)plan->node->params)->how};
    const Tensor *x = plan->in[0];
    const bool computes = state->how.mode != RESAMPLE_NEAREST || state->how.map == COORDINATES_CROP;
    ResampledAxis axes[MAX_RANK] = {0};
    if ((computes && !op_require_floats(plan, 0, 1, err)) || !read_axes(axes, plan, err))
        return false;
    Shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = (int64_t)axes[i].output;
    if (!op_describe(plan->out[0], x->dtype, &shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;

    Tensor current = *x;
    for (int i = shape.rank - 1; i >= 0; i--) {
        const ResampledAxis *axis = &axes[i];
        if ((axis->scale != 1 || axis->input != axis->output || axis->crop_begin != 0 ||
             axis->crop_end != 1) &&
            !add_pass(plan, axis, i, &current, err))
            return false;
    }
    plan->is_view = state->pass_count == 0;
    return true;
}

/* Writes the weighted sum of some of the rows at `x`. */
static void blend(const Kernels *kernels, const Pass *pass, const Source *sources, float *x,
                  float *out, void *scratch)
{
    float **starts = scratch;
    float *weights = (float *)(starts + pass->width);
    for (size_t i = 0; i < pass->width; i++) {
        starts[i] = x + sources[i].index * pass->inner;
        weights[i] = sources[i].weight;
    }
    memset(out, 0, pass->inner * sizeof *out);
    kernels->mix_rows(out, weights,
                      &(ScatteredRows){starts, 0, pass->width, pass->inner, DTYPE_F32, 0});
}

/* Positions of a line whose elements are single floats, or other words for the nearest. */
static void resize_words(const Pass *pass, const Source *sources, size_t count, const float *x,
                         float *out)
{
    const size_t width = pass->width;
    if (width == 1) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            memcpy(&out[i], &x[sources[i].index], sizeof *out);
        return;
    }
    for (size_t i = 0; i < count; i++, sources += width) {
        float sum = 0;
        for (size_t k = 0; k < width; k += 2)
            sum += sources[k].weight * x[sources[k].index] +
                   sources[k + 1].weight * x[sources[k + 1].index];
        out[i] = sum;
    }
}

static void resize_rows(const OpPlan *plan, const Pass *pass, const Source *sources, size_t count,
                        char *x, char *out, void *scratch)
{
    const size_t row_bytes = pass->inner * dtype_size(plan->in[0]->dtype);
    for (size_t i = 0; i < count; i++, sources += pass->width, out += row_bytes) {
        if (sources->index == OUTSIDE)
            copy_line(out, 1, &(float){node_float(plan->node, "extrapolation_value", 0)}, 0,
                      pass->inner, sizeof(float));
        else if (pass->width > 1)
            blend(plan->kernels, pass, sources, (float *)x, (float *)out, scratch);
        else
            memcpy(out, x + sources->index * row_bytes, row_bytes);
    }
}

static void run_pass(const OpPlan *plan, size_t index, const OpWork *work)
{
    const ResizeState *state = OP_STATE(const ResizeState, plan);
    const Pass *pass = &state->passes[index];
    const size_t row_bytes = pass->inner * dtype_size(plan->in[0]->dtype);
    char *x = index == 0 ? plan->in[0]->data : shared_at(plan, pass[-1].result);
    char *out = index + 1 == state->pass_count ? plan->out[0]->data : shared_at(plan, pass->result);
    const bool has_words =
        pass->inner == 1 && row_bytes == sizeof(float) && state->how.map != COORDINATES_CROP;
    for (size_t item = work->begin, count; item < work->end; item += count) {
        const size_t position = item % pass->axis.output;
        const Source *sources = (Source *)shared_at(plan, pass->sources) + position * pass->width;
        char *line = x + item / pass->axis.output * pass->axis.input * row_bytes;
        count = size_min(pass->axis.output - position, work->end - item);
        if (has_words)
            resize_words(pass, sources, count, (float *)line, (float *)out + item);
        else
            resize_rows(plan, pass, sources, count, line, out + item * row_bytes, work->scratch);
    }
}

static void resize_run(const OpPlan *plan, const OpWork *work)
{
    const ResizeState *state = OP_STATE(const ResizeState, plan);
    if (work->phase > 0) {
        run_pass(plan, work->phase - 1, work);
        return;
    }
    for (const Pass *pass = state->passes + work->begin; pass < state->passes + work->end; pass++) {
        Source *sources = shared_at(plan, pass->sources);
        for (size_t position = 0; position < pass->axis.output; position++)
            resample_sources(&state->how, &pass->axis, position, sources + position * pass->width);
    }
}

const OpDef resize_ops[] = {
    {"Resize", 1, 4, 1, .prepare = resize_prepare, .configure = resize_configure, .run = resize_run,
     .needs_f32 = true},
    {"Upsample", 1, 2, 1, .prepare = resize_prepare, .configure = resize_configure,
     .run = resize_run, .needs_f32 = true},
    {0},
};
