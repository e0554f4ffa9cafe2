#include "engine/ops/conv/conv_blocks.h"

#include <string.h>

#include "engine/ops/conv/winograd.h"
#include "engine/ops/matmul/matmul_int32.h"
#include "engine/ops/quant/int8.h"

/* Output pixels [first, end), for one group and one part of its filters. */
typedef struct {
    size_t first;
    size_t end;
    size_t group;
    size_t first_panel;
    size_t end_panel;
    Product product; /* from the first pixel on */
} ConvBlock;

/* The next run of a block's windows, over its group's channels. */
static WindowRun next_run(const OpPlan *plan, const ConvBlock *block, size_t pixel, Tap *taps)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    WindowRun run = window_run(&state->window, pixel, block->end, taps);
    run.channels /= state->filters.count;
    run.image = (const float *)plan->in[0]->data + block->group * run.channels;
    return run;
}

/* The scratch memory has the taps, and then the patches, which this gives. */
static float *gather_patches(const OpPlan *plan, const ConvBlock *block, Tap *taps)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const size_t stride = padded_stride(state->depth);
    float *patches = (float *)((char *)taps + window_tap_bytes(&state->window));
    for (size_t pixel = block->first; pixel < block->end;) {
        const WindowRun run = next_run(plan, block, pixel, taps);
        float *out = patches + (pixel - block->first) * stride;
        if (run.tap_count < state->window.kernel_size)
            memset(out, (int)state->how.zero, run.windows * stride * sizeof *out);
        plan->kernels->window_copy(out, stride, &run);
        pixel += run.windows;
    }
    return patches;
}

static void multiply_block(const OpPlan *plan, const ConvBlock *block, void *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Rhs *filters = &state->filters;
    const Product product = block->product;
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t width = filters->count * filters->columns;
    const size_t at = block->group * filters->columns;
    Matmul job = {.rows = block->end - block->first,
                  .b = rhs_matrix(filters, plan, block->group),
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
        job.a_stride = padded_stride(state->depth);
    }
    Quantization scales[MOST_BLOCK_ROWS];
    for (size_t row = 0; row < job.rows && is_int8(&job.b); row++)
        scales[row] = state->how;
    job.a_scales = scales;
    if (state->gives_integers)
        matmul_int32(plan->kernels, &job, block->first_panel, block->end_panel);
    else
        plan->kernels->matmul(&job, block->first_panel, block->end_panel);
}

static void dot_block(const OpPlan *plan, const ConvBlock *block, void *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Product product = block->product;
    const float *bias = floats_of(op_input(plan, INPUT_BIAS));
    const size_t filters = state->filters.columns;
    const size_t count = block->end - block->first;
    float *patches[MOST_BLOCK_ROWS] = {gather_patches(plan, block, scratch)};
    for (size_t i = 1; i < count; i++)
        patches[i] = patches[0] + i * padded_stride(state->depth);
    for (size_t f = 0; f < filters; f++) {
        float sums[MOST_BLOCK_ROWS];
        plan->kernels->dot_rows(sums, floats_of(plan->in[INPUT_WEIGHTS]) + f * state->depth,
                                &(ScatteredRows){patches, 0, count, state->depth, DTYPE_F32, 0});
        for (size_t i = 0; i < count; i++)
            product.out[i * filters + f] = sums[i] + (bias ? bias[f] : 0);
    }
    product_finish(plan->kernels, &product, 0, count * filters);
}

void conv_filter(const Kernels *kernels, const Depthwise *job, Tap *taps)
{
    const Product *product = &job->product;
    const bool clamps = !product->residual && activation_is_clamp(product->activation);
    const WindowFilter filter = {.weights = job->weights,
                                 .members = job->weights.depth / job->window->kernel_size,
                                 .bias = job->bias,
                                 .activation = clamps ? product->activation : ACTIVATION_NONE};
    for (size_t pixel = job->pixels.begin; pixel < job->pixels.end;) {
        WindowRun run = window_run(job->window, pixel, job->pixels.end, taps);
        run.image = job->image;
        for (size_t i = 0; i < run.tap_count; i++)
            taps[i].offset -= job->skipped;
        const size_t at = (pixel - job->pixels.begin) * run.channels;
        kernels->window_filter(product->out + at, &run, &filter);
        if (!clamps)
            product_finish(kernels, product, at, run.windows * run.channels);
        pixel += run.windows;
    }
}

static void filter_block(const OpPlan *plan, const ConvBlock *block, Tap *taps)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Depthwise job = {.window = &state->window,
                           .weights = rhs_matrix(&state->filters, plan, 0),
                           .bias = floats_of(op_input(plan, INPUT_BIAS)),
                           .image = floats_of(plan->in[0]),
                           .pixels = {block->first, block->end},
                           .product = block->product};
    conv_filter(plan->kernels, &job, taps);
}

static void transform_block(const OpPlan *plan, const ConvBlock *block, float *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const Winograd job = {.kernels = plan->kernels,
                          .window = &state->window,
                          .image = floats_of(plan->in[0]),
                          .filters = rhs_matrix(&state->filters, plan, 0),
                          .bias = floats_of(op_input(plan, INPUT_BIAS)),
                          .product = epilogue_product(&state->epilogue, plan),
                          .tiles = {block->first, block->end},
                          .panels = {block->first_panel, block->end_panel}};
    winograd_run(&job, scratch);
}

static ConvBlock block_of(const OpPlan *plan, size_t item, char *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const size_t blocks = divide_up(state->pixels, state->block);
    const size_t panels = divide_up(state->filters.columns, plan->kernels->panel_width);
    const size_t part = item / blocks % state->parts;
    ConvBlock block = {.first = item % blocks * state->block,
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

static void quantize_block(const OpPlan *plan, const ConvBlock *block)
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

void conv_compute_block(const OpPlan *plan, size_t item, void *scratch)
{
    const ConvState *state = OP_STATE(const ConvState, plan);
    const ConvBlock block = block_of(plan, item, scratch);
    if (state->method == METHOD_DEPTHWISE)
        filter_block(plan, &block, scratch);
    else if (state->method == METHOD_DOTS)
        dot_block(plan, &block, scratch);
    else if (state->method == METHOD_WINOGRAD)
        transform_block(plan, &block, scratch);
    else
        multiply_block(plan, &block, scratch);
    if (state->out_how.dtype)
        quantize_block(plan, &block);
}
