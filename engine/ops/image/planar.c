/* Conv and MaxPool on an image whose channels stay first. A band of a channel's rows is copied with
 * its padding, and for a stride of 2 with its even and odd columns apart, so that each tap reads a
 * dense row. Filters of several channels multiply from the left, with pixels for columns. */
#include <math.h>

#include "engine/ops/conv/window.h"
#include "engine/ops/fused.h"
#include "engine/ops/general/copy.h"

enum {
    MOST_REACH = 7,
    MOST_TAPS = MOST_REACH * MOST_REACH,
    MOST_DEPTH = 64,     /* of a filter with a window; a deeper one pays for moving the channels */
    BAND_FLOATS = 4096,  /* of a band's results in one channel */
    BAND_PIXELS = 256,   /* likewise, where filters multiply */
    FILTERS_AT_ONCE = 24 /* few enough rows of results for the processor to foresee */
};

typedef enum {
    METHOD_BLEND, /* pooling, or a filter for each channel */
    METHOD_PATCHES,
    METHOD_POINTS,
} Method;

typedef struct {
    Window window;
    Method method;
    size_t band;   /* rows of results in an item, or for points, pixels */
    size_t bands;  /* in an image */
    size_t pitch;  /* of a padded row, which is a line for each step of the stride */
    size_t padded; /* floats of one channel's band */
    size_t offsets[MOST_TAPS];
} Planar;

static const WindowAxis *down(const Planar *job)
{
    return &job->window.axes[WINDOW_AXES - 2];
}

static const WindowAxis *across(const Planar *job)
{
    return &job->window.axes[WINDOW_AXES - 1];
}

static bool read_method(Planar *job, const Node *node, const Tensor *weights, Error *err)
{
    if (!window_read(&job->window, node, weights ? weights->shape.dims + 1 : NULL, 2, err))
        return false;
    bool is_point = true;
    for (const WindowAxis *axis = down(job); axis <= across(job); axis++)
        is_point &= axis->kernel == 1 && axis->stride == 1 && axis->pad_begin + axis->pad_end == 0;
    const bool multiplies = weights && node_int(node, "group", 1) == 1;
    job->method = !multiplies ? METHOD_BLEND : is_point ? METHOD_POINTS : METHOD_PATCHES;
    return true;
}

bool planar_suits(const Node *layer, const Tensor *weights)
{
    Planar job;
    Error unused;
    if ((weights &&
         (weights->dtype != DTYPE_F32 || weights->shape.rank != 4 || is_empty(weights))) ||
        !read_method(&job, layer, weights, &unused) || job.window.rank != 2)
        return false;
    for (const WindowAxis *axis = down(&job); axis <= across(&job); axis++) {
        if (axis->stride > 2 || window_reach(axis) > MOST_REACH ||
            axis->pad_begin + axis->pad_end > 2 * MOST_REACH)
            return false;
    }
    if (!weights || job.method == METHOD_POINTS)
        return true;
    if (job.method == METHOD_PATCHES)
        return shape_span(&weights->shape, 1, 4) <= MOST_DEPTH;
    return dim(weights, -1) == 1 && node_int(layer, "group", 1) == weights->shape.dims[0];
}

/* The input's rows that these many rows of results read. */
static size_t rows_under(const Planar *job, size_t rows)
{
    return (rows - 1) * (size_t)down(job)->stride + (size_t)window_reach(down(job));
}

/* Gives the pixels of results in a band. */
static size_t plan_bands(Planar *job)
{
    const WindowAxis *axis = across(job);
    const size_t height = (size_t)down(job)->output;
    const size_t width = (size_t)axis->output;
    if (job->method == METHOD_POINTS) {
        job->bands = divide_up(height * width, BAND_PIXELS / 2);
        job->band = round_up(divide_up(height * width, job->bands), CACHE_LINE / sizeof(float));
        job->bands = divide_up(height * width, job->band);
        job->padded = 0;
        return job->band;
    }
    const size_t wanted = job->method == METHOD_BLEND ? BAND_FLOATS : BAND_PIXELS;
    job->band = size_min(divide_up(wanted, width), height);
    job->bands = divide_up(height, job->band);
    const size_t stride = (size_t)axis->stride;
    const size_t line =
        divide_up((size_t)(axis->pad_begin + axis->input + axis->pad_end) + MOST_REACH, stride) + 1;
    job->pitch = line * stride;
    job->padded = rows_under(job, job->band) * job->pitch;
    for (size_t tap = 0; tap < job->window.kernel_size; tap++) {
        const size_t y = tap / (size_t)axis->kernel * (size_t)down(job)->dilation;
        const size_t x = tap % (size_t)axis->kernel * (size_t)axis->dilation;
        job->offsets[tap] = y * job->pitch + x % stride * line + x / stride;
    }
    return job->band * width;
}

static bool planar_configure(OpPlan *plan, Error *err)
{
    Planar *job = OP_STATE(Planar, plan);
    const Tensor *x = plan->in[0];
    const Tensor *weights = op_input(plan, INPUT_WEIGHTS);
    if (!op_require_floats(plan, 0, INPUT_BIAS + 1, err) ||
        !read_method(job, plan->node, weights, err) || !window_fit_planes(&job->window, x, err))
        return false;
    const size_t channels = job->window.channels;
    const size_t filters = weights ? dim(weights, 0) : channels;
    const size_t wanted = job->method == METHOD_BLEND ? filters : dim(weights, -1);
    const Shape shape = {4, {dim(x, 0), filters, down(job)->output, across(job)->output}};
    if (!op_require_channels(&(Tensor){.shape = shape_vector(channels)}, wanted, err) ||
        !op_require_shape(op_input(plan, INPUT_BIAS), "the bias", shape_vector(filters), err) ||
        !op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;

    const size_t pixels = plan_bands(job);
    const size_t taps = job->window.kernel_size;
    if (job->method == METHOD_BLEND) {
        plan->thread_bytes = job->padded * sizeof(float);
        plan->phases[0] = (OpPhase){dim(x, 0) * channels * job->bands, pixels * (taps + 4) / 4};
    } else {
        const size_t matrix = round_up(pixels, plan->kernels->panel_width) * taps * channels;
        plan->thread_bytes = (channels * job->padded + 2 * matrix) * sizeof(float) + CACHE_LINE;
        plan->phases[0] = (OpPhase){dim(x, 0) * job->bands, matrix * filters / 8};
    }
    plan->load.multiply_adds = weights ? shape_count(&shape) * taps * dim(weights, -1) : 0;
    return true;
}

static void fill_padding(const OpPlan *plan, float *out, size_t count)
{
    copy_line(out, 1, &(float){op_input(plan, INPUT_WEIGHTS) ? 0 : -INFINITY}, 0, count,
              sizeof *out);
}

/* Copies what `rows` rows of results from `first` on read. The padding at the sides is there. */
static void copy_band(const OpPlan *plan, size_t plane, size_t first, size_t rows, float *out)
{
    const Planar *job = OP_STATE(const Planar, plan);
    const size_t height = dim(plan->in[0], 2);
    const size_t width = dim(plan->in[0], 3);
    const size_t top = first * (size_t)down(job)->stride;
    const size_t above = (size_t)down(job)->pad_begin;
    const size_t count = rows_under(job, rows);
    const size_t begin = size_min(size_max(top, above) - top, count);
    const size_t end = size_max(size_min(size_max(above + height, top) - top, count), begin);
    fill_padding(plan, out, begin * job->pitch);
    fill_padding(plan, out + end * job->pitch, (count - end) * job->pitch);
    if (begin == end)
        return;

    PlaneCopy copy = {floats_of(plan->in[0]) + (plane * height + top + begin - above) * width,
                      end - begin, width, .pitch = job->pitch};
    const size_t stride = (size_t)across(job)->stride;
    for (size_t i = 0, x = (size_t)across(job)->pad_begin; i < stride; i++, x++)
        copy.targets[i] = out + begin * job->pitch + x % stride * job->pitch / stride + x / stride;
    plan->kernels->plane_copy(&copy);
}

static PlaneBlend describe_band(const Planar *job, size_t first, const float *padded)
{
    return (PlaneBlend){.image = padded,
                        .step = (size_t)down(job)->stride * job->pitch,
                        .offsets = job->offsets,
                        .taps = job->window.kernel_size,
                        .rows = size_min(job->band, (size_t)down(job)->output - first),
                        .width = (size_t)across(job)->output};
}

static void blend_band(const OpPlan *plan, size_t plane, size_t first, float *padded)
{
    const Planar *job = OP_STATE(const Planar, plan);
    const float *weights = floats_of(op_input(plan, INPUT_WEIGHTS));
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t channel = plane % job->window.channels;
    PlaneBlend blend = describe_band(job, first, padded);
    blend.weights = weights ? weights + channel * blend.taps : NULL;
    blend.bias = bias ? bias[channel] : 0;
    float *out = (float *)plan->out[0]->data + (plane * dim(plan->out[0], 2) + first) * blend.width;
    copy_band(plan, plane, first, blend.rows, padded);
    plan->kernels->plane_blend(out, &blend);
    if (node_activation(plan->node) != ACTIVATION_NONE)
        plan->kernels->activate(out, out, blend.rows * blend.width, node_activation(plan->node));
}

/* Multiplies the filters by some pixels' values, which lie `stride` apart along the depth. */
static void multiply(const OpPlan *plan, size_t image, Interval pixels, const float *values,
                     size_t stride, float *panels)
{
    const Kernels *kernels = plan->kernels;
    const Tensor *weights = plan->in[INPUT_WEIGHTS];
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t filters = dim(weights, 0);
    const size_t n = pixels.end - pixels.begin;
    const Activation activation = node_activation(plan->node);
    Matmul job = {.a_stride = shape_span(&weights->shape, 1, 4),
                  .out_stride = shape_span(&plan->out[0]->shape, 2, 4)};
    job.b = packed_describe(DTYPE_F32, job.a_stride, n, kernels->panel_width);
    job.b.data = panels;
    kernels->pack_rows(&job.b, values, stride);
    for (size_t first = 0; first < filters; first += job.rows) {
        job.rows = size_min(FILTERS_AT_ONCE, filters - first);
        job.a = floats_of(weights) + first * job.a_stride;
        job.out =
            (float *)plan->out[0]->data + (image * filters + first) * job.out_stride + pixels.begin;
        kernels->matmul(&job, 0, packed_panels(&job.b));
        for (size_t row = 0; row < job.rows; row++) {
            float *out = job.out + row * job.out_stride;
            if (bias)
                kernels->affine_uniform(out, out, n, 1, bias[first + row]);
            if (activation != ACTIVATION_NONE)
                kernels->activate(out, out, n, activation);
        }
    }
}

static void multiply_patches(const OpPlan *plan, size_t image, size_t first, float *padded)
{
    const Planar *job = OP_STATE(const Planar, plan);
    const size_t channels = job->window.channels;
    const PlaneBlend band = describe_band(job, first, padded);
    const size_t n = band.rows * band.width;
    float *patches = padded + channels * job->padded;
    for (size_t channel = 0; channel < channels; channel++) {
        float *own = padded + channel * job->padded;
        copy_band(plan, image * channels + channel, first, band.rows, own);
        for (size_t tap = 0; tap < band.taps; tap++) {
            const WindowRun rows = {own, band.width, &(Tap){job->offsets[tap], 0},
                                    1,   band.rows,  band.step};
            plan->kernels->window_copy(patches + (tap * channels + channel) * n, band.width, &rows);
        }
    }
    const size_t used = channels * (job->padded + band.taps * n);
    multiply(plan, image, (Interval){first * band.width, first * band.width + n}, patches, n,
             padded + round_up(used, CACHE_LINE / sizeof(float)));
}

static void planar_run(const OpPlan *plan, const OpWork *work)
{
    const Planar *job = OP_STATE(const Planar, plan);
    const size_t channels = job->window.channels;
    const size_t area = shape_span(&plan->in[0]->shape, 2, 4);
    fill_padding(plan, work->scratch, job->padded * (job->method == METHOD_BLEND ? 1 : channels));
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t outer = item / job->bands;
        const size_t first = item % job->bands * job->band;
        if (job->method == METHOD_BLEND)
            blend_band(plan, outer, first, work->scratch);
        else if (job->method == METHOD_PATCHES)
            multiply_patches(plan, outer, first, work->scratch);
        else
            multiply(plan, outer, (Interval){first, size_min(first + job->band, area)},
                     floats_of(plan->in[0]) + outer * channels * area + first, area, work->scratch);
    }
}

const OpDef op_planar = {"Planar", 1, 3, 1, .configure = planar_configure, .run = planar_run};
