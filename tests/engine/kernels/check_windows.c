#include <math.h>

#include "tests/engine/kernels/checks.h"

enum {
    PLACES = 5,
    PIXELS = 20, /* just enough for the windows below */
};

/* Seven windows, two pixels apart, that lack one of their places. */
static void check_run(Check *check, size_t channels, size_t members)
{
    const Kernels *kernels = check->kernels;
    const Tap taps[] = {{0, 0}, {channels, 1}, {2 * channels, 3}, {7 * channels, 4}};
    float *image = check_floats(check, PIXELS * channels, 1);
    image[3 * channels] = NAN;
    const WindowRun run = {image, channels, taps, COUNT_OF(taps), 7, 2 * channels};
    const float *weights = check_floats(check, PLACES * members * channels, 1);
    const float *bias = check_floats(check, channels, 8);
    Packed filter = packed_describe(DTYPE_F32, PLACES * members, channels, kernels->panel_width);
    filter.data = check_memory(packed_bytes(&filter));
    kernels->pack_rows(&filter, weights, channels);

    const size_t n = run.windows * channels;
    float *filtered = check_floats(check, n, 1);
    float *largest = check_floats(check, n, 1);
    float *sums = check_floats(check, n, 1);
    float *patches = check_floats(check, n * PLACES, 0);
    const Activation activation = channels % 3 ? ACTIVATION_NONE : ACTIVATION_RELU6;
    kernels->window_filter(filtered, &run, &(WindowFilter){filter, members, bias, activation});
    kernels->window_max(largest, &run);
    kernels->window_sum(sums, &run);
    kernels->window_copy(patches, PLACES * channels, &run);

    for (size_t i = 0; i < n; i++) {
        const size_t c = i % channels;
        const float *patch = patches + i / channels * PLACES * channels + c;
        double dot = bias[c];
        double most = -INFINITY;
        double sum = 0;
        for (const Tap *tap = taps; tap < taps + COUNT_OF(taps); tap++) {
            const float *pixel = image + i / channels * run.step + tap->offset;
            const double x = pixel[c];
            for (size_t k = 0; k < members; k++)
                dot += (double)pixel[c - c % members + k] *
                       weights[(tap->index * members + k) * channels + c];
            most = x > most || isnan(x) ? x : most;
            sum += x;
            check_close(check, "window_copy", channels, patch[tap->index * channels], x, 0);
        }
        check_close(check, "window_copy's gap", channels, patch[2 * channels], 0, 0);
        check_close(check, "window_filter", channels, filtered[i],
                    channels % 3 || isnan(dot) ? dot : fmin(fmax(dot, 0), 6),
                    3e-6 * (double)members);
        check_close(check, "window_max", channels, largest[i], most, 0);
        check_close(check, "window_sum", channels, sums[i], sum, 1e-6);
    }
}

/* With a filter whose only weight is a 1 in its middle, the two transforms give the middle pixels.
 */
static void check_winograd(Check *check, size_t n)
{
    static const float weight_factors[WINOGRAD_SIDE] = {0, 0.5F, -0.5F, 0};
    static const size_t middle[] = {5, 6, 9, 10};
    const float *image = check_floats(check, WINOGRAD_POINTS * n, 1);
    float *factors = check_floats(check, WINOGRAD_POINTS * n, 1);
    float *out = check_floats(check, 4 * n, 1);
    const float *pixels[WINOGRAD_POINTS];
    for (size_t i = 0; i < WINOGRAD_POINTS; i++)
        pixels[i] = image + i * n;
    check->kernels->winograd_factors(factors, n, pixels, n);
    for (size_t i = 0; i < WINOGRAD_POINTS * n; i++)
        factors[i] *= weight_factors[i / n / WINOGRAD_SIDE] * weight_factors[i / n % WINOGRAD_SIDE];
    check->kernels->winograd_results((float *[]){out, out + n, out + 2 * n, out + 3 * n}, factors,
                                     n, n);
    for (size_t i = 0; i < 4 * n; i++)
        check_close(check, "winograd", n, out[i], pixels[middle[i / n]][i % n], 1e-6);
}

static void check_affine(Check *check, size_t n)
{
    const float *x = check_floats(check, n, 3);
    const float *scales = n % 3 == 0 ? NULL : check_floats(check, n, 3);
    const float *shifts = n % 5 == 0 ? NULL : check_floats(check, n, 3);
    float *each = check_floats(check, n, 1);
    float *uniform = check_floats(check, n, 1);
    check->kernels->affine(each, x, n, scales, shifts);
    check->kernels->affine_uniform(uniform, x, n, 3, -2);
    for (size_t i = 0; i < n; i++) {
        check_close(check, "affine", n, each[i],
                    x[i] * (scales ? scales[i] : 1) + (shifts ? shifts[i] : 0), 0);
        check_close(check, "affine_uniform", n, uniform[i], x[i] * 3 - 2, 0);
    }
}

void check_windows(Check *check)
{
    for (size_t n = 1; n <= LONGEST_ROW; n++, check_release()) {
        check_run(check, n, 1);
        for (size_t members = 4; members <= 8 && n % members == 0; members *= 2)
            check_run(check, n, members);
        check_winograd(check, n);
        check_affine(check, n);
    }
}
