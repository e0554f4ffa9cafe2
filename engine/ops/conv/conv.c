/* Convolution, with channels last: x is [batch, ..., channels] and the weights are [filters, ...,
 * channels of a group]. Each output pixel is then a row, its patch, times the packed filters. */
#include <inttypes.h>

#include "engine/ops/conv/conv_blocks.h"
#include "engine/ops/conv/winograd.h"
#include "engine/ops/quant/int8.h"

enum {
    PHASE_PACK,
    PHASE_MULTIPLY,
    PHASE_EPILOGUE,

    PATCH_BYTES = 384 * 1024, /* gathered at once; they stay in cache while the filters pass */
    LEAST_BLOCK_TILES = 9,    /* enough arithmetic to hide reading the filters from memory */
    SMALL_FILTER_BYTES = 256 * 1024,
    FEW_FILTERS = 4,
    FEW_PIXELS = 128, /* for each thread */
};

static Method choose_method(const Node *node, const Tensor *weights, size_t groups)
{
    const size_t filters = dim(weights, 0);
    const size_t members = dim(weights, -1);
    if (node->op == &op_integer_conv || weights->dtype != DTYPE_F32)
        return METHOD_PATCHES;
    if (groups > 1 && filters == groups * members && (members == 1 || members == 4 || members == 8))
        return METHOD_DEPTHWISE;
    return groups == 1 && filters <= FEW_FILTERS ? METHOD_DOTS : METHOD_PATCHES;
}

static bool read_filters(const Node *node, const Tensor *weights, ConvState *state, Error *err)
{
    if (!op_require_rank(weights, "the weights", 3, MAX_RANK, err) ||
        !window_read(&state->window, node, weights->shape.dims + 1, weights->shape.rank - 2, err))
        return false;
    const int64_t groups = node_int(node, "group", 1);
    const size_t filters = dim(weights, 0);
    if (groups < 1 || filters % (size_t)groups != 0 || is_empty(weights))
        return error_set(err, ERR_BAD_MODEL,
                         "%zu filters of %zu channels cannot form %" PRId64 " groups", filters,
                         dim(weights, -1), groups);

    state->gives_integers = node->op == &op_integer_conv;
    state->method = choose_method(node, weights, (size_t)groups);
    const size_t count = state->method == METHOD_DEPTHWISE ? 1 : (size_t)groups;
    state->filters = (Rhs){.input = INPUT_WEIGHTS,
                           .count = count,
                           .depth = state->window.kernel_size * dim(weights, -1),
                           .columns = filters / count,
                           .transposed = true,
                           .shape = weights->shape};
    return true;
}

static bool conv_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                         Error *err)
{
    const Tensor *weights = constants[INPUT_WEIGHTS];
    if (!weights) {
        Window window;
        return !node_attribute(node, "kernel_shape") || window_read(&window, node, NULL, 0, err);
    }
    ConvState *state = arena_alloc(packer->arena, 1, sizeof *state, err);
    node->params = state;
    const DType dtype = node->input_count > INPUT_ZERO ? DTYPE_I8 : DTYPE_F32;
    if (!state || !op_require_dtype(weights, "the weights", dtype, err) ||
        !read_filters(node, weights, state, err))
        return false;
    if (state->method == METHOD_DOTS)
        return true;
    state->filters.stays_wide = state->method == METHOD_DEPTHWISE;
    if (dtype == DTYPE_F32 && node_int(node, "group", 1) == 1 &&
        !int8_output_quantization(node).dtype && winograd_suits(&state->window, weights)) {
        state->method = METHOD_WINOGRAD;
        state->filters.depth = WINOGRAD_POINTS * dim(weights, -1);
        state->filters.derive = winograd_filters;
    }
    return rhs_prepack(&state->filters, node, weights, packer, err);
}

static bool is_pointwise(const Window *window)
{
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &window->axes[i];
        if (axis->kernel != 1 || axis->stride != 1 || axis->input != axis->output)
            return false;
    }
    return true;
}

/* Threads take pixels of their own, unless the pixels are few and the filters large: then each
 * reads only its own panels, as far as those divide evenly. */
static size_t count_parts(const OpPlan *plan, const ConvState *state, size_t panels)
{
    const bool multiplies = state->method != METHOD_DEPTHWISE && state->method != METHOD_DOTS;
    const size_t bytes = state->filters.columns * state->depth * sizeof(float);
    if (!multiplies || bytes <= SMALL_FILTER_BYTES || state->pixels > FEW_PIXELS * plan->threads)
        return 1;
    size_t parts = plan->threads;
    while (plan->threads % parts != 0 || panels % parts != 0)
        parts--;
    return parts;
}

static OpPhase share_out(OpPlan *plan, ConvState *state)
{
    const Rhs *filters = &state->filters;
    const size_t tile = plan->kernels->tile_rows;
    const size_t panels = divide_up(filters->columns, plan->kernels->panel_width);
    state->parts = count_parts(plan, state, panels);

    const size_t fitting = PATCH_BYTES / (sizeof(float) * state->depth * tile);
    const size_t most =
        size_min(size_max(fitting, LEAST_BLOCK_TILES), MOST_BLOCK_ROWS / tile) * tile;
    const size_t wanted = round_up(divide_up(state->pixels, most), plan->threads / state->parts);
    state->block = divide_up(state->pixels, wanted);
    const size_t blocks = divide_up(state->pixels, state->block) * filters->count;

    plan->thread_bytes = window_tap_bytes(&state->window);
    if (state->method == METHOD_PATCHES || state->method == METHOD_DOTS)
        plan->thread_bytes += state->block * padded_stride(state->depth) * sizeof(float);
    if (state->method == METHOD_WINOGRAD)
        plan->thread_bytes = winograd_scratch_bytes(plan->kernels, &state->window, state->block);
    state->results = plan->thread_bytes;
    if (state->out_how.dtype)
        plan->thread_bytes += state->block * dim(plan->out[0], -1) * sizeof(float);
    return (OpPhase){.items = blocks * state->parts,
                     .cost = state->block * state->depth * divide_up(panels, state->parts) * 2};
}

static bool conv_configure(OpPlan *plan, Error *err)
{
    ConvState *state = OP_STATE(ConvState, plan);
    const Tensor *x = plan->in[0];
    if (plan->node->params)
        *state = *(const ConvState *)plan->node->params;
    else if (!read_filters(plan->node, plan->in[INPUT_WEIGHTS], state, err))
        return false;

    const Tensor weights = {.shape = state->filters.shape};
    const size_t channels = dim(&weights, -1) * (size_t)node_int(plan->node, "group", 1);
    if (!int8_configure(&state->how, plan, state->filters.packed, err) ||
        !window_fit(&state->window, x, err) ||
        !op_require_shape(op_input(plan, INPUT_BIAS), "the bias", shape_vector(dim(&weights, 0)),
                          err))
        return false;
    if (!op_require_channels(x, channels, err))
        return false;

    const Shape shape = window_output_shape(&state->window, dim(x, 0), dim(&weights, 0));
    if (!epilogue_configure(&state->epilogue, plan, &shape, node_activation(plan->node),
                            &plan->phases[PHASE_EPILOGUE], err))
        return false;
    state->out_how = int8_output_quantization(plan->node);
    if (state->gives_integers || state->out_how.dtype)
        plan->out[0]->dtype = state->out_how.dtype ? state->out_how.dtype : DTYPE_I32;
    if (is_empty(plan->out[0]))
        return true;
    if (state->method == METHOD_PATCHES && is_pointwise(&state->window))
        state->method = METHOD_POINTWISE;
    const size_t per_word = is_int8(state->filters.packed) ? WORD_BYTES : 1;
    state->depth = state->filters.depth / per_word;
    state->window.channels /= per_word;
    state->pixels = state->method == METHOD_WINOGRAD ? winograd_tiles(&state->window, dim(x, 0))
                                                     : shape_span(&shape, 0, shape.rank - 1);
    if (state->method != METHOD_DOTS)
        plan->phases[PHASE_PACK] = rhs_plan(&state->filters, plan);
    plan->phases[PHASE_MULTIPLY] = share_out(plan, state);
    rhs_count_load(&state->filters, plan, state->pixels * state->filters.count);
    return true;
}

static void conv_run(const OpPlan *plan, const OpWork *work)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    if (work->phase == PHASE_PACK)
        rhs_pack(&state->filters, plan, plan->in[INPUT_WEIGHTS]->data, work);
    if (work->phase == PHASE_EPILOGUE)
        epilogue_run(&state->epilogue, plan, work);
    for (size_t item = work->begin; item < work->end && work->phase == PHASE_MULTIPLY; item++)
        conv_compute_block(plan, item, work->scratch);
}

const OpDef op_integer_conv = {"ExactConv",
                               2,
                               2,
                               1,
                               .channels_last = 2,
                               .prepare = conv_prepare,
                               .configure = conv_configure,
                               .run = conv_run};

const OpDef conv_ops[] = {
    {"Conv", 2, 3, 1, .needs_f32 = true, .channels_last = 2, .prepare = conv_prepare,
     .configure = conv_configure, .run = conv_run},
    {0},
};
