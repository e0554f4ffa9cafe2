/* Windows over one channel, with vectors along its rows. */
#include "engine/kernels/vector/vec_math.h"

enum {
    ROWS_TOGETHER = 4
};

/* Where a vector of a row starts. The last overlaps the one before, which is quicker than a mask.
 */
INLINE size_t start_within(size_t column, size_t width)
{
    return width < VEC_LANES ? 0 : size_min(column, width - VEC_LANES);
}

INLINE void split_row(float *even, float *odd, const float *x, size_t width)
{
    const size_t pairs = width / 2;
    for (size_t column = 0; column < pairs && pairs >= VEC_LANES; column += VEC_LANES) {
        const size_t at = start_within(column, pairs);
        SIMD_FOR (size_t i = 0; i < VEC_LANES; i++) {
            even[at + i] = x[2 * (at + i)];
            odd[at + i] = x[2 * (at + i) + 1];
        }
    }
    for (size_t i = pairs < VEC_LANES ? 0 : 2 * pairs; i < width; i++)
        (i % 2 ? odd : even)[i / 2] = x[i];
}

void KERNEL(plane_copy)(const PlaneCopy *given)
{
    const PlaneCopy job = *given;
    for (size_t row = 0; row < job.rows; row++) {
        const float *x = job.source + row * job.width;
        float *out = job.targets[0] + row * job.pitch;
        if (job.targets[1])
            split_row(out, job.targets[1] + row * job.pitch, x, job.width);
        for (size_t column = 0; column < job.width && !job.targets[1]; column += VEC_LANES) {
            const size_t at = start_within(column, job.width);
            vec_store_n(out + at, vec_load_n(x + at, job.width), job.width);
        }
    }
}

/* The largest is found without regard to NaN, which is noted beside it. */
INLINE void blend_rows(float *out, const PlaneBlend *job, const float *image, size_t lanes,
                       size_t rows, bool weighs)
{
    Vec results[ROWS_TOGETHER];
    VecInt nans[ROWS_TOGETHER] = {0};
    UNROLLED_FOR (size_t r = 0; r < rows; r++)
        results[r] = vec_splat(weighs ? job->bias : -INFINITY);
    for (size_t tap = 0; tap < job->taps; tap++) {
        UNROLLED_FOR (size_t r = 0; r < rows; r++) {
            const Vec x = vec_load_n(image + job->offsets[tap] + r * job->step, lanes);
            results[r] = weighs ? vec_fma(x, vec_splat(job->weights[tap]), results[r])
                                : vec_max(results[r], x);
            if (!weighs)
                nans[r] |= x != x; // NOLINT(misc-redundant-expression)
        }
    }
    UNROLLED_FOR (size_t r = 0; r < rows; r++)
        vec_store_n(out + r * job->width, (Vec)((VecInt)results[r] | nans[r]), lanes);
}

INLINE void blend_plane(float *out, const PlaneBlend *job, bool weighs)
{
    const bool is_large = job->rows >= ROWS_TOGETHER && job->width >= VEC_LANES;
    for (size_t next = 0; next < job->rows; next += is_large ? ROWS_TOGETHER : 1) {
        const size_t row = is_large ? size_min(next, job->rows - ROWS_TOGETHER) : next;
        for (size_t column = 0; column < job->width; column += VEC_LANES) {
            const size_t at = start_within(column, job->width);
            const float *image = job->image + row * job->step + at;
            if (is_large)
                blend_rows(out + row * job->width + at, job, image, VEC_LANES, ROWS_TOGETHER,
                           weighs);
            else
                blend_rows(out + row * job->width + at, job, image, job->width, 1, weighs);
        }
    }
}

void KERNEL(plane_blend)(float *out, const PlaneBlend *given)
{
    const PlaneBlend job = *given;
    if (job.weights)
        blend_plane(out, &job, true);
    else
        blend_plane(out, &job, false);
}
