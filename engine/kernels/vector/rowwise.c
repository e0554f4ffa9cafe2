/* Kernels over one whole row: normalisation, softmax, search. */
#include "engine/kernels/vector/vec_math.h"

enum {
    TOGETHER = EXP_TOGETHER
};

enum {
    NORM_SUMS = 4,
    SOFTMAX_ROWS = 6,
};

/* The mean of x - centre, or of its square. Several sums hide each addition's latency. */
INLINE float mean_about(const float *x, size_t n, float centre, bool squares)
{
    Vec sums[NORM_SUMS] = {0};
    size_t i = 0;
    for (; i + NORM_SUMS * VEC_LANES <= n; i += NORM_SUMS * VEC_LANES) {
        UNROLLED_FOR (size_t v = 0; v < NORM_SUMS; v++) {
            const Vec d = vec_load(x + i + v * VEC_LANES) - centre;
            sums[v] = squares ? vec_fma(d, d, sums[v]) : sums[v] + d;
        }
    }
    Vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i < n; i += VEC_LANES) {
        const Vec d = vec_load_or(x + i, n - i, centre) - centre;
        sum = squares ? vec_fma(d, d, sum) : sum + d;
    }
    return vec_sum(sum) / (float)n;
}

/* Writes at most `n` values, from `at` on. */
INLINE void store_normalized(float *out, const float *x, const Norm *norm, float mean, float scale,
                             size_t at, size_t n)
{
    Vec y = (vec_load_n(x + at, n) - mean) * scale;
    if (norm->weight)
        y *= vec_load_n(norm->weight + at, n);
    if (norm->bias)
        y += vec_load_n(norm->bias + at, n);
    vec_store_n(out + at, y, n);
}

void KERNEL(normalize)(float *out, const float *x, const Norm *norm)
{
    const Norm own = *norm; /* which no store can change */
    const size_t n = own.size;
    const float mean = own.centred ? mean_about(x, n, 0, false) : 0;
    const float scale = 1 / sqrtf(mean_about(x, n, mean, true) + own.epsilon);
    size_t i = 0;
    for (; i + VEC_LANES <= n; i += VEC_LANES)
        store_normalized(out, x, &own, mean, scale, i, VEC_LANES);
    if (i < n)
        store_normalized(out, x, &own, mean, scale, i, n - i);
}

void KERNEL(rotate)(float *x, const float *cosines, const float *sines, size_t half)
{
    for (size_t i = 0; i < half; i += VEC_LANES) {
        const size_t n = half - i;
        const Vec first = vec_load_n(x + i, n);
        const Vec second = vec_load_n(x + half + i, n);
        const Vec cosine = vec_load_n(cosines + i, n);
        const Vec sine = vec_load_n(sines + i, n);
        vec_store_n(x + i, first * cosine - second * sine, n);
        vec_store_n(x + half + i, second * cosine + first * sine, n);
    }
}

INLINE float largest(const float *x, size_t n)
{
    /* Several chains, to hide the comparison's latency. */
    Vec most[TOGETHER];
    UNROLLED_FOR (size_t v = 0; v < TOGETHER; v++)
        most[v] = vec_splat(-INFINITY);
    size_t i = 0;
    for (; i + TOGETHER * VEC_LANES <= n; i += TOGETHER * VEC_LANES) {
        UNROLLED_FOR (size_t v = 0; v < TOGETHER; v++)
            most[v] = vec_max(most[v], vec_load(x + i + v * VEC_LANES));
    }
    for (; i < n; i += VEC_LANES)
        most[0] = vec_max(most[0], vec_load_or(x + i, n - i, -INFINITY));
    UNROLLED_FOR (size_t v = 1; v < TOGETHER; v++)
        most[0] = vec_max(most[0], most[v]);
    return vec_largest(most[0]);
}

/* Replaces each of up to TOGETHER vectors with exp(x * scale). */
typedef void Exponential(Vec *x, size_t count, float scale);

INLINE void exp_closely(Vec *x, size_t count, float scale)
{
    UNROLLED_FOR (size_t v = 0; v < count; v++)
        x[v] *= scale;
    vec_exp_each(x, count);
}

INLINE void exp_roughly(Vec *x, size_t count, float scale)
{
    UNROLLED_FOR (size_t v = 0; v < count; v++)
        x[v] = vec_exp_roughly(x[v], scale);
}

/* The sum of exp((x - most) * scale), for a scale above 0. The terms go to `out`, unless that is
 * NULL. */
INLINE float sum_exponentials(float *out, const float *x, size_t n, float most, float scale,
                              Exponential *exponential)
{
    Vec sum = vec_zero();
    size_t i = 0;
    for (; i + TOGETHER * VEC_LANES <= n; i += TOGETHER * VEC_LANES) {
        Vec terms[TOGETHER];
        UNROLLED_FOR (size_t v = 0; v < TOGETHER; v++)
            terms[v] = vec_load(x + i + v * VEC_LANES) - most;
        exponential(terms, TOGETHER, scale);
        UNROLLED_FOR (size_t v = 0; v < TOGETHER; v++) {
            if (out)
                vec_store(out + i + v * VEC_LANES, terms[v]);
            sum += terms[v];
        }
    }
    for (; i < n; i += VEC_LANES) {
        Vec term = vec_load_or(x + i, n - i, -INFINITY) - most;
        exponential(&term, 1, scale);
        if (out)
            vec_store_n(out + i, term, n - i);
        sum += term;
    }
    return vec_sum(sum);
}

/* A row whose softmax terms are exp((x - most) * scale). */
typedef struct {
    const float *x;
    float most;
    float scale;
} Exponents;

/* May write the row, scaled and biased, to `out`. */
INLINE Exponents find_exponents(float *out, const float *x, size_t n, float scale,
                                const float *bias)
{
    if (!bias && scale > 0)
        return (Exponents){x, largest(x, n), scale};
    Vec most = vec_splat(-INFINITY);
    for (size_t i = 0; i < n; i += VEC_LANES) {
        const Vec added = bias ? vec_load_or(bias + i, n - i, -INFINITY) : vec_zero();
        const Vec score = vec_load_or(x + i, n - i, x[i]) * scale + added;
        vec_store_n(out + i, score, n - i);
        most = vec_max(most, score);
    }
    return (Exponents){out, vec_largest(most), 1};
}

float KERNEL(rough_softmax_terms)(float *x, size_t n, float scale, const float *bias)
{
    const Exponents row = find_exponents(x, x, n, scale, bias);
    return sum_exponentials(x, row.x, n, row.most, row.scale, exp_roughly);
}

/* out = (x - first - second) * scale. */
INLINE void shift_and_scale(float *out, const float *x, size_t n, float first, float second,
                            float scale)
{
    size_t i = 0;
    for (; i + TOGETHER * VEC_LANES <= n; i += TOGETHER * VEC_LANES) {
        UNROLLED_FOR (size_t at = 0; at < TOGETHER * VEC_LANES; at += VEC_LANES)
            vec_store(out + i + at, (vec_load(x + i + at) - first - second) * scale);
    }
    for (; i < n; i += VEC_LANES)
        vec_store_n(out + i, (vec_load_n(x + i, n - i) - first - second) * scale, n - i);
}

/* Gives what the terms are to be multiplied by. */
INLINE float write_terms(float *out, Exponents row, size_t n)
{
    return 1 / sum_exponentials(out, row.x, n, row.most, row.scale, exp_closely);
}

void KERNEL(softmax)(float *out, const float *x, size_t n, float scale, const float *bias)
{
    const float share = write_terms(out, find_exponents(out, x, n, scale, bias), n);
    shift_and_scale(out, out, n, 0, 0, share);
}

/* A pass over a short row must wait for the pass before, so rows take each pass together. */
void KERNEL(softmax_rows)(const SoftmaxRows *job)
{
    const size_t n = job->length;
    for (size_t first = 0; first < job->rows; first += SOFTMAX_ROWS) {
        const size_t count = size_min(SOFTMAX_ROWS, job->rows - first);
        float *const x = job->x + first * job->stride;
        Exponents rows[SOFTMAX_ROWS];
        float shares[SOFTMAX_ROWS];
        for (size_t r = 0; r < count; r++) {
            const float *bias =
                job->bias ? job->bias + (ptrdiff_t)(first + r) * job->bias_stride : NULL;
            rows[r] = find_exponents(x + r * job->stride, x + r * job->stride, n, job->scale, bias);
        }
        for (size_t r = 0; r < count; r++)
            shares[r] = write_terms(x + r * job->stride, rows[r], n);
        for (size_t r = 0; r < count; r++)
            shift_and_scale(x + r * job->stride, x + r * job->stride, n, 0, 0, shares[r]);
    }
}

float KERNEL(log_softmax)(float *out, const float *x, size_t n)
{
    const float most = largest(x, n);
    const float log_sum = logf(sum_exponentials(NULL, x, n, most, 1, exp_closely));
    shift_and_scale(out, x, n, most, log_sum, 1);
    return most + log_sum;
}

size_t KERNEL(find_above)(const float *x, size_t start, size_t n, float threshold)
{
    size_t i = start;
    while (i + VEC_LANES <= n && !vec_any_above(vec_load(x + i), vec_splat(threshold)))
        i += VEC_LANES;
    while (i < n && !(x[i] > threshold))
        i++;
    return i;
}

size_t KERNEL(list_above)(int32_t *out, const float *x, size_t start, size_t end, float threshold)
{
    size_t count = 0;
    for (size_t i = start; i < end; i += VEC_LANES) {
        if (!vec_any_above(vec_load_or(x + i, end - i, -INFINITY), vec_splat(threshold)))
            continue;
        for (size_t at = i; at < size_min(i + VEC_LANES, end); at++) {
            out[count] = (int32_t)at;
            count += x[at] > threshold;
        }
    }
    return count;
}

float KERNEL(rough_log_sum_exp)(const float *x, size_t n)
{
    const float most = largest(x, n);
    Vec sum = vec_zero();
    for (size_t i = 0; i < n; i += VEC_LANES) {
        /* A float's bits, read as an integer, are nearly linear in its logarithm. */
        const Vec below =
            vec_max(vec_load_or(x + i, n - i, -INFINITY) - most, vec_splat(EXP_LEAST));
        const Vec bits =
            vec_fma(below, vec_splat(0x1p23F * (float)M_LOG2E), vec_splat(127 * 0x1p23F));
        sum += (Vec) __builtin_convertvector(bits, VecInt);
    }
    return most + logf(vec_sum(sum));
}
