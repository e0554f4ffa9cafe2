/* DeformConv: a convolution whose taps are moved by offsets, and read between the pixels. A block
 * of windows is sampled into rows, which are multiplied by the filters. */
#include <math.h>

#include "engine/ops/conv/window.h"
#include "engine/ops/matmul/rhs.h"

enum {
    IN_WEIGHTS = 1,
    IN_OFFSETS,
    IN_BIAS,
    IN_MASK,

    PHASE_PACK = 0,
    PHASE_CONVOLVE,

    BLOCK_WINDOWS = 48,
    MOST_CORNERS = 1 << WINDOW_AXES,
};

typedef struct {
    Window window;
    Rhs filters; /* one matrix for each group */
    size_t offset_groups;
    size_t area;    /* of a channel of the input */
    size_t windows; /* in an image */
} Deformation;

/* The pixels around a point that lie in the image. */
typedef struct {
    size_t count;
    size_t pixels[MOST_CORNERS];
    float weights[MOST_CORNERS];
} Corners;

static bool read_window(Deformation *job, const OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *weights = plan->in[IN_WEIGHTS];
    const int rank = x->shape.rank;
    return op_require_floats(plan, 0, IN_MASK + 1, err) &&
           op_require_rank(x, "the input", 3, MAX_RANK, err) &&
           op_require_rank(weights, "the weights", rank, rank, err) &&
           window_read(&job->window, plan->node, weights->shape.dims + 2, (size_t)rank - 2, err) &&
           window_fit_planes(&job->window, x, err);
}

static bool deform_configure(OpPlan *plan, Error *err)
{
    Deformation *job = OP_STATE(Deformation, plan);
    const Tensor *x = plan->in[0];
    const Tensor *weights = plan->in[IN_WEIGHTS];
    if (!read_window(job, plan, err))
        return false;
    const size_t groups = (size_t)node_int(plan->node, "group", 1);
    const size_t channels = dim(x, 1);
    job->offset_groups = (size_t)node_int(plan->node, "offset_group", 1);
    if (is_empty(weights) || groups == 0 || job->offset_groups == 0 || channels % groups != 0 ||
        channels / groups != dim(weights, 1) || dim(weights, 0) % groups != 0 ||
        channels % job->offset_groups != 0)
        return error_set(err, ERR_INVALID, "the input %s, the weights %s and the groups do not fit",
                         shape_text(&x->shape).text, shape_text(&weights->shape).text);

    Shape shape = shape_matrix(dim(x, 0), dim(weights, 0));
    for (int axis = 0; axis < job->window.rank; axis++)
        shape.dims[shape.rank++] = window_axis(&job->window, axis)->output;
    Shape mask = shape;
    Shape offsets = shape;
    mask.dims[1] = (int64_t)(job->offset_groups * job->window.kernel_size);
    offsets.dims[1] = mask.dims[1] * job->window.rank;
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err) ||
        !op_require_shape(plan->in[IN_OFFSETS], "the offsets", offsets, err) ||
        !op_require_shape(op_input(plan, IN_MASK), "the mask", mask, err) ||
        !op_require_shape(op_input(plan, IN_BIAS), "the bias", shape_vector(dim(weights, 0)), err))
        return false;

    job->area = shape_span(&x->shape, 2, x->shape.rank);
    job->windows = shape_span(&shape, 2, shape.rank);
    job->filters = (Rhs){.count = groups,
                         .depth = dim(weights, 1) * job->window.kernel_size,
                         .columns = dim(weights, 0) / groups,
                         .transposed = true};
    const size_t samples = groups * job->filters.depth;
    plan->thread_bytes = BLOCK_WINDOWS * (samples + dim(weights, 0)) * sizeof(float);
    plan->phases[PHASE_PACK] = rhs_plan(&job->filters, plan);
    plan->phases[PHASE_CONVOLVE] =
        (OpPhase){dim(x, 0) * divide_up(job->windows, BLOCK_WINDOWS), BLOCK_WINDOWS * samples * 8};
    rhs_count_load(&job->filters, plan, dim(x, 0) * job->windows * groups);
    return true;
}

/* Splits each corner between the two pixels around `at` on an axis whose pixels are `stride` apart.
 */
static Corners split_corners(const Corners *from, float at, int64_t length, size_t stride)
{
    Corners corners = {0};
    for (int side = 0; side < 2; side++) {
        const float pixel = floorf(at) + (float)side;
        for (size_t i = 0; i < from->count && pixel >= 0 && (double)pixel < (double)length; i++) {
            corners.pixels[corners.count] = from->pixels[i] + (size_t)pixel * stride;
            corners.weights[corners.count++] = from->weights[i] * (1 - fabsf(at - pixel));
        }
    }
    return corners;
}

/* `place` counts the taps of all images and groups of offsets. */
static Corners find_corners(const OpPlan *plan, size_t place, size_t position)
{
    const Deformation *job = OP_STATE(const Deformation, plan);
    const size_t rank = (size_t)job->window.rank;
    const float *mask = floats_of(op_input(plan, IN_MASK));
    const float *offsets = floats_of(plan->in[IN_OFFSETS]) + place * rank * job->windows + position;
    Corners corners = {.count = 1, .weights = {mask ? mask[place * job->windows + position] : 1}};
    for (size_t i = rank, stride = 1; i-- > 0;) {
        const WindowAxis *axis = &job->window.axes[WINDOW_AXES - rank + i];
        const int64_t usual = (int64_t)position % axis->output * axis->stride - axis->pad_begin +
                              (int64_t)place % axis->kernel * axis->dilation;
        corners =
            split_corners(&corners, (float)usual + offsets[i * job->windows], axis->input, stride);
        position /= (size_t)axis->output;
        place /= (size_t)axis->kernel;
        stride *= (size_t)axis->input;
    }
    return corners;
}

/* Writes one window as [channels, taps]. */
static void sample_window(const OpPlan *plan, size_t image, size_t position, float *out)
{
    const Deformation *job = OP_STATE(const Deformation, plan);
    const size_t taps = job->window.kernel_size;
    const size_t channels = job->window.channels;
    const size_t members = channels / job->offset_groups;
    for (size_t i = 0; i < job->offset_groups * taps; i++) {
        const Corners corners = find_corners(plan, image * job->offset_groups * taps + i, position);
        const size_t first = i / taps * members;
        float *samples = out + i % taps;
        for (size_t channel = first; channel < first + members; channel++) {
            const float *plane = floats_of(plan->in[0]) + (image * channels + channel) * job->area;
            float sum = 0;
            for (size_t k = 0; k < corners.count; k++)
                sum += corners.weights[k] * plane[corners.pixels[k]];
            samples[channel * taps] = sum;
        }
    }
}

static void convolve_block(const OpPlan *plan, size_t image, size_t first, float *samples)
{
    const Deformation *job = OP_STATE(const Deformation, plan);
    const Rhs *filters = &job->filters;
    const size_t rows = size_min(BLOCK_WINDOWS, job->windows - first);
    const size_t depth = filters->count * filters->depth;
    const size_t columns = filters->count * filters->columns;
    for (size_t row = 0; row < rows; row++)
        sample_window(plan, image, first + row, samples + row * depth);

    Matmul product = rhs_matmul(filters, plan, rows);
    product.a = samples;
    product.a_stride = depth;
    product.out = samples + rows * depth;
    product.out_stride = columns;
    product.bias = floats_of(op_input(plan, IN_BIAS));
    rhs_multiply(filters, plan, &product,
                 (MatmulSteps){filters->depth, filters->columns, filters->columns},
                 (Interval){0, rhs_phase(filters, plan, &product).items});
    float *out = (float *)plan->out[0]->data + image * columns * job->windows + first;
    plan->kernels->transpose(
        &(Transposition){out, product.out, columns, rows, job->windows, columns});
}

static void deform_run(const OpPlan *plan, const OpWork *work)
{
    const Deformation *job = OP_STATE(const Deformation, plan);
    if (work->phase == PHASE_PACK) {
        rhs_pack(&job->filters, plan, floats_of(plan->in[IN_WEIGHTS]), work);
        return;
    }
    const size_t blocks = divide_up(job->windows, BLOCK_WINDOWS);
    for (size_t item = work->begin; item < work->end; item++)
        convolve_block(plan, item / blocks, item % blocks * BLOCK_WINDOWS, work->scratch);
}

const OpDef deform_conv_ops[] = {
    {"DeformConv", 3, 5, 1, .needs_f32 = true, .configure = deform_configure, .run = deform_run},
    {0},
};
