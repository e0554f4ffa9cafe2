/* Sliding windows, with a channel in each lane. */
#include <math.h>

#include "engine/kernels/vector/vec.h"

enum {
    WINDOWS_AT_ONCE = 4
};

typedef enum {
    BLEND_FILTER,
    BLEND_MAX,
    BLEND_SUM,
} Blend;

/* Up to a vector of channels, for every window of a run. */
typedef struct {
    float *out;
    const float *image;
    const float *weights;
    Vec start;
} Strip;

INLINE void blend_windows(const WindowRun *run, const Strip *strip, size_t first, int windows,
                          size_t lanes, Blend blend)
{
    Vec sums[WINDOWS_AT_ONCE];
    UNROLLED_FOR (int w = 0; w < windows; w++)
        sums[w] = strip->start;
    for (size_t t = 0; t < run->tap_count; t++) {
        const float *pixel = strip->image + first * run->step + run->taps[t].offset;
        const Vec weight = blend == BLEND_FILTER
                               ? vec_load(strip->weights + run->taps[t].index * PANEL_WIDTH)
                               : vec_zero();
        UNROLLED_FOR (int w = 0; w < windows; w++) {
            const Vec x = vec_load_n(pixel + w * run->step, lanes);
            if (blend == BLEND_MAX)                                   /* which keeps a NaN */
                sums[w] = vec_select(x == x, vec_max(x, sums[w]), x); // NOLINT(misc-redundant-*)
            else
                sums[w] = blend == BLEND_SUM ? sums[w] + x : vec_fma(x, weight, sums[w]);
        }
    }
    UNROLLED_FOR (int w = 0; w < windows; w++)
        vec_store_n(strip->out + (first + w) * run->channels, sums[w], lanes);
}

INLINE void blend_channels(float *out, const WindowRun *run, size_t first, int windows,
                           const Packed *filter, const float *bias, Blend blend)
{
    for (size_t c = 0; c < run->channels; c += VEC_LANES) {
        const size_t lanes = run->channels - c;
        Strip strip = {.out = out + c, .image = run->image + c};
        strip.start =
            bias ? vec_load_n(bias + c, lanes) : vec_splat(blend == BLEND_MAX ? -INFINITY : 0);
        if (blend == BLEND_FILTER)
            strip.weights = (const float *)packed_panel(filter, c / PANEL_WIDTH) + c % PANEL_WIDTH;
        if (lanes >= VEC_LANES)
            blend_windows(run, &strip, first, windows, VEC_LANES, blend);
        else
            blend_windows(run, &strip, first, windows, lanes, blend);
    }
}

INLINE void blend_run(float *out, const WindowRun *given, const Packed *filter, const float *bias,
                      Blend blend)
{
    const WindowRun run = *given; /* a copy, which stores cannot change */
    size_t first = 0;
    for (; first + WINDOWS_AT_ONCE <= run.windows; first += WINDOWS_AT_ONCE)
        blend_channels(out, &run, first, WINDOWS_AT_ONCE, filter, bias, blend);
    for (; first < run.windows; first++)
        blend_channels(out, &run, first, 1, filter, bias, blend);
}

void KERNEL(window_filter)(float *out, const WindowRun *run, const Packed *filter,
                           const float *bias)
{
    blend_run(out, run, filter, bias, BLEND_FILTER);
}

void KERNEL(window_max)(float *out, const WindowRun *run)
{
    blend_run(out, run, NULL, NULL, BLEND_MAX);
}

void KERNEL(window_sum)(float *out, const WindowRun *run)
{
    blend_run(out, run, NULL, NULL, BLEND_SUM);
}

void KERNEL(window_copy)(float *out, size_t out_stride, const WindowRun *given)
{
    const WindowRun run = *given;
    const Tap *const end = run.taps + run.tap_count;
    for (const Tap *tap = run.taps; tap < end;) {
        /* Taps that are neighbours both in the image and in the window are copied as one. */
        const Tap first = *tap;
        size_t count = 1;
        for (tap++; tap < end && tap->index == first.index + count &&
                    tap->offset == first.offset + count * run.channels;
             tap++)
            count++;
        const size_t n = count * run.channels;
        for (size_t w = 0; w < run.windows; w++) {
            const float *from = run.image + w * run.step + first.offset;
            float *to = out + w * out_stride + first.index * run.channels;
            for (size_t i = 0; i < n; i += VEC_LANES)
                vec_store_n(to + i, vec_load_n(from + i, n - i), n - i);
        }
    }
}
