/* Arithmetic on pairs of elements, and over series of them. */
#include "engine/kernels/vector/functions.h"

enum {
    CHAINS = 4 /* independent results, which hide an operation's latency */
};

INLINE Vec larger(Vec a, Vec b)
{
    return vec_select(a != a, a, vec_max(a, b)); // NOLINT(misc-redundant-expression)
}

INLINE Vec smaller(Vec a, Vec b)
{
    return -larger(-a, -b);
}

INLINE Vec power(Vec a, Vec b)
{
    const Vec usual = vec_select(b == 2, a * a, a * a * a);
    const VecInt is_rare = (b != 2) & (b != 3);
    if (!vec_any_above(vec_select(is_rare, vec_splat(1), vec_zero()), vec_zero()))
        return usual;
    float bases[VEC_LANES];
    float exponents[VEC_LANES];
    vec_store(bases, a);
    vec_store(exponents, b);
    for (int i = 0; i < VEC_LANES; i++)
        bases[i] = powf(bases[i], exponents[i]);
    return vec_select(is_rare, vec_load(bases), usual);
}

INLINE Vec apply(Vec a, Vec b, Combination combination)
{
    switch (combination) {
    case COMBINE_ADD:
        return a + b;
    case COMBINE_SUBTRACT:
        return a - b;
    case COMBINE_MULTIPLY:
        return a * b;
    case COMBINE_DIVIDE:
        return a / b;
    case COMBINE_MAX:
        return larger(a, b);
    case COMBINE_MIN:
        return smaller(a, b);
    case COMBINE_PRELU:
        return vec_select(a < 0, a * b, a);
    default:
        return power(a, b);
    }
}

INLINE void combine_rows(float *out, Pairs pairs, Combination combination)
{
    const size_t n = pairs.length;
    for (size_t row = 0; row < pairs.rows; row++, out += n) {
        const float *a = pairs.a.data + row * pairs.a.row_stride;
        const float *b = pairs.b.data + row * pairs.b.row_stride;
        const Vec first_a = vec_splat(*a);
        const Vec first_b = vec_splat(*b);
        for (size_t i = 0; i < n; i += VEC_LANES) {
            const Vec left = pairs.a.repeats ? first_a : vec_load_n(a + i, n - i);
            const Vec right = pairs.b.repeats ? first_b : vec_load_n(b + i, n - i);
            vec_store_n(out + i, apply(left, right, combination), n - i);
        }
    }
}

#define COMBINE_CASE(constant)                                                                     \
    case constant:                                                                                 \
        combine_rows(out, *pairs, constant);                                                       \
        break

void KERNEL(combine)(float *out, const Pairs *pairs, Combination combination)
{
    switch (combination) {
        COMBINE_CASE(COMBINE_ADD);
        COMBINE_CASE(COMBINE_SUBTRACT);
        COMBINE_CASE(COMBINE_MULTIPLY);
        COMBINE_CASE(COMBINE_DIVIDE);
        COMBINE_CASE(COMBINE_MAX);
        COMBINE_CASE(COMBINE_MIN);
        COMBINE_CASE(COMBINE_PRELU);
    default:
        combine_rows(out, *pairs, COMBINE_POWER);
    }
}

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
        return fold == FOLD_MAX ? larger(a, b) : smaller(a, b);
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

INLINE float fold_along(const float *x, size_t n, float shift, Fold fold)
{
    Vec chains[CHAINS] = {no_terms(fold), no_terms(fold), no_terms(fold), no_terms(fold)};
    size_t i = 0;
    for (; i + CHAINS * VEC_LANES <= n; i += CHAINS * VEC_LANES) {
        UNROLLED_FOR (size_t c = 0; c < CHAINS; c++) {
            const Vec next = terms(x + i + c * VEC_LANES, VEC_LANES, vec_splat(shift), fold);
            chains[c] = join(chains[c], next, fold);
        }
    }
    Vec all = join(join(chains[0], chains[1], fold), join(chains[2], chains[3], fold), fold);
    for (; i < n; i += VEC_LANES)
        all = join(all, terms(x + i, n - i, vec_splat(shift), fold), fold);
    UNROLLED_FOR (int lanes = VEC_LANES; lanes > 1; lanes /= 2)
        all = join(vec_zip_low(all, all), vec_zip_high(all, all), fold);
    return all[0];
}

INLINE void fold_each(float *out, Series series, const float *shifts, Fold fold)
{
    const size_t count = series.count;
    if (series.step == 1) {
        for (size_t i = 0; i < count; i++)
            out[i] = fold_along(series.data + i * series.stride, series.length,
                                shifts ? shifts[i] : 0, fold);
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

#define FOLD_CASE(constant)                                                                        \
    case constant:                                                                                 \
        fold_each(out, *series, NULL, constant);                                                   \
        break

void KERNEL(fold)(float *out, const Series *series, Fold fold)
{
    switch (fold) {
        FOLD_CASE(FOLD_SUM);
        FOLD_CASE(FOLD_MAGNITUDES);
        FOLD_CASE(FOLD_SQUARES);
        FOLD_CASE(FOLD_PRODUCT);
        FOLD_CASE(FOLD_MAX);
        FOLD_CASE(FOLD_MIN);
    case FOLD_LOG_SUM_EXP:
        log_sum_exp(out, series);
    }
}
