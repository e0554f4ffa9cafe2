#include <math.h>

#include "engine/tensor/half.h"
#include "tests/engine/kernels/checks.h"

#define ALPHA 0.75
#define BETA 1.5

static double clamped(double x, double least, double most)
{
    return x < least ? least : x > most ? most : x;
}

static double mapped(MapFunction function, double x)
{
    const double softplus = x > 40 ? x : log1p(exp(x));
    const double results[] = {
        [MAP_NONE] = x,
        [MAP_ABS] = fabs(x),
        [MAP_ACOS] = acos(x),
        [MAP_ACOSH] = acosh(x),
        [MAP_ASIN] = asin(x),
        [MAP_ASINH] = asinh(x),
        [MAP_ATAN] = atan(x),
        [MAP_ATANH] = atanh(x),
        [MAP_CEIL] = ceil(x),
        [MAP_CELU] = x > 0 ? x : ALPHA * expm1(x / ALPHA),
        [MAP_CLIP] = clamped(x, ALPHA, BETA),
        [MAP_COS] = cos(x),
        [MAP_COSH] = (float)cosh(x),
        [MAP_ELU] = x > 0 ? x : ALPHA * expm1(x),
        [MAP_FLOOR] = floor(x),
        [MAP_HARD_SIGMOID] = clamped(ALPHA * x + BETA, 0, 1),
        [MAP_IS_INF] = isinf(x) != 0,
        [MAP_LEAKY_RELU] = x < 0 ? ALPHA * x : x,
        [MAP_LOG] = log(x),
        [MAP_MISH] = x * tanh(softplus),
        [MAP_NEG] = -x,
        [MAP_RECIPROCAL] = (float)(1 / x),
        [MAP_ROUND] = rint(x),
        [MAP_SELU] = BETA * (x > 0 ? x : ALPHA * expm1(x)),
        [MAP_SHRINK] = fabs(x) > ALPHA ? x - copysign(BETA, x) : 0,
        [MAP_SIGN] = x > 0   ? 1
                     : x < 0 ? -1
                             : x,
        [MAP_SIN] = sin(x),
        [MAP_SINH] = (float)sinh(x),
        [MAP_SOFTPLUS] = softplus,
        [MAP_SOFTSIGN] = x / (1 + fabs(x)),
        [MAP_SQRT] = sqrt(x),
        [MAP_SWISH] = x / (1 + exp(-ALPHA * x)),
        [MAP_TAN] = tan(x),
        [MAP_THRESHOLDED_RELU] = x > ALPHA ? x : 0,
    };
    return results[function];
}

static void compare_map(Check *check, MapFunction function, const float *x, size_t n)
{
    float *out = check_floats(check, n, 1);
    check->kernels->map(out, x, n, &(Mapping){function, ALPHA, BETA});
    const bool cancels = function == MAP_HARD_SIGMOID || function == MAP_SWISH;
    for (size_t i = 0; i < n; i++) {
        const double expected = mapped(function, x[i]);
        check_close(check, "map", function, out[i], expected,
                    1e-6 * fabs(expected) + (cancels ? 2e-7 : 1e-30));
    }
}

static void check_map(Check *check, size_t n)
{
    static const float extremes[] = {
        0,          1e-20F,      1e-41F, 0.5F,   -1.5F,      2.5F,      -200,
        8191,       8193,        1e10F,  -1e10F, 8388607.5F, 1,         -1,
        1.0000001F, -0.9999999F, 89.3F,  2e38F,  INFINITY,   -INFINITY, NAN};
    static const float scales[] = {0.01F, 1, 6, 80, 9000};
    const float *x = n ? check_floats(check, n, scales[n % COUNT_OF(scales)]) : extremes;
    for (MapFunction function = MAP_NONE; function <= MAP_THRESHOLDED_RELU; function++)
        compare_map(check, function, x, n ? n : COUNT_OF(extremes));
}

static double combined(Binary operation, double a, double b)
{
    const double results[] = {
        [BINARY_ADD] = a + b,
        [BINARY_SUBTRACT] = a - b,
        [BINARY_MULTIPLY] = a * b,
        [BINARY_DIVIDE] = a / b,
        [BINARY_MAX] = isnan(a + b) ? NAN : fmax(a, b),
        [BINARY_MIN] = isnan(a + b) ? NAN : fmin(a, b),
        [BINARY_PRELU] = a < 0 ? a * b : a,
        [BINARY_POWER] = pow(a, b),
    };
    return results[operation];
}

static void check_combine(Check *check, size_t n)
{
    float *a = check_floats(check, 2 * n, 3);
    float *b = check_floats(check, n, 3);
    float *out = check_floats(check, 2 * n, 1);
    b[0] = (float)(n % 4);
    a[n / 2] = b[(n + 1) / 3] = NAN;
    const BinaryRows pairs = {{a, n, n % 3 == 1}, {b, 0, n % 3 == 2}, 2, n};
    for (Binary operation = 0; operation <= BINARY_POWER; operation++) {
        check->kernels->combine(out, &pairs, operation);
        for (size_t i = 0; i < 2 * n; i++) {
            const double expected = combined(operation, a[pairs.a.repeats ? i / n * n : i],
                                             b[pairs.b.repeats ? 0 : i % n]);
            check_close(check, "combine", n, out[i], expected, 2e-7 * fabs(expected));
        }
    }
}

static double folded(Fold fold, const float *x, size_t length, size_t step)
{
    double results[] = {
        [FOLD_PRODUCT] = 1, [FOLD_MAX] = -INFINITY, [FOLD_MIN] = INFINITY, [FOLD_LOG_SUM_EXP] = 0};
    for (size_t k = 0; k < length; k++) {
        const double term = x[k * step];
        results[FOLD_SUM] += term;
        results[FOLD_MAGNITUDES] += fabs(term);
        results[FOLD_SQUARES] += term * term;
        results[FOLD_PRODUCT] *= term;
        results[FOLD_MAX] = combined(BINARY_MAX, results[FOLD_MAX], term);
        results[FOLD_MIN] = combined(BINARY_MIN, results[FOLD_MIN], term);
        results[FOLD_LOG_SUM_EXP] += exp(term);
    }
    return fold == FOLD_LOG_SUM_EXP ? log(results[fold]) : results[fold];
}

static void check_fold(Check *check, size_t n)
{
    float *x = check_floats(check, 3 * n, 2);
    x[n / 2] = NAN;
    const Series ways[] = {{x, 3, n, n, 1}, {x, n, 1, 3, n}, {x, n, 3, 3, 1}, {x, n, 3, 2, 1}};
    for (const Series *series = ways; series < ways + COUNT_OF(ways); series++) {
        float *out = check_floats(check, series->count, 1);
        for (Fold fold = FOLD_SUM; fold <= FOLD_LOG_SUM_EXP; fold++) {
            check->kernels->fold(out, series, fold);
            for (size_t i = 0; i < series->count; i++) {
                const double expected =
                    folded(fold, x + i * series->stride, series->length, series->step);
                check_close(check, "fold", n, out[i], expected, 1e-6 * fabs(expected) + 1e-5);
            }
        }
    }
}

static void check_transpose(Check *check, size_t n)
{
    const size_t rows = LONGEST_ROW + 1 - n;
    const float *source = check_floats(check, n * rows, 1);
    float *target = check_floats(check, rows * n, 1);
    check->kernels->transpose(&(Transposition){target, source, rows, n, n, rows});
    for (size_t i = 0; i < rows * n; i++)
        check_close(check, "transpose", n, target[i], source[i % n * rows + i / n], 0);
}

static void check_interleave(Check *check, size_t n, size_t ways, size_t size)
{
    const size_t bytes = n * ways * size;
    uint8_t *woven = check_memory(bytes);
    uint8_t *strands = check_memory(bytes);
    uint8_t *back = check_memory(bytes);
    for (size_t i = 0; i < bytes; i++)
        woven[i] = (uint8_t)random_below(&check->random, 256);
    const bool has_both =
        check->kernels->interleave(&(Transposition){strands, woven, ways, n, n, ways}, size) &&
        check->kernels->interleave(&(Transposition){back, strands, n, ways, ways, n}, size);
    check_close(check, "interleaves", n, has_both, true, 0);
    for (size_t i = 0; i < bytes; i++) {
        const size_t at = i / size % ways * n + i / size / ways;
        check_close(check, "interleave apart", n, strands[at * size + i % size], woven[i], 0);
        check_close(check, "interleave together", n, back[i], woven[i], 0);
    }
}

static void check_integers(Check *check, size_t n)
{
    const int64_t first = -100;
    int64_t *x = check_memory(n * sizeof *x);
    int64_t *y = check_memory(n * sizeof *y);
    check->kernels->count_from((uint64_t *)x, n, (uint64_t)first, 7);
    static const MapFunction functions[] = {MAP_NONE, MAP_ABS, MAP_NEG};
    for (size_t f = 0; f < COUNT_OF(functions); f++) {
        check->kernels->map_integers((uint64_t *)y, (uint64_t *)x, n, functions[f], true);
        for (size_t i = 0; i < n; i++) {
            const double counted = (double)first + 7 * (double)i;
            check_close(check, "count_from", n, (double)x[i], counted, 0);
            check_close(check, "map_integers", n, (double)y[i],
                        f == 0 ? fmax(counted, 0) : mapped(functions[f], counted), 0);
        }
    }
}

static void check_convert(Check *check, size_t n)
{
    static const float extremes[] = {NAN, INFINITY, -1e30F, 0x1p63F, -0x1p63F, 1e-7F, 3e9F};
    float *x = check_floats(check, n, 70000);
    x[n / 2] = extremes[n % COUNT_OF(extremes)];
    uint16_t *halves = check_memory(n * sizeof *halves);
    int64_t *integers = check_memory(n * sizeof *integers);
    int8_t *bytes = check_memory(n);
    int32_t *words = check_memory(n * sizeof *words);
    float *back = check_floats(check, n, 1);
    const Kernels *kernels = check->kernels;
    const bool has_all = kernels->convert(halves, DTYPE_F16, x, DTYPE_F32, n) &&
                         kernels->convert(back, DTYPE_F32, halves, DTYPE_F16, n) &&
                         kernels->convert(integers, DTYPE_I64, x, DTYPE_F32, n) &&
                         kernels->convert(words, DTYPE_I32, x, DTYPE_F32, n) &&
                         kernels->convert(bytes, DTYPE_I8, integers, DTYPE_I64, n);
    check_close(check, "conversions", n, has_all, true, 0);
    for (size_t i = 0; i < n; i++) {
        const double whole = isnan(x[i]) ? 0 : clamped(trunc((double)x[i]), -0x1p63, 0x1p63);
        check_close(check, "through FP16", n, back[i], f16_to_float(f16_from_float(x[i])), 0);
        check_close(check, "to INT64", n, (double)integers[i], whole, 0);
        check_close(check, "to INT32", n, words[i], (int32_t)integers[i], 0);
        check_close(check, "to INT8", n, bytes[i], (int8_t)integers[i], 0);
    }
}

/* The kernels for wide numbers, with FP64 and INT64 that hold the same whole values. */
static void check_numbers(Check *check, size_t n)
{
    const float *x = check_floats(check, n, 9);
    double *reals = check_memory(n * sizeof *reals);
    int64_t *integers = check_memory(n * sizeof *integers);
    int32_t *words = check_memory(n * sizeof *words);
    float *whole = check_floats(check, n, 1);
    for (size_t i = 0; i < n; i++)
        integers[i] = words[i] = (int32_t)(reals[i] = whole[i] = rintf(x[i]));
    const Kernels *kernels = check->kernels;
    static const Fold folds[] = {FOLD_SUM, FOLD_MAGNITUDES, FOLD_SQUARES, FOLD_MAX, FOLD_MIN};
    for (const Fold *fold = folds; fold < folds + COUNT_OF(folds); fold++) {
        double real = *fold < FOLD_MAX ? 0 : reals[0];
        int64_t integer = (int64_t)real;
        int64_t of_words = integer;
        kernels->fold_numbers(&of_words, 0, words, n, DTYPE_I32, *fold);
        check_close(check, "fold INT32", n, (double)of_words, folded(*fold, whole, n, 1), 0);
        kernels->fold_numbers(&real, 0, reals, n, DTYPE_F64, *fold);
        kernels->fold_numbers(&integer, 0, integers, n, DTYPE_I64, *fold);
        check_close(check, "fold FP64", n, real, folded(*fold, whole, n, 1), 0);
        check_close(check, "fold INT64", n, (double)integer, folded(*fold, whole, n, 1), 0);
    }

    const void *const typed[] = {whole, reals, integers};
    static const DType dtypes[] = {DTYPE_F32, DTYPE_F64, DTYPE_I64};
    uint64_t *keys = check_memory(n * sizeof *keys);
    uint8_t *less = check_memory(n);
    for (size_t t = 0; t < COUNT_OF(typed); t++) {
        const uint64_t largest = kernels->order_keys(keys, typed[t], n, dtypes[t], 0);
        const void *next = (const char *)typed[t] + dtype_size(dtypes[t]);
        kernels->combine_numbers(&(BinaryArrays){less, typed[t], next, n - 1}, dtypes[t],
                                 BINARY_LESS);
        for (size_t i = 0; i + 1 < n; i++) {
            check_close(check, "less", n, less[i], whole[i] < whole[i + 1], 0);
            check_close(check, "keys", n, keys[i] < keys[i + 1], whole[i] < whole[i + 1], 0);
            check_close(check, "largest key", n, keys[i] == largest,
                        whole[i] == folded(FOLD_MAX, whole, n, 1), 0);
        }
        SortKey *listed = check_memory(n * sizeof *listed);
        const SortKey *end = listed + kernels->list_keys(listed, keys, n, keys[0], 5);
        for (size_t i = 0; i < n; i++) {
            const bool is_listed = listed < end && listed->index == 5 + i && listed->key == keys[i];
            check_close(check, "list_keys", n, is_listed, whole[i] <= whole[0], 0);
            listed += is_listed;
        }
        check_close(check, "list_keys' count", n, listed == end, true, 0);
    }
}

void check_elements(Check *check)
{
    check_map(check, 0);
    for (size_t n = 1; n <= LONGEST_ROW; n++, check_release()) {
        check_combine(check, n);
        check_fold(check, n);
        check_transpose(check, n);
        check_convert(check, n);
        check_numbers(check, n);
        check_release();
        check_interleave(check, 3 * n, 2 + n % 3, n % 2 ? 1 : 4);
        check_integers(check, n);
        check_map(check, n);
    }
}
