#include <math.h>
#include <string.h>

#include "engine/tensor/half.h"
#include "tests/engine/kernels/checks.h"

static void check_normalize(Check *check, size_t n, bool centred)
{
    const float *x = check_floats(check, n, 5);
    const Norm norm = {.weight = check_floats(check, n, 2),
                       .bias = centred ? check_floats(check, n, 1) : NULL,
                       .size = n,
                       .epsilon = 0.01F,
                       .centred = centred};
    float *out = check_floats(check, n, 1);
    check->kernels->normalize(out, x, &norm);

    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < n && centred; i++)
        mean += x[i] / (double)n;
    for (size_t i = 0; i < n; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)n;
    for (size_t i = 0; i < n; i++) {
        const double scaled = (x[i] - mean) / sqrt(variance + norm.epsilon) * norm.weight[i];
        check_close(check, "normalize", n, out[i], scaled + (centred ? norm.bias[i] : 0), 5e-6);
    }
}

/* An answer must not depend on which of the two computed it. */
static void check_softmax_rows(Check *check, size_t n, bool has_bias)
{
    const size_t rows = 1 + n % 13, stride = n + 3;
    const float *x = check_floats(check, rows * stride, 20);
    const float *bias = has_bias ? check_floats(check, n + rows, 2) + rows : NULL;
    float *all = memcpy(check_memory(rows * stride * sizeof *x), x, rows * stride * sizeof *x);
    float *alone = check_floats(check, n, 1);
    check->kernels->softmax_rows(&(SoftmaxRows){all, stride, rows, n, 0.5F, bias, -1});
    for (size_t r = 0; r < rows; r++) {
        check->kernels->softmax(alone, x + r * stride, n, 0.5F, bias ? bias - r : NULL);
        for (size_t i = 0; i < stride; i++)
            check_close(check, "softmax_rows", n, all[r * stride + i],
                        i < n ? alone[i] : x[r * stride + i], 0);
    }
}

static void check_softmax(Check *check, size_t n)
{
    float *x = check_floats(check, n, 20);
    const float *bias = check_floats(check, n, 2);
    float *shares = check_floats(check, n, 1);
    float *logs = check_floats(check, n, 1);
    if (n > 2)
        x[n / 2] = -INFINITY;
    check->kernels->softmax(shares, x, n, 0.5F, bias);
    float *terms = memcpy(check_memory(n * sizeof *x), x, n * sizeof *x);
    const float divisor = check->kernels->rough_softmax_terms(terms, n, 0.5F, bias);
    const float normaliser = check->kernels->log_softmax(logs, x, n);

    double biased_total = 0;
    double total = 0;
    for (size_t i = 0; i < n; i++) {
        biased_total += exp(x[i] * 0.5 + bias[i]);
        total += exp((double)x[i]);
    }
    check_close(check, "log_softmax's normaliser", n, normaliser, log(total), 5e-6);
    for (size_t i = 0; i < n; i++) {
        check_close(check, "softmax", n, shares[i], exp(x[i] * 0.5 + bias[i]) / biased_total, 1e-6);
        check_close(check, "rough_softmax_terms", n, terms[i] / divisor,
                    exp(x[i] * 0.5 + bias[i]) / biased_total, 2e-4);
        check_close(check, "log_softmax", n, logs[i], x[i] - log(total), 1e-5);
    }

    x[random_below(&check->random, n)] = NAN;
    check_close(check, "log_softmax of NaN", n, check->kernels->log_softmax(logs, x, n), NAN, 0);
    check_close(check, "rough_softmax_terms of NaN", n,
                check->kernels->rough_softmax_terms(x, n, 0.5F, NULL), NAN, 0);
}

static void check_split_bytes(Check *check, DType dtype)
{
    enum {
        COUNT = 3 * BUNDLE
    };
    float x[COUNT] = {0, 1};
    for (size_t i = 2; i < COUNT; i++)
        x[i] = (float)random_below(&check->random, UINT16_MAX) / UINT16_MAX;
    uint8_t high[COUNT];
    uint8_t low[COUNT];
    check->kernels->split_bytes(high, low, x, COUNT, dtype);
    for (size_t i = 0; i < COUNT; i++) {
        const int got = dtype == DTYPE_U8 ? 256 * high[i] + low[i]
                                          : 256 * ((int8_t)high[i] + 128) + (int8_t)low[i] + 128;
        check_close(check, "split_bytes", COUNT, got, rint((double)x[i] * UINT16_MAX), 0);
    }
}

static void check_find_above(Check *check, size_t n)
{
    const float *x = check_floats(check, n, 1);
    for (size_t start = 0; start <= n; start++) {
        size_t expected = start;
        while (expected < n && x[expected] <= 0.95F)
            expected++;
        check_close(check, "find_above", n, (double)check->kernels->find_above(x, start, n, 0.95F),
                    (double)expected, 0);
    }
}

static void check_rotate(Check *check, size_t half)
{
    const float *x = check_floats(check, 2 * half, 1);
    const float *cosines = check_floats(check, half, 1);
    const float *sines = check_floats(check, half, 1);
    float *out = memcpy(check_memory(2 * half * sizeof *out), x, 2 * half * sizeof *out);
    check->kernels->rotate(out, cosines, sines, half);
    for (size_t i = 0; i < half; i++) {
        check_close(check, "rotate", half, out[i], x[i] * cosines[i] - x[half + i] * sines[i],
                    1e-6);
        check_close(check, "rotate", half, out[half + i],
                    x[half + i] * cosines[i] + x[i] * sines[i], 1e-6);
    }
}

static void check_scattered(Check *check, size_t count, size_t size, DType dtype)
{
    enum {
        OFFSET = 3
    };
    float *values = check_floats(check, count * size, 1);
    float *storage = check_floats(check, OFFSET + count * size, 1);
    float *starts[LONGEST_ROW + 1];
    for (size_t i = 0; i < count; i++) {
        starts[i] = storage + (count - 1 - i) * size;
        for (size_t j = 0; j < size; j++) {
            const uint16_t half = f16_from_float(values[i * size + j]);
            values[i * size + j] = f16_to_float(half);
            if (dtype == DTYPE_F16)
                memcpy((char *)(starts[i] + OFFSET) + j * sizeof half, &half, sizeof half);
            else
                starts[i][OFFSET + j] = values[i * size + j];
        }
    }
    const ScatteredRows rows = {starts, OFFSET, count, size, dtype, size};
    const float *query = check_floats(check, size, 1);
    const float *weights = check_floats(check, count, 1);
    float *dots = check_floats(check, count, 1);
    float *mixed = memcpy(check_memory(size * sizeof *mixed), query, size * sizeof *mixed);
    check->kernels->dot_rows(dots, query, &rows);
    check->kernels->mix_rows(mixed, weights, &rows);

    for (size_t i = 0; i < count; i++) {
        double expected = 0;
        for (size_t j = 0; j < size; j++)
            expected += (double)query[j] * values[i * size + j];
        check_close(check, "dot_rows", size, dots[i], expected, 1e-5);
    }
    for (size_t j = 0; j < size; j++) {
        double expected = query[j];
        for (size_t i = 0; i < count; i++)
            expected += (double)weights[i] * values[i * size + j];
        check_close(check, "mix_rows", size, mixed[j], expected, 1e-5);
    }
}

void check_rows(Check *check)
{
    check_split_bytes(check, DTYPE_U8);
    check_split_bytes(check, DTYPE_I8);
    for (size_t n = 1; n <= LONGEST_ROW; n++, check_release()) {
        check_normalize(check, n, true);
        check_normalize(check, n, false);
        check_softmax(check, n);
        check_softmax_rows(check, n, n % 2);
        check_find_above(check, n);
        check_rotate(check, n);
        check_scattered(check, n, LONGEST_ROW + 1 - n, DTYPE_F32);
        check_scattered(check, n, LONGEST_ROW + 1 - n, DTYPE_F16);
        check_scattered(check, n, 64, n % 2 ? DTYPE_F32 : DTYPE_F16);
    }
}
