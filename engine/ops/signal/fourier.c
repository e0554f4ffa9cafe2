/* DFT and STFT. The last axis of a signal holds a real number, or a real and an imaginary part. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/signal/fft.h"

enum {
    PHASE_TABLES,
    PHASE_TRANSFORM,
};

/* Where the lines of a tensor lie. Strides count numbers, real or complex. */
typedef struct {
    size_t parts; /* of a number */
    size_t count; /* that are read or written */
    size_t step;
    size_t outer_stride;
    size_t inner_stride;
} Lines;

typedef struct {
    Fft fft;
    size_t inner; /* lines for each outer position */
    Lines in;
    Lines out;
    const Tensor *window; /* may be NULL */
    bool is_inverse;
    bool is_onesided;
} Fourier;

static bool read_length(const OpPlan *plan, size_t input, const char *role, int64_t *length,
                        Error *err)
{
    return op_scalar(plan, input, role, DTYPE_I64, length, err) &&
           ((*length >= 1 && *length <= INT32_MAX) ||
            error_set(err, ERR_INVALID, "%s cannot be %" PRId64, role, *length));
}

static bool check_signal(const Tensor *x, size_t parts, Error *err)
{
    return (x->dtype == DTYPE_F64 || op_require_dtype(x, "the signal", DTYPE_F32, err)) &&
           (parts == 1 || parts == 2 ||
            error_set(err, ERR_INVALID, "the signal is %s, but its last dimension must be 1 or 2",
                      shape_text(&x->shape).text));
}

static bool plan_lines(OpPlan *plan, const Shape *shape, Error *err)
{
    const Fourier *job = OP_STATE(Fourier, plan);
    if (!op_describe(plan->out[0], plan->in[0]->dtype, shape, err))
        return false;
    if (is_empty(plan->out[0]))
        return true;
    plan->shared_bytes = fft_table_bytes(&job->fft);
    plan->thread_bytes = fft_scratch_bytes(&job->fft);
    plan->phases[PHASE_TABLES] = (OpPhase){1, 32 * job->fft.padded};
    plan->phases[PHASE_TRANSFORM] =
        (OpPhase){count_lines(plan->out[0]) / job->out.count, 64 * job->fft.padded};
    return true;
}

static bool dft_configure(OpPlan *plan, Error *err)
{
    const Node *node = plan->node;
    const Tensor *x = plan->in[0];
    int64_t axis = node_int(node, "axis", node->opset < 20 ? 1 : -2);
    Around around;
    if (!op_require_rank(x, "the signal", 2, MAX_RANK, err) || !check_signal(x, dim(x, -1), err) ||
        !op_scalar(plan, 2, "the axis", DTYPE_I64, &axis, err) ||
        !op_around(&x->shape, axis, &around, err))
        return false;
    if (around.axis == x->shape.rank - 1)
        return error_set(err, ERR_INVALID, "the axis cannot be the last, which holds the parts");

    Fourier *job = OP_STATE(Fourier, plan);
    *job = (Fourier){.inner = around.inner / dim(x, -1),
                     .is_inverse = node_int(node, "inverse", 0) != 0,
                     .is_onesided = node_int(node, "onesided", 0) != 0};
    const bool gives_reals = job->is_inverse && job->is_onesided;
    int64_t length = (int64_t)(gives_reals ? 2 * (around.length - 1) : around.length);
    if (!read_length(plan, 1, "the length", &length, err))
        return false;
    const size_t n = (size_t)length;
    const size_t read = size_min(around.length, gives_reals ? n / 2 + 1 : n);
    const size_t written = job->is_onesided && !gives_reals ? n / 2 + 1 : n;
    job->fft = fft_describe(n);
    job->in = (Lines){dim(x, -1), read, job->inner, around.length * job->inner, 1};
    job->out = (Lines){gives_reals ? 1 : 2, written, job->inner, written * job->inner, 1};

    Shape shape = x->shape;
    shape.dims[around.axis] = (int64_t)written;
    shape.dims[shape.rank - 1] = (int64_t)job->out.parts;
    plan->crossed_axes = axis_bit(around.axis) | axis_bit(shape.rank - 1);
    return plan_lines(plan, &shape, err);
}

static bool stft_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *window = op_input(plan, 2);
    const size_t parts = x->shape.rank == 3 ? dim(x, 2) : 1;
    if (!op_require_rank(x, "the signal", 2, 3, err) || !check_signal(x, parts, err))
        return false;
    int64_t step = 0;
    int64_t length = (int64_t)(window ? shape_count(&window->shape) : dim(x, 1));
    if (!read_length(plan, 1, "frame_step", &step, err) ||
        !read_length(plan, 3, "frame_length", &length, err) ||
        !op_require_shape(window, "the window", shape_vector((size_t)length), err) ||
        (window && !op_require_dtype(window, "the window", x->dtype, err)))
        return false;
    const size_t n = (size_t)length;
    if (n > dim(x, 1))
        return error_set(err, ERR_INVALID, "the signal has %zu samples, fewer than a frame's %zu",
                         dim(x, 1), n);

    const size_t frames = (dim(x, 1) - n) / (size_t)step + 1;
    const size_t bins = node_int(plan->node, "onesided", 1) ? n / 2 + 1 : n;
    *OP_STATE(Fourier, plan) = (Fourier){.fft = fft_describe(n),
                                         .inner = frames,
                                         .in = {parts, n, 1, dim(x, 1), (size_t)step},
                                         .out = {2, bins, 1, frames * bins, bins},
                                         .window = window};
    return plan_lines(plan, &(Shape){4, {dim(x, 0), frames, bins, 2}}, err);
}

static double real_at(const Tensor *tensor, size_t index)
{
    return tensor->dtype == DTYPE_F32 ? floats_of(tensor)[index] : ((double *)tensor->data)[index];
}

static void set_real(const Tensor *tensor, size_t index, double value)
{
    if (tensor->dtype == DTYPE_F32)
        ((float *)tensor->data)[index] = (float)value;
    else
        ((double *)tensor->data)[index] = value;
}

static size_t line_start(const Fourier *job, const Lines *lines, size_t line)
{
    return line / job->inner * lines->outer_stride + line % job->inner * lines->inner_stride;
}

/* An inverse transform is a forward one of conjugates, whose result is conjugated too. */
static void read_line(const Fourier *job, const Tensor *x, size_t line, Complex *signal)
{
    const size_t n = job->fft.length;
    const size_t start = line_start(job, &job->in, line);
    memset(signal, 0, n * sizeof *signal);
    for (size_t i = 0; i < job->in.count; i++) {
        const size_t at = (start + i * job->in.step) * job->in.parts;
        const double weight = job->window ? real_at(job->window, i) : 1;
        const double real = weight * real_at(x, at);
        const double imaginary = job->in.parts == 2 ? weight * real_at(x, at + 1) : 0;
        if (job->is_inverse && job->is_onesided && i > 0)
            signal[n - i] = (Complex){real, imaginary};
        signal[i] = (Complex){real, job->is_inverse ? -imaginary : imaginary};
    }
}

/* Two bins of a real signal's spectrum have no imaginary part. Where they are negative, PyTorch
 * gives the phase pi, but its exported atan2 does so only for a part above 0. So the part is not
 * left to rounding, nor is it quite 0. */
static double imaginary_part(const Fourier *job, const Complex *spectrum, size_t bin)
{
    if (job->in.parts == 1 && (bin == 0 || 2 * bin == job->fft.length))
        return spectrum[bin].real < 0 ? FLT_MIN : 0;
    return job->is_inverse ? -spectrum[bin].imaginary / (double)job->fft.length
                           : spectrum[bin].imaginary;
}

static void write_line(const Fourier *job, const Tensor *out, size_t line, const Complex *spectrum)
{
    const size_t start = line_start(job, &job->out, line);
    const double scale = job->is_inverse ? 1 / (double)job->fft.length : 1;
    for (size_t i = 0; i < job->out.count; i++) {
        const size_t at = (start + i * job->out.step) * job->out.parts;
        set_real(out, at, scale * spectrum[i].real);
        if (job->out.parts == 2)
            set_real(out, at + 1, imaginary_part(job, spectrum, i));
    }
}

static void fourier_run(const OpPlan *plan, const OpWork *work)
{
    const Fourier *job = OP_STATE(const Fourier, plan);
    if (work->phase == PHASE_TABLES) {
        fft_fill_tables(&job->fft, plan->shared, work->scratch);
        return;
    }
    for (size_t line = work->begin; line < work->end; line++) {
        read_line(job, plan->in[0], line, work->scratch);
        write_line(job, plan->out[0], line, fft_transform(&job->fft, plan->shared, work->scratch));
    }
}

const OpDef fourier_ops[] = {
    {"DFT", 1, 3, 1, .needs_f32 = true, .takes_f64 = true, .configure = dft_configure,
     .run = fourier_run},
    {"STFT", 2, 4, 1, .needs_f32 = true, .takes_f64 = true, .configure = stft_configure,
     .run = fourier_run},
    {0},
};
