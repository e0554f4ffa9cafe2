/* Transposed convolution, with channels last. A multiplication finds what each input pixel gives
 * to each tap of its window; each output pixel then adds up what falls on it. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/conv/window.h"
#include "engine/ops/fused.h"
#include "engine/ops/matmul/rhs.h"

enum {
    PHASE_PACK,
    PHASE_MULTIPLY,
    PHASE_COLLECT,

    MANY_PIXELS = 256, /* in an image, so that reading the filters again for each costs little */
};

typedef struct {
    Window window;
    Rhs filters;   /* for each group, [channels, taps * filters] */
    size_t offset; /* of the shares, [input pixels, groups, taps, filters] */
    bool by_image; /* a thread does all for an image, with its shares alone in scratch memory */
} TransposeState;

static bool read_filters(const Node *node, const Tensor *weights, TransposeState *state, Error *err)
{
    if (!op_require_dtype(weights, "the weights", DTYPE_F32, err) ||
        !op_require_rank(weights, "the weights", 3, MAX_RANK, err) ||
        !window_read(&state->window, node, weights->shape.dims + 1, weights->shape.rank - 2, err))
        return false;
    const int64_t groups = node_int(node, "group", 1);
    if (groups < 1 || dim(weights, 0) % (size_t)groups != 0 || is_empty(weights))
        return error_set(err, ERR_BAD_MODEL,
                         "%zu channels of %zu filters cannot form %" PRId64 " groups",
                         dim(weights, 0), dim(weights, -1), groups);
    state->filters = (Rhs){.input = INPUT_WEIGHTS,
                           .count = (size_t)groups,
                           .depth = dim(weights, 0) / (size_t)groups,
                           .columns = state->window.kernel_size * dim(weights, -1)};
    return true;
}

static bool transpose_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                              Error *err)
{
    const Tensor *weights = constants[INPUT_WEIGHTS];
    if (!weights)
        return true;
    TransposeState *state = arena_alloc(packer->arena, 1, sizeof *state, err);
    node->params = state;
    return state && read_filters(node, weights, state, err) &&
           rhs_prepack(&state->filters, node, weights, packer, err);
}

static bool fit_output(Window *window, const Node *node, Error *err)
{
    int64_t extra[WINDOW_AXES] = {0};
    int64_t wanted[WINDOW_AXES] = {0};
    if (!window_attribute(node, "output_padding", window->rank, 0, extra, err) ||
        !window_attribute(node, "output_shape", window->rank, 1, wanted, err))
        return false;
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = window_axis(window, i);
        if (axis->input > INT32_MAX)
            return error_set(err, ERR_INVALID, "axis %d of the input is too long", 2 + i);
        const int64_t full = (axis->input - 1) * axis->stride + window_reach(axis) + extra[i];
        axis->output = full - axis->pad_begin - axis->pad_end;
        if (wanted[i] > 0 || window_pads_same(window)) {
            axis->output = wanted[i] > 0 ? wanted[i] : axis->input * axis->stride;
            window_pad(axis, full > axis->output ? full - axis->output : 0, window->auto_pad);
        }
    }
    return true;
}

static Matmul describe(const OpPlan *plan)
{
    const TransposeState *state = OP_STATE(const TransposeState, plan);
    const Shape *x = &plan->in[0]->shape;
    Matmul job =
        rhs_matmul(&state->filters, plan, shape_span(x, state->by_image ? 1 : 0, x->rank - 1));
    job.a_stride *= state->filters.count;
    job.out_stride *= state->filters.count;
    return job;
}

static bool plan_phases(OpPlan *plan, TransposeState *state, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *out = plan->out[0];
    const size_t batch = dim(x, 0);
    state->by_image = shape_span(&x->shape, 1, x->shape.rank - 1) >= MANY_PIXELS && batch > 0 &&
                      shares_evenly(plan, batch);
    const Matmul job = describe(plan);
    size_t bytes;
    if (!tensor_measure(
            &(Tensor){.dtype = DTYPE_F32, .shape = shape_matrix(job.rows, job.out_stride)}, &bytes,
            err))
        return false;
    plan->phases[PHASE_PACK] = rhs_plan(&state->filters, plan);
    rhs_count_load(&state->filters, plan,
                   job.rows * state->filters.count * (state->by_image ? batch : 1));
    if (state->by_image) {
        plan->thread_bytes = bytes;
        plan->phases[PHASE_MULTIPLY] = (OpPhase){batch, bytes};
        return true;
    }
    state->offset = shared_reserve(plan, bytes);
    plan->phases[PHASE_MULTIPLY] = rhs_phase(&state->filters, plan, &job);
    plan->phases[PHASE_COLLECT] = (OpPhase){count_lines(out), job.out_stride};
    return true;
}

static bool transpose_configure(OpPlan *plan, Error *err)
{
    TransposeState *state = OP_STATE(TransposeState, plan);
    const Rhs *filters = &state->filters;
    const Tensor *x = plan->in[0];
    if (plan->node->params)
        *state = *(const TransposeState *)plan->node->params;
    else if (!read_filters(plan->node, plan->in[INPUT_WEIGHTS], state, err))
        return false;

    const size_t outputs = filters->count * (filters->columns / state->window.kernel_size);
    if (!op_require_floats(plan, 0, INPUT_BIAS + 1, err) ||
        !op_require_shape(op_input(plan, INPUT_BIAS), "the bias", shape_vector(outputs), err) ||
        !window_take_input(&state->window, x, err) || !fit_output(&state->window, plan->node, err))
        return false;
    if (!op_require_channels(x, filters->count * filters->depth, err))
        return false;

    const Shape shape = window_output_shape(&state->window, dim(x, 0), outputs);
    return op_describe(plan->out[0], DTYPE_F32, &shape, err) && plan_phases(plan, state, err);
}

/* `x` is the first pixel. */
static void multiply(const OpPlan *plan, const float *x, float *shares, size_t begin, size_t end)
{
    const Rhs *filters = &OP_STATE(const TransposeState, plan)->filters;
    Matmul job = describe(plan);
    job.a = x;
    job.out = shares;
    rhs_multiply(filters, plan, &job, (MatmulSteps){.a = filters->depth, .out = filters->columns},
                 (Interval){begin, end});
}

/* Adds the shares that fall on `position`, given the input pixel and tap along earlier axes. */
static void collect(const OpPlan *plan, const float *shares, const int64_t *position, int index,
                    size_t pixel, size_t tap, float *out)
{
    const TransposeState *state = OP_STATE(const TransposeState, plan);
    if (index == WINDOW_AXES) {
        const Rhs *filters = &state->filters;
        const size_t n = filters->columns / state->window.kernel_size;
        for (size_t group = 0; group < filters->count; group++, out += n)
            plan->kernels->affine(out, out, n, NULL,
                                  shares + (pixel * filters->count + group) * filters->columns +
                                      tap * n);
        return;
    }
    const WindowAxis *axis = &state->window.axes[index];
    const int64_t padded = position[index] + axis->pad_begin;
    const int64_t nearest = padded / axis->stride;
    for (int64_t source = nearest < axis->input ? nearest : axis->input - 1; source >= 0;
         source--) {
        const int64_t distance = padded - source * axis->stride;
        if (distance >= window_reach(axis))
            break;
        if (distance % axis->dilation == 0)
            collect(plan, shares, position, index + 1, pixel * axis->input + source,
                    tap * axis->kernel + distance / axis->dilation, out);
    }
}

/* `first` is the output's pixel 0, of the image that the shares begin with. */
static void collect_pixels(const OpPlan *plan, const float *shares, float *first, size_t begin,
                           size_t end)
{
    const Window *window = &OP_STATE(const TransposeState, plan)->window;
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t channels = dim(plan->out[0], -1);
    for (size_t pixel = begin; pixel < end; pixel++) {
        int64_t position[WINDOW_AXES];
        size_t image = pixel;
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            position[i] = (int64_t)(image % (size_t)window->axes[i].output);
            image /= (size_t)window->axes[i].output;
        }
        float *out = first + pixel * channels;
        if (bias)
            memcpy(out, bias, channels * sizeof *out);
        else
            memset(out, 0, channels * sizeof *out);
        collect(plan, shares, position, 0, image, 0, out);
    }
}

static void do_image(const OpPlan *plan, size_t image, float *shares)
{
    const Matmul job = describe(plan);
    const Rhs *filters = &OP_STATE(const TransposeState, plan)->filters;
    const Tensor *out = plan->out[0];
    const size_t pixels = shape_span(&out->shape, 1, out->shape.rank - 1);
    multiply(plan, floats_of(plan->in[0]) + image * job.rows * job.a_stride, shares, 0,
             rhs_phase(filters, plan, &job).items);
    collect_pixels(plan, shares, (float *)out->data + image * pixels * dim(out, -1), 0, pixels);
}

static void transpose_run(const OpPlan *plan, const OpWork *work)
{
    const TransposeState *state = OP_STATE(const TransposeState, plan);
    if (work->phase == PHASE_PACK) {
        rhs_pack(&state->filters, plan, plan->in[INPUT_WEIGHTS]->data, work);
    } else if (state->by_image) {
        for (size_t image = work->begin; image < work->end; image++)
            do_image(plan, image, work->scratch);
    } else if (work->phase == PHASE_MULTIPLY) {
        multiply(plan, plan->in[0]->data, shared_at(plan, state->offset), work->begin, work->end);
    } else {
        collect_pixels(plan, shared_at(plan, state->offset), plan->out[0]->data, work->begin,
                       work->end);
    }
}

const OpDef conv_transpose_ops[] = {
    {"ConvTranspose", 2, 3, 1, .needs_f32 = true, .channels_last = 2, .prepare = transpose_prepare,
     .configure = transpose_configure, .run = transpose_run},
    {0},
};
