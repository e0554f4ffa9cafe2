#include "engine/ops/conv/winograd.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    LEAST_CHANNELS = 16,    /* and filters; with fewer, the transforms cost what they save */
    MOST_PAIRS = 512 * 512, /* of the two; larger layers have few pixels, and are bound by memory */
    BIASED_POINT = 5,       /* whose product is added once to each of a tile's results */
    TILE_RESULTS = 4,
};

/* Such weights are those of a quantised layer, whose sums must stay exact. */
static bool are_whole(const Tensor *weights)
{
    const float *values = floats_of(weights);
    for (size_t i = shape_count(&weights->shape); i > 0; i--) {
        if (values[i - 1] != rintf(values[i - 1]))
            return false;
    }
    return true;
}

bool winograd_suits(const Window *window, const Tensor *weights)
{
    const size_t filters = dim(weights, 0);
    const size_t channels = dim(weights, -1);
    bool suits = window->rank == 2 && size_min(filters, channels) >= LEAST_CHANNELS &&
                 filters * channels <= MOST_PAIRS && channels % packed_group(DTYPE_BF16) == 0;
    for (const WindowAxis *axis = window->axes + 1; axis < window->axes + WINDOW_AXES; axis++)
        suits &= axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
    return suits && !are_whole(weights);
}

/* Three weights that lie `step` apart become four factors. */
static void to_factors(double *v, size_t step)
{
    const double ends = v[0] + v[2 * step];
    v[3 * step] = v[2 * step];
    v[2 * step] = (ends - v[step]) / 2;
    v[step] = (ends + v[step]) / 2;
}

void winograd_filters(float *out, const Tensor *weights)
{
    const size_t channels = dim(weights, -1);
    for (size_t filter = 0; filter < dim(weights, 0); filter++) {
        const float *from = floats_of(weights) + filter * 9 * channels;
        for (size_t c = 0; c < channels; c++) {
            double v[WINOGRAD_POINTS];
            for (size_t row = 0; row < 3; row++) {
                for (size_t i = 0; i < 3; i++)
                    v[row * WINOGRAD_SIDE + i] = from[(row * 3 + i) * channels + c];
                to_factors(v + row * WINOGRAD_SIDE, 1);
            }
            for (size_t i = 0; i < WINOGRAD_SIDE; i++)
                to_factors(v + i, WINOGRAD_SIDE);
            for (size_t i = 0; i < WINOGRAD_POINTS; i++)
                out[(filter * WINOGRAD_POINTS + i) * channels + c] = (float)v[i];
        }
    }
}

static size_t tiles_along(const Window *window, int axis)
{
    return divide_up((size_t)window->axes[axis].output, 2);
}

size_t winograd_tiles(const Window *window, size_t batch)
{
    return batch * tiles_along(window, 1) * tiles_along(window, 2);
}

/* The points' factors, their products for one panel, and room for a pixel or a filter. */
size_t winograd_scratch_bytes(const Kernels *kernels, const Window *window, size_t tiles)
{
    const size_t floats = WINOGRAD_POINTS * (padded_stride(tiles * window->channels) +
                                             padded_stride(tiles * kernels->panel_width));
    return (floats + size_max(WINOGRAD_POINTS * window->channels, kernels->panel_width)) *
           sizeof(float);
}

/* Where a tile's first result is. */
typedef struct {
    int64_t image;
    int64_t row;
    int64_t column;
} Corner;

static Corner corner_of(const Window *window, size_t tile)
{
    const size_t line = tile / tiles_along(window, 2);
    return (Corner){.image = (int64_t)(line / tiles_along(window, 1)),
                    .row = 2 * (int64_t)(line % tiles_along(window, 1)),
                    .column = 2 * (int64_t)(tile % tiles_along(window, 2))};
}

/* Finds a tile's 4x4 pixels, with `padding` for those outside the image. */
static void find_inputs(const Winograd *job, size_t tile, const float *padding,
                        const float *pixels[WINOGRAD_POINTS])
{
    const WindowAxis *down = &job->window->axes[1];
    const WindowAxis *across = &job->window->axes[2];
    const Corner corner = corner_of(job->window, tile);
    for (int i = 0; i < WINOGRAD_POINTS; i++) {
        const int64_t row = corner.row + i / WINOGRAD_SIDE - down->pad_begin;
        const int64_t column = corner.column + i % WINOGRAD_SIDE - across->pad_begin;
        const int64_t pixel = (corner.image * down->input + row) * across->input + column;
        const bool is_inside =
            row >= 0 && row < down->input && column >= 0 && column < across->input;
        pixels[i] = is_inside ? job->image + pixel * job->window->channels : padding;
    }
}

/* Finds its 2x2 results from one filter on, with `spare` for those past the image's edge. */
static void find_results(const Winograd *job, size_t tile, size_t filter, float *spare,
                         float *pixels[TILE_RESULTS])
{
    const int64_t height = job->window->axes[1].output;
    const int64_t width = job->window->axes[2].output;
    const Corner corner = corner_of(job->window, tile);
    for (int i = 0; i < TILE_RESULTS; i++) {
        const int64_t row = corner.row + i / 2;
        const int64_t column = corner.column + i % 2;
        const int64_t pixel = (corner.image * height + row) * width + column;
        pixels[i] = row < height && column < width
                        ? job->product.out + pixel * job->filters.columns + filter
                        : spare;
    }
}

static void finish_results(const Winograd *job, float *const *pixels, const float *spare, size_t n)
{
    for (int i = 0; i < TILE_RESULTS; i++) {
        if (pixels[i] != spare)
            product_finish(job->kernels, &job->product, (size_t)(pixels[i] - job->product.out), n);
    }
}

/* Undoes to_factors for the values that lie `step` apart, and adds up the sizes that it subtracts.
 */
static void to_weights(double *v, double *sizes, size_t step)
{
    v[step] -= v[2 * step];
    v[2 * step] = v[3 * step];
    sizes[step] += sizes[2 * step];
    sizes[2 * step] = sizes[3 * step];
}

/* Gives a filter's 3x3 weights at the first points of [4, 4, channels]. One that is within the
 * rounding of its factors counts as 0. */
static void recover_filter(const Winograd *job, size_t filter, float *out)
{
    const size_t channels = job->window->channels;
    packed_read_column(&job->filters, filter, out);
    for (float *channel = out; channel < out + channels; channel++) {
        double v[WINOGRAD_POINTS];
        double sizes[WINOGRAD_POINTS];
        for (size_t i = 0; i < WINOGRAD_POINTS; i++)
            sizes[i] = fabs(v[i] = channel[i * channels]);
        for (size_t i = 0; i < WINOGRAD_POINTS; i += WINOGRAD_SIDE)
            to_weights(v + i, sizes + i, 1);
        for (size_t i = 0; i < WINOGRAD_SIDE; i++)
            to_weights(v + i, sizes + i, WINOGRAD_SIDE);
        for (size_t i = 0; i < WINOGRAD_POINTS; i++)
            channel[i * channels] = fabs(v[i]) > sizes[i] * FLT_EPSILON / 2 ? (float)v[i] : 0;
    }
}

/* The transforms subtract an infinite input from itself, and can overflow where the convolution
 * does not. So a result that is not finite is summed again as it is defined. */
static void sum_directly(const Winograd *job, size_t tile, size_t filter, const float *weights)
{
    const size_t channels = job->window->channels;
    const float *inputs[WINOGRAD_POINTS];
    float *results[TILE_RESULTS];
    find_inputs(job, tile, NULL, inputs);
    find_results(job, tile, filter, NULL, results);
    for (int i = 0; i < TILE_RESULTS; i++) {
        if (!results[i] || isfinite(*results[i]))
            continue;
        float sum = job->bias ? job->bias[filter] : 0;
        for (int tap = 0; tap < 9 && !isnan(sum); tap++) {
            const int point = tap / 3 * WINOGRAD_SIDE + tap % 3;
            float *pixel = (float *)inputs[point + i / 2 * WINOGRAD_SIDE + i % 2];
            float term = 0;
            job->kernels->dot_rows(
                &term, weights + point * channels,
                &(ScatteredRows){&pixel, 0, pixel != NULL, channels, DTYPE_F32, 0});
            sum += term;
        }
        *results[i] = sum;
    }
}

/* `products` has those of every tile for one panel of filters. */
static void write_tiles(const Winograd *job, Interval filters, const float *products, size_t stride,
                        float *spare)
{
    const size_t n = filters.end - filters.begin;
    float *pixels[TILE_RESULTS];
    size_t tile = job->tiles.begin;
    size_t first_unfinished = job->tiles.end;
    for (; tile < job->tiles.end; tile++, products += job->filters.width) {
        find_results(job, tile, filters.begin, spare, pixels);
        if (!job->kernels->winograd_results(pixels, products, stride, n))
            first_unfinished = size_min(first_unfinished, tile);
        if (tile < first_unfinished)
            finish_results(job, pixels, spare, n);
    }
    for (size_t f = filters.begin; f < filters.end && first_unfinished < job->tiles.end; f++) {
        recover_filter(job, f, spare);
        for (tile = first_unfinished; tile < job->tiles.end; tile++)
            sum_directly(job, tile, f, spare);
    }
    for (tile = first_unfinished; tile < job->tiles.end; tile++) {
        find_results(job, tile, filters.begin, spare, pixels);
        finish_results(job, pixels, spare, n);
    }
}

void winograd_run(const Winograd *job, float *scratch)
{
    const Packed *filters = &job->filters;
    const size_t channels = job->window->channels;
    const size_t tiles = job->tiles.end - job->tiles.begin;
    const size_t factor_stride = padded_stride(tiles * channels);
    const size_t product_stride = padded_stride(tiles * filters->width);
    float *factors = scratch;
    float *products = factors + WINOGRAD_POINTS * factor_stride;
    float *spare = products + WINOGRAD_POINTS * product_stride;
    memset(spare, 0, channels * sizeof *spare);
    for (size_t i = 0; i < tiles; i++) {
        const float *pixels[WINOGRAD_POINTS];
        find_inputs(job, job->tiles.begin + i, spare, pixels);
        job->kernels->winograd_factors(factors + i * channels, factor_stride, pixels, channels);
    }

    for (size_t panel = job->panels.begin; panel < job->panels.end; panel++) {
        const size_t first = panel * filters->width;
        for (size_t point = 0; point < WINOGRAD_POINTS; point++) {
            const Matmul product = {.a = factors + point * factor_stride,
                                    .a_stride = channels,
                                    .rows = tiles,
                                    .b = packed_slice(filters, panel, point * channels, channels),
                                    .out = products + point * product_stride,
                                    .out_stride = filters->width,
                                    .bias = job->bias && point == BIASED_POINT ? job->bias + first
                                                                               : NULL};
            job->kernels->matmul(&product, 0, 1);
        }
        const Interval columns = {first, size_min(first + filters->width, filters->columns)};
        write_tiles(job, columns, products, product_stride, spare);
    }
}
