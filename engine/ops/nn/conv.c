/* Convolution, with channels last: x is [batch, ..., channels] and the weights are [filters, ...,
 * channels of a group]. Each output pixel is then a row, its patch, times the packed filters. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/nn/bytes.h"
#include "engine/ops/nn/epilogue.h"
#include "engine/ops/nn/exact.h"
#include "engine/ops/nn/fused.h"
#include "engine/ops/nn/window.h"
#include "engine/ops/nn/winograd.h"

enum {
    PHASE_PACK,
    PHASE_MULTIPLY,
    PHASE_EPILOGUE,

    PATCH_BYTES = 384 * 1024, /* gathered at once; they stay in cache while the filters pass */
    LEAST_BLOCK_TILES = 9,    /* enough arithmetic to hide reading the filters from memory */
    MOST_BLOCK_ROWS = 96,
    SMALL_FILTER_BYTES = 256 * 1024,
    FEW_FILTERS = 4,
    FEW_PIXELS = 128, /* for each thread */
};

typedef enum {
    METHOD_PATCHES,
    METHOD_POINTWISE, /* the pixels are the patches */
    METHOD_DEPTHWISE, /* groups of a few channels, with a filter for each channel */
    METHOD_DOTS,      /* too few filters to fill a vector, so that runs along the patch */
    METHOD_WINOGRAD,  /* whose "pixels" are tiles, and whose patches are their factors */
} Method;

typedef struct {
    Window window;
    MatrixStack filters;
    Epilogue epilogue;
    Method method;
    Quantization how;
    Quantization out_how; /* of DTYPE_NONE unless the output is bytes */
    size_t results; /* the offset in a thread's scratch memory of those still to be quantised */
    size_t depth;   /* of a patch in words, which hold a float or four bytes */
    size_t pixels;  /* of the output, over the whole batch */
    size_t block;   /* pixels in an item */
    size_t parts;   /* items between which a block's panels are shared out */
} ConvState;

static bool gives_integers(const Node *node)
{
    return node->op == &op_exact_conv;
}

static Method choose_method(const Node *node, const Tensor *weights, size_t groups)
{
    const size_t filters = dim(weights, 0);
    const size_t members = dim(weights, -1);
    if (gives_integers(node) || weights->dtype != DTYPE_F32)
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

    state->method = choose_method(node, weights, (size_t)groups);
    const size_t count = state->method == METHOD_DEPTHWISE ? 1 : (size_t)groups;
    state->filters = (MatrixStack){.input = INPUT_WEIGHTS,
                                   .count = count,
                                   .depth = state->window.places * dim(weights, -1),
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
    if (state->method != METHOD_PATCHES)
        return true; /* the others have small filters, and do not read narrowed ones */
    if (dtype == DTYPE_F32 && state->filters.count == 1 && !bytes_of_output(node).dtype &&
        winograd_suits(&state->window, weights)) {
        state->method = METHOD_WINOGRAD;
        state->filters.depth = WINOGRAD_PLACES * dim(weights, -1);
        state->filters.derive = winograd_filters;
    }
    return stack_prepack(&state->filters, node, weights, packer, err);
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

/* Padded by a cache line, so that patches do not all fall in the same cache sets. */
static size_t patch_stride(const ConvState *state)
{
    const size_t line = CACHE_LINE / sizeof(float);
    return round_up(state->depth, line) | line;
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
    const MatrixStack *filters = &state->filters;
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
        plan->thread_bytes += state->block * patch_stride(state) * sizeof(float);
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
    if (!bytes_configure(&state->how, plan, state->filters.packed, err) ||
        !window_fit(&state->window, x, err) ||
        !require_shape(op_input(plan, INPUT_BIAS), "the bias", shape_vector(dim(&weights, 0)), err))
        return false;
    if (dim(x, -1) != channels)
        return error_set(err, ERR_INVALID, "the input must have %zu channels, not %zu", channels,
                         dim(x, -1));

    const Shape shape = window_output_shape(&state->window, dim(x, 0), dim(&weights, 0));
    if (!epilogue_configure(&state->epilogue, plan, &shape, node_activation(plan->node),
                            &plan->phases[PHASE_EPILOGUE], err))
        return false;
    state->out_how = bytes_of_output(plan->node);
    if (gives_integers(plan->node) || state->out_how.dtype)
        plan->out[0]->dtype = state->out_how.dtype ? state->out_how.dtype : DTYPE_I32;
    if (is_empty(plan->out[0]))
        return true;
    if (state->method == METHOD_PATCHES && is_pointwise(&state->window))
        state->method = METHOD_POINTWISE;
    const size_t per_word = has_bytes(state->filters.packed) ? WORD_BYTES : 1;
    state->depth = state->filters.depth / per_word;
    state->window.channels /= per_word;
    state->pixels = state->method == METHOD_WINOGRAD ? winograd_tiles(&state->window, dim(x, 0))
                                                     : shape_span(&shape, 0, shape.rank - 1);
    if (state->method != METHOD_DOTS)
        plan->phases[PHASE_PACK] = stack_plan(&state->filters, plan);
    plan->phases[PHASE_MULTIPLY] = share_out(plan, state);
    stack_count(&state->filters, plan, state->pixels * state->filters.count);
    return true;
}

/* Output pixels [first, end), for one group and one part of its filters. */
typedef struct {
    size_t first;
    size_t end;
    size_t group;
    size_t first_panel;
    size_t end_panel;
    Product product; /* from the first pixel on */
} Block;

/* The next run of a block's windows, over its group's channels. */
static WindowRun next_run(const OpPlan *plan, const Block *block, size_t pixel, Tap *taps)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    WindowRun run = window_run(&state->window, pixel, block->end, taps);
    run.channels /= state->filters.count;
    run.image = (const float *)plan->in[0]->data + block->group * run.channels;
    return run;
}

/* The scratch memory has the taps, and then the patches, which this gives. */
static float *gather_patches(const OpPlan *plan, const Block *block, Tap *taps)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const size_t stride = patch_stride(state);
    float *patches = (float *)((char *)taps + window_tap_bytes(&state->window));
    for (size_t pixel = block->first; pixel < block->end;) {
        const WindowRun run = next_run(plan, block, pixel, taps);
        float *out = patches + (pixel - block->first) * stride;
        if (run.tap_count < state->window.places)
            memset(out, (int)state->how.zero, run.windows * stride * sizeof *out);
        plan->kernels->window_copy(out, stride, &run);
        pixel += run.windows;
    }
    return patches;
}

static void multiply_block(const OpPlan *plan, const Block *block, void *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const MatrixStack *filters = &state->filters;
    const Product product = block->product;
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t width = filters->count * filters->columns;
    const size_t at = block->group * filters->columns;
    Matmul job = {.rows = block->end - block->first,
                  .b = stack_matrix(filters, plan, block->group),
                  .out = product.out + at,
                  .out_stride = width,
                  .bias = bias ? bias + at : NULL,
                  .residual = product.residual ? product.residual + at : NULL,
                  .activation = product.activation};
    if (state->method == METHOD_POINTWISE) {
        job.a_stride = state->window.channels;
        job.a = floats_of(plan->in[0]) + block->first * job.a_stride + block->group * state->depth;
    } else {
        job.a = gather_patches(plan, block, scratch);
        job.a_stride = patch_stride(state);
    }
    Quantization scales[MOST_BLOCK_ROWS];
    for (size_t row = 0; row < job.rows && has_bytes(&job.b); row++)
        scales[row] = state->how;
    job.a_scales = scales;
    if (gives_integers(plan->node))
        matmul_exactly(plan->kernels, &job, block->first_panel, block->end_panel);
    else
        plan->kernels->matmul(&job, block->first_panel, block->end_panel);
}

static void dot_block(const OpPlan *plan, const Block *block, void *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Product product = block->product;
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t filters = state->filters.columns;
    const size_t count = block->end - block->first;
    float *patches[MOST_BLOCK_ROWS] = {gather_patches(plan, block, scratch)};
    for (size_t i = 1; i < count; i++)
        patches[i] = patches[0] + i * patch_stride(state);
    for (size_t f = 0; f < filters; f++) {
        float sums[MOST_BLOCK_ROWS];
        plan->kernels->dot_rows(sums, floats_of(plan->in[INPUT_WEIGHTS]) + f * state->depth,
                                &(ScatteredRows){patches, 0, count, state->depth, DTYPE_F32});
        for (size_t i = 0; i < count; i++)
            product.out[i * filters + f] = sums[i] + (bias ? bias[f] : 0);
    }
    product_finish(plan->kernels, &product, 0, count * filters);
}

static void filter_block(const OpPlan *plan, const Block *block, Tap *taps)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Product product = block->product;
    const bool clamps = !product.residual && product.activation <= ACTIVATION_RELU6;
    const WindowFilter filter = {.weights = stack_matrix(&state->filters, plan, 0),
                                 .members = state->depth / state->window.places,
                                 .bias = floats_of(op_input(plan, INPUT_BIAS)),
                                 .activation = clamps ? product.activation : ACTIVATION_NONE};
    for (size_t pixel = block->first; pixel < block->end;) {
        const WindowRun run = next_run(plan, block, pixel, taps);
        const size_t at = (pixel - block->first) * run.channels;
        plan->kernels->window_filter(product.out + at, &run, &filter);
        if (!clamps)
            product_finish(plan->kernels, &product, at, run.windows * run.channels);
        pixel += run.windows;
    }
}

static void transform_block(const OpPlan *plan, const Block *block, float *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Winograd job = {.kernels = plan->kernels,
                          .window = &state->window,
                          .image = floats_of(plan->in[0]),
                          .filters = stack_matrix(&state->filters, plan, 0),
                          .bias = floats_of(op_input(plan, INPUT_BIAS)),
                          .product = epilogue_product(&state->epilogue, plan),
                          .tiles = {block->first, block->end},
                          .panels = {block->first_panel, block->end_panel}};
    winograd_run(&job, scratch);
}

static Block block_of(const OpPlan *plan, size_t item, char *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const size_t blocks = divide_up(state->pixels, state->block);
    const size_t panels = divide_up(state->filters.columns, plan->kernels->panel_width);
    const size_t part = item / blocks % state->parts;
    Block block = {.first = item % blocks * state->block,
                   .group = item / blocks / state->parts,
                   .first_panel = panels * part / state->parts,
                   .end_panel = panels * (part + 1) / state->parts,
                   .product = epilogue_product(&state->epilogue, plan)};
    block.end = size_min(block.first + state->block, state->pixels);
    const size_t at = block.first * state->filters.count * state->filters.columns;
    block.product.out =
        state->out_how.dtype ? (float *)(scratch + state->results) : block.product.out + at;
    if (block.product.residual)
        block.product.residual += at;
    return block;
}

static void quantize_block(const OpPlan *plan, const Block *block)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const size_t columns = state->filters.columns;
    const size_t width = state->filters.count * columns;
    const size_t first = block->first_panel * plan->kernels->panel_width;
    const size_t n = size_min(block->end_panel * plan->kernels->panel_width, columns) - first;
    const size_t all = (block->end - block->first) * width;
    const size_t together = n == width ? all : n;
    uint8_t *out = (uint8_t *)plan->out[0]->data + block->first * width;
    for (size_t at = block->group * columns + first; at < all; at += size_max(together, width))
        plan->kernels->quantize(out + at, block->product.out + at, together, &state->out_how);
}

static bool conv_run(const OpPlan *plan, const OpWork *work, Error *err)
{
    (void)err;
    const ConvState *state = OP_STATE(const ConvState, plan);
    if (work->phase == PHASE_PACK)
        stack_pack(&state->filters, plan, plan->in[INPUT_WEIGHTS]->data, work);
    if (work->phase == PHASE_EPILOGUE)
        epilogue_run(&state->epilogue, plan, work);
    for (size_t item = work->begin; item < work->end && work->phase == PHASE_MULTIPLY; item++) {
        const Block block = block_of(plan, item, work->scratch);
        if (state->method == METHOD_DEPTHWISE)
            filter_block(plan, &block, work->scratch);
        else if (state->method == METHOD_DOTS)
            dot_block(plan, &block, work->scratch);
        else if (state->method == METHOD_WINOGRAD)
            transform_block(plan, &block, work->scratch);
        else
            multiply_block(plan, &block, work->scratch);
        if (state->out_how.dtype)
            quantize_block(plan, &block);
    }
    return true;
}

const OpDef op_exact_conv = {.name = "ExactConv",
                             .min_inputs = 2,
                             .max_inputs = 2,
                             .max_outputs = 1,
                             .channels_last = 2,
                             .prepare = conv_prepare,
                             .configure = conv_configure,
                             .run = conv_run};

const OpDef conv_ops[] = {
    {.name = "Conv",
     .min_inputs = 2,
     .max_inputs = 3,
     .max_outputs = 1,
     .needs_f32 = true,
     .channels_last = 2,
     .prepare = conv_prepare,
     .configure = conv_configure,
     .run = conv_run},
    {0},
};
