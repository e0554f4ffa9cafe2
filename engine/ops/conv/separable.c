#include "engine/ops/conv/separable.h"

#include <string.h>

#include "engine/ops/conv/conv_blocks.h"

enum {
    STEP_FLOATS = 48 * 1024, /* about how many are expanded at once */
    MOST_BAND_LINES = 64,
};

typedef struct {
    Window window;
    size_t bands;    /* that an image's output lines are dealt out in */
    size_t step;     /* output lines that are computed at once */
    size_t filtered; /* offsets in a thread's scratch memory, which begins with taps */
    size_t expanded;
} SeparableState;

static size_t input_channels(const Separable *params)
{
    return params->expand.weights.columns ? params->expand.weights.depth
                                          : params->filter.weights.columns;
}

static void share_out(OpPlan *plan, SeparableState *state)
{
    const Separable *params = plan->node->params;
    const WindowAxis *down = &state->window.axes[1];
    const WindowAxis *across = &state->window.axes[2];
    const size_t batch = dim(plan->in[0], 0);
    const size_t channels = state->window.channels;
    const size_t lines = (size_t)down->output;
    const size_t line_floats = (size_t)across->input * channels;
    state->bands = size_min(
        round_up(divide_up(lines, MOST_BAND_LINES), shares_evenly(plan, batch) ? 1 : plan->threads),
        lines);
    const size_t band = divide_up(lines, state->bands);
    const size_t most = divide_up(STEP_FLOATS, size_max(line_floats * down->stride, 1));
    state->step = divide_up(band, divide_up(band, most));

    const size_t held =
        size_min((state->step - 1) * down->stride + window_reach(down), down->input);
    state->filtered = window_tap_bytes(&state->window);
    state->expanded = state->filtered +
                      round_up(state->step * across->output * channels * sizeof(float), CACHE_LINE);
    plan->thread_bytes =
        state->expanded + (params->expand.weights.columns ? held * line_floats * sizeof(float) : 0);
    plan->phases[0] = (OpPhase){batch * state->bands, band * across->output * channels * 4};

    if (params->expand.weights.columns)
        op_count_product(plan, batch * down->input * across->input, &params->expand.weights);
    op_count_product(plan, batch * lines * across->output, &params->filter.weights);
    op_count_product(plan, batch * lines * across->output, &params->project.weights);
}

static bool separable_configure(OpPlan *plan, Error *err)
{
    const Separable *params = plan->node->params;
    SeparableState *state = OP_STATE(SeparableState, plan);
    const Tensor *x = plan->in[0];
    state->window = params->window;
    if (!op_require_floats(plan, 0, 1, err) || !window_fit(&state->window, x, err) ||
        !op_require_channels(x, input_channels(params), err))
        return false;
    state->window.channels = params->filter.weights.columns;
    const Shape shape =
        window_output_shape(&state->window, dim(x, 0), params->project.weights.columns);
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    if (!is_empty(plan->out[0]))
        share_out(plan, state);
    return true;
}

static void multiply(const Kernels *kernels, const LinearParams *layer, const float *x, size_t rows,
                     float *out, const float *residual)
{
    const Matmul job = linear_matmul(layer, x, rows, out, residual);
    kernels->matmul(&job, 0, packed_panels(&job.b));
}

static size_t clamped_line(const WindowAxis *down, int64_t line)
{
    return line < 0 ? 0 : size_min((size_t)line, (size_t)down->input);
}

/* The lines of the batch that these output lines of an image read. */
static Interval lines_read(const WindowAxis *down, size_t image, Interval lines)
{
    const int64_t first = (int64_t)lines.begin * down->stride - down->pad_begin;
    const int64_t last = (int64_t)(lines.end - 1) * down->stride - down->pad_begin;
    return (Interval){image * down->input + clamped_line(down, first),
                      image * down->input + clamped_line(down, last + window_reach(down))};
}

/* Makes `expanded`, which has the lines `held`, have the later ones `wanted`. */
static void expand_lines(const OpPlan *plan, float *expanded, Interval held, Interval wanted)
{
    const LinearParams *expand = &((const Separable *)plan->node->params)->expand;
    const size_t width = dim(plan->in[0], 2);
    const size_t line_floats = width * expand->weights.columns;
    const size_t kept = size_max(held.end, wanted.begin) - wanted.begin;
    if (kept > 0)
        memmove(expanded, expanded + (wanted.begin - held.begin) * line_floats,
                kept * line_floats * sizeof(float));
    const size_t first = wanted.begin + kept;
    multiply(plan->kernels, expand, floats_of(plan->in[0]) + first * width * expand->weights.depth,
             (wanted.end - first) * width, expanded + kept * line_floats, NULL);
}

static void compute_band(const OpPlan *plan, size_t image, Interval band, char *scratch)
{
    const Separable *params = plan->node->params;
    const SeparableState *state = OP_STATE(const SeparableState, plan);
    const Window *window = &state->window;
    const Tensor *out = plan->out[0];
    float *expanded = (float *)(scratch + state->expanded);
    Depthwise job = {
        .window = window,
        .weights = params->filter.weights,
        .bias = params->filter.bias,
        .image = floats_of(plan->in[0]),
        .product = {(float *)(scratch + state->filtered), NULL, params->filter.activation}};
    Interval held = {0, 0};
    for (size_t line = band.begin; line < band.end; line += state->step) {
        const Interval lines = {line, size_min(line + state->step, band.end)};
        if (params->expand.weights.columns) {
            const Interval wanted = lines_read(&window->axes[1], image, lines);
            expand_lines(plan, expanded, held, wanted);
            held = wanted;
            job.image = expanded;
            job.skipped = held.begin * dim(plan->in[0], 2) * window->channels;
        }
        job.pixels = (Interval){(image * dim(out, 1) + lines.begin) * dim(out, 2),
                                (image * dim(out, 1) + lines.end) * dim(out, 2)};
        conv_filter(plan->kernels, &job, (Tap *)scratch);
        const size_t at = job.pixels.begin * dim(out, 3);
        multiply(plan->kernels, &params->project, job.product.out,
                 job.pixels.end - job.pixels.begin, (float *)out->data + at,
                 params->adds_input ? floats_of(plan->in[0]) + at : NULL);
    }
}

static void separable_run(const OpPlan *plan, const OpWork *work)
{
    const size_t bands = OP_STATE(const SeparableState, plan)->bands;
    const size_t lines = dim(plan->out[0], 1);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t band = item % bands;
        compute_band(plan, item / bands,
                     (Interval){lines * band / bands, lines * (band + 1) / bands}, work->scratch);
    }
}

const OpDef op_separable = {"SeparableConv",     1, 1, 1, .configure = separable_configure,
                            .run = separable_run};
