/* Sums, products and extremes of series of numbers. */
#include <stdalign.h>

#include "engine/kernels/vector/vec_math.h"

enum {
    CHAINS = 4,          /* independent results, which hide an operation's latency */
    SHORT_AT_ONCE = 256, /* series that are turned to lie side by side */
};

/* The element that leaves a fold as it is. */
INLINE float neutral(Fold fold)
{
    if (fold == FOLD_MAX || fold == FOLD_LOG_SUM_EXP)
        return -INFINITY;
    return fold == FOLD_MIN ? INFINITY : (float)(fold == FOLD_PRODUCT);
}

INLINE Vec join(Vec a, Vec b, Fold fold)
{
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return fold == FOLD_MAX ? vec_larger(a, b) : vec_smaller(a, b);
    return fold == FOLD_PRODUCT ? a * b : a + b;
}

/* What at most `n` elements add to a fold. Exponentials are taken of x - shift. */
INLINE Vec terms(const float *x, size_t n, Vec shift, Fold fold)
{
    const Vec v = vec_load_or(x, n, neutral(fold));
    if (fold == FOLD_LOG_SUM_EXP)
        return vec_exp(v - shift);
    return fold == FOLD_SQUARES ? v * v : fold == FOLD_MAGNITUDES ? vec_abs(v) : v;
}

INLINE Vec no_terms(Fold fold)
{
    return vec_splat(fold == FOLD_LOG_SUM_EXP ? 0 : neutral(fold));
}

/* Leaves a part of the fold in each lane. */
INLINE Vec fold_lanes(const float *x, size_t n, float shift, Fold fold)
{
    Vec all = no_terms(fold);
    size_t i = 0;
    if (n >= CHAINS * VEC_LANES) {
        Vec chains[CHAINS] = {all, all, all, all};
        for (; i + CHAINS * VEC_LANES <= n; i += CHAINS * VEC_LANES) {
            UNROLLED_FOR (size_t c = 0; c < CHAINS; c++) {
                const Vec next = terms(x + i + c * VEC_LANES, VEC_LANES, vec_splat(shift), fold);
                chains[c] = join(chains[c], next, fold);
            }
        }
        all = join(join(chains[0], chains[1], fold), join(chains[2], chains[3], fold), fold);
    }
    for (; i < n; i += VEC_LANES)
        all = join(all, terms(x + i, n - i, vec_splat(shift), fold), fold);
    return all;
}

/* The lanes of many series are joined at once, each series in the same order. */
INLINE void fold_along(float *out, Series series, const float *shifts, Fold fold)
{
    for (size_t first = 0; first < series.count; first += VEC_LANES) {
        Vec all[VEC_LANES];
        const float *x = series.data + first * series.stride;
        if (!shifts && series.length < VEC_LANES && first + VEC_LANES <= series.count) {
            UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++)
                all[i] = join(no_terms(fold),
                              terms(x + i * series.stride, series.length, vec_zero(), fold), fold);
        } else {
            for (size_t i = 0; i < VEC_LANES; i++)
                all[i] = first + i < series.count ? fold_lanes(x + i * series.stride, series.length,
                                                               shifts ? shifts[first + i] : 0, fold)
                                                  : vec_zero();
        }
        UNROLLED_FOR (int half = VEC_LANES / 2; half > 0; half /= 2) {
            UNROLLED_FOR (int i = 0; i < half; i++)
                all[i] = join(vec_zip_low(all[i], all[i + half]),
                              vec_zip_high(all[i], all[i + half]), fold);
        }
        vec_store_n(out + first, all[0], series.count - first);
    }
}

INLINE void fold_each(float *out, Series series, const float *shifts, Fold fold)
{
    const size_t count = series.count;
    if (series.step == 1) {
        fold_along(out, series, shifts, fold);
        return;
    }
    size_t i = 0;
    for (; !shifts && i + CHAINS * VEC_LANES <= count; i += CHAINS * VEC_LANES) {
        Vec chains[CHAINS] = {no_terms(fold), no_terms(fold), no_terms(fold), no_terms(fold)};
        for (size_t k = 0; k < series.length; k++) {
            const float *x = series.data + k * series.step + i;
            UNROLLED_FOR (size_t c = 0; c < CHAINS; c++)
                chains[c] =
                    join(chains[c], terms(x + c * VEC_LANES, VEC_LANES, vec_zero(), fold), fold);
        }
        memcpy(out + i, chains, sizeof chains);
    }
    for (; i < count; i += VEC_LANES) {
        const Vec shift = shifts ? vec_load_n(shifts + i, count - i) : vec_zero();
        Vec all = no_terms(fold);
        for (size_t k = 0; k < series.length; k++)
            all = join(all, terms(series.data + k * series.step + i, count - i, shift, fold), fold);
        vec_store_n(out + i, all, count - i);
    }
}

static void log_sum_exp(float *out, const Series *series)
{
    for (size_t first = 0; first < series->count; first += VEC_LANES) {
        Series part = *series;
        part.data += first * series->stride;
        part.count = size_min(VEC_LANES, series->count - first);
        float shifts[VEC_LANES] = {0};
        KERNEL(fold)(shifts, &part, FOLD_MAX);
        for (size_t i = 0; i < VEC_LANES; i++)
            shifts[i] = isfinite(shifts[i]) ? shifts[i] : 0;
        fold_each(out + first, part, shifts, FOLD_LOG_SUM_EXP);
        for (size_t i = 0; i < part.count; i++)
            out[first + i] = shifts[i] + logf(out[first + i]);
    }
}

static void fold_short(float *out, const Series *series, Fold fold)
{
    alignas(CACHE_LINE) float turned[MOST_INTERLEAVED][SHORT_AT_ONCE];
    for (size_t first = 0; first < series->count; first += SHORT_AT_ONCE) {
        const size_t count = size_min(SHORT_AT_ONCE, series->count - first);
        const Transposition job = {.target = turned,
                                   .source = series->data + first * series->stride,
                                   .rows = series->length,
                                   .columns = count,
                                   .target_stride = SHORT_AT_ONCE,
                                   .source_stride = (ptrdiff_t)series->stride};
        if (!KERNEL(interleave)(&job, sizeof(float)))
            KERNEL(transpose)(&job);
        KERNEL(fold)(out + first, &(Series){turned[0], count, 1, job.rows, SHORT_AT_ONCE}, fold);
    }
}

void KERNEL(fold)(float *out, const Series *series, Fold fold)
{
    if (series->step == 1 && series->length > 1 && series->length <= MOST_INTERLEAVED) {
        fold_short(out, series, fold);
        return;
    }
    switch (fold) {
        SPECIALISED_CASE(FOLD_SUM, fold_each, out, *series, NULL);
        SPECIALISED_CASE(FOLD_MAGNITUDES, fold_each, out, *series, NULL);
        SPECIALISED_CASE(FOLD_SQUARES, fold_each, out, *series, NULL);
        SPECIALISED_CASE(FOLD_PRODUCT, fold_each, out, *series, NULL);
        SPECIALISED_CASE(FOLD_MAX, fold_each, out, *series, NULL);
        SPECIALISED_CASE(FOLD_MIN, fold_each, out, *series, NULL);
    case FOLD_LOG_SUM_EXP:
        log_sum_exp(out, series);
    }
}

static double log_add_exp(double a, double b)
{
    return a == b ? a + M_LN2 : (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

INLINE double fold_real(double total, double x, Fold fold)
{
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return (fold == FOLD_MAX ? total > x : total < x) || isnan(total) ? total : x;
    if (fold == FOLD_LOG_SUM_EXP)
        return log_add_exp(total, x);
    if (fold == FOLD_PRODUCT)
        return total * x;
    return total + (fold == FOLD_SQUARES ? x * x : fold == FOLD_MAGNITUDES ? fabs(x) : x);
}

/* `sign` is the top bit for signed integers, and else 0. */
INLINE uint64_t fold_integer(uint64_t total, uint64_t x, uint64_t sign, Fold fold)
{
    if (fold == FOLD_MAX || fold == FOLD_MIN) {
        const uint64_t flip = sign ^ (UINT64_C(1) << 63);
        const int64_t a = (int64_t)(total ^ flip), b = (int64_t)(x ^ flip);
        return (uint64_t)(fold == FOLD_MAX ? (a > b ? a : b) : (a < b ? a : b)) ^ flip;
    }
    if (fold == FOLD_PRODUCT)
        return total * x;
    return total + (fold == FOLD_SQUARES ? x * x : fold == FOLD_MAGNITUDES && x & sign ? -x : x);
}

INLINE uint64_t integer_at(const void *x, size_t i, bool is_narrow)
{
    return is_narrow ? (uint64_t)((const int32_t *)x)[i] : ((const uint64_t *)x)[i];
}

/* The order of integers makes no difference, so the usual folds into one total are vectorised. */
INLINE void fold_integers(uint64_t *totals, size_t step, const void *x, size_t n, bool is_narrow,
                          uint64_t sign, Fold fold)
{
    if (step != 0) {
        SIMD_FOR (size_t i = 0; i < n; i++)
            totals[i] = fold_integer(totals[i], integer_at(x, i, is_narrow), sign, fold);
        return;
    }
    uint64_t total = *totals;
    if (fold == FOLD_SUM) {
#pragma omp simd reduction(+ : total)
        for (size_t i = 0; i < n; i++)
            total += integer_at(x, i, is_narrow);
    } else if (fold == FOLD_MAX || fold == FOLD_MIN) {
        const uint64_t flip = fold == FOLD_MAX ? sign : ~sign;
        total ^= flip;
#pragma omp simd reduction(max : total)
        for (size_t i = 0; i < n; i++) {
            const uint64_t key = integer_at(x, i, is_narrow) ^ flip;
            total = key > total ? key : total;
        }
        total ^= flip;
    } else {
        for (size_t i = 0; i < n; i++)
            total = fold_integer(total, integer_at(x, i, is_narrow), sign, fold);
    }
    *totals = total;
}

INLINE void fold_typed(void *totals, size_t step, const void *x, size_t n, DType dtype, Fold fold)
{
    const uint64_t top_bit = UINT64_C(1) << 63;
    double *reals = totals;
    if (dtype == DTYPE_F64 && step == 0) {
        for (size_t i = 0; i < n; i++)
            *reals = fold_real(*reals, ((const double *)x)[i], fold);
    } else if (dtype == DTYPE_F64) {
        SIMD_FOR (size_t i = 0; i < n; i++)
            reals[i] = fold_real(reals[i], ((const double *)x)[i], fold);
    } else if (dtype == DTYPE_I32) {
        fold_integers(totals, step, x, n, true, top_bit, fold);
    } else {
        fold_integers(totals, step, x, n, false, dtype == DTYPE_I64 ? top_bit : 0, fold);
    }
}

void KERNEL(fold_numbers)(void *totals, size_t step, const void *x, size_t n, DType dtype,
                          Fold fold)
{
    switch (fold) {
        SPECIALISED_CASE(FOLD_SUM, fold_typed, totals, step, x, n, dtype);
        SPECIALISED_CASE(FOLD_MAGNITUDES, fold_typed, totals, step, x, n, dtype);
        SPECIALISED_CASE(FOLD_SQUARES, fold_typed, totals, step, x, n, dtype);
        SPECIALISED_CASE(FOLD_PRODUCT, fold_typed, totals, step, x, n, dtype);
        SPECIALISED_CASE(FOLD_MAX, fold_typed, totals, step, x, n, dtype);
        SPECIALISED_CASE(FOLD_MIN, fold_typed, totals, step, x, n, dtype);
        SPECIALISED_CASE(FOLD_LOG_SUM_EXP, fold_typed, totals, step, x, n, dtype);
    }
}
