/* Sliding windows, with a channel in each lane. */
#include <math.h>

#include "engine/kernels/vector/vec.h"

enum {
    WINDOWS_AT_ONCE = 4
};

typedef enum {
    BLEND_MAX,
    BLEND_SUM,
    BLEND_FILTER,
} Blend;

typedef struct {
    WindowRun run; /* a copy, which stores cannot change */
    float *out;
    const char *filter;
    size_t panel_bytes;
    const float *bias;
    float least; /* of a filter's results */
    float most;
} Job;

/* For each channel from `c` on, one member of its group. A group starts at `pixel`. */
INLINE Vec load_member(const float *pixel, size_t c, size_t lanes, int members, int member)
{
    if (members == 1)
        return vec_load_n(pixel + c, lanes);
#if VEC_LANES > 4
    int32_t sources[VEC_LANES];
    UNROLLED_FOR (int i = 0; i < VEC_LANES; i++)
        sources[i] = i - i % members + member;
    return vec_permute(vec_load_n(pixel + c, lanes), sources);
#else
    return vec_splat(pixel[c - c % members + member]);
#endif
}

/* Computes `windows` windows from `first`, for `vectors` vectors of channels from `c`. Each vector
 * has `lanes` channels. */
INLINE void blend_tile(const Job *job, size_t first, int windows, size_t c, int vectors,
                       size_t lanes, Blend blend, int members)
{
    const WindowRun *run = &job->run;
    Vec sums[WINDOWS_AT_ONCE][TILE_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const Vec start = job->bias ? vec_load_n(job->bias + c + v * VEC_LANES, lanes)
                                    : vec_splat(blend == BLEND_MAX ? -INFINITY : 0);
        UNROLLED_FOR (int w = 0; w < windows; w++)
            sums[w][v] = start;
    }
    const size_t column = c / PANEL_WIDTH * job->panel_bytes + c % PANEL_WIDTH * sizeof(float);
    for (const Tap *tap = run->taps; tap < run->taps + run->tap_count; tap++) {
        const float *pixels[WINDOWS_AT_ONCE];
        const char *weights =
            blend == BLEND_FILTER
                ? job->filter + column + tap->index * members * PANEL_WIDTH * sizeof(float)
                : NULL;
        /* Keeps these in registers, where the compiler would work out each address anew. */
        __asm__("" : "+r"(weights));
        UNROLLED_FOR (int w = 0; w < windows; w++) {
            pixels[w] = run->image + (first + w) * run->step + c + tap->offset;
            __asm__("" : "+r"(pixels[w]));
        }
        UNROLLED_FOR (int i = 0; i < vectors * members; i++) {
            const int v = i / members;
            const size_t at = (i % members * TILE_VECTORS + v) * sizeof(Vec);
            const Vec weight = blend == BLEND_FILTER ? vec_load(weights + at) : vec_splat(1);
            UNROLLED_FOR (int w = 0; w < windows; w++) {
                const Vec x = load_member(pixels[w], v * VEC_LANES, lanes, members, i % members);
                /* The comparison fails only for NaN, which is then kept. */
                sums[w][v] = blend == BLEND_MAX
                                 ? vec_select(x >= -INFINITY, vec_max(x, sums[w][v]), x)
                                 : vec_fma(x, weight, sums[w][v]);
            }
        }
    }
    UNROLLED_FOR (int w = 0; w < windows; w++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const Vec y =
                blend == BLEND_FILTER ? vec_clamp(sums[w][v], job->least, job->most) : sums[w][v];
            vec_store_n(job->out + (first + w) * run->channels + c + v * VEC_LANES, y, lanes);
        }
    }
}

INLINE void blend_channels(const Job *job, size_t first, int windows, Blend blend, int members)
{
    const size_t channels = job->run.channels;
    size_t c = 0;
    for (; c + PANEL_WIDTH <= channels && members == 1; c += PANEL_WIDTH)
        blend_tile(job, first, windows, c, TILE_VECTORS, VEC_LANES, blend, members);
    for (; c + 2 * VEC_LANES <= channels; c += 2 * VEC_LANES)
        blend_tile(job, first, windows, c, 2, VEC_LANES, blend, members);
    for (; c < channels; c += VEC_LANES)
        blend_tile(job, first, windows, c, 1, channels - c, blend, members);
}

INLINE void blend_run(const Job *job, Blend blend, int members)
{
    size_t first = 0;
    for (; first + WINDOWS_AT_ONCE <= job->run.windows; first += WINDOWS_AT_ONCE)
        blend_channels(job, first, WINDOWS_AT_ONCE, blend, members);
    for (; first < job->run.windows; first++)
        blend_channels(job, first, 1, blend, members);
}

void KERNEL(window_filter)(float *out, const WindowRun *run, const WindowFilter *filter)
{
    const Job job = {*run,
                     out,
                     filter->weights.data,
                     filter->weights.panel_bytes,
                     filter->bias,
                     .least = filter->activation == ACTIVATION_NONE ? -INFINITY : 0,
                     .most = filter->activation == ACTIVATION_RELU6 ? 6 : INFINITY};
    if (filter->members == 1)
        blend_run(&job, BLEND_FILTER, 1);
    else if (filter->members == 4)
        blend_run(&job, BLEND_FILTER, 4);
    else
        blend_run(&job, BLEND_FILTER, 8);
}

void KERNEL(window_max)(float *out, const WindowRun *run)
{
    blend_run(&(Job){.run = *run, .out = out}, BLEND_MAX, 1);
}

void KERNEL(window_sum)(float *out, const WindowRun *run)
{
    blend_run(&(Job){.run = *run, .out = out}, BLEND_SUM, 1);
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
        const float *from = run.image + first.offset;
        float *to = out + first.index * run.channels;
        const size_t whole = n - n % VEC_LANES;
        for (size_t w = 0; w < run.windows && whole > 0; w++) {
            for (size_t i = 0; i < whole; i += VEC_LANES)
                vec_store(to + w * out_stride + i, vec_load(from + w * run.step + i));
        }
        for (size_t w = 0; w < run.windows && whole < n; w++)
            vec_store_masked(to + w * out_stride + whole,
                             vec_load_masked(from + w * run.step + whole, n - whole, 0), n - whole);
    }
}
