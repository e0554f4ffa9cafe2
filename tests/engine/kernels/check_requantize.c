#include <math.h>

#include "tests/engine/kernels/checks.h"

static void check_round_trip(Check *check, size_t n, const Quantization *how)
{
    static const float extremes[] = {0.25F, 0.75F, -0.25F, 1e30F, -INFINITY, NAN};
    float *x = check_floats(check, n, 100);
    for (size_t i = 0; i < COUNT_OF(extremes) && 2 * i < n; i++)
        x[n - 1 - 2 * i] = extremes[i];
    uint8_t *bytes = check_memory(n);
    float *back = check_floats(check, n, 1);
    float range[2] = {0, 1};
    check->kernels->quantize(bytes, x, n, how);
    check->kernels->dequantize(back, bytes, n, how);
    check->kernels->widen_range(range, x, n);

    const double least = how->dtype == DTYPE_I8 ? INT8_MIN : 0;
    double expected_range[2] = {0, 1};
    for (size_t i = 0; i < n; i++) {
        const double integer = fmin(fmax(rintf(x[i] / how->scale) + how->zero, least), least + 255);
        check_close(check, "quantize", n, least < 0 ? (int8_t)bytes[i] : bytes[i], integer, 0);
        check_close(check, "dequantize", n, back[i], (integer - how->zero) * how->scale, 0);
        expected_range[0] = fmin(expected_range[0], x[i]);
        expected_range[1] = fmax(expected_range[1], x[i]);
    }
    for (size_t i = 0; i < 2; i++)
        check_close(check, "widen_range", n, range[i], expected_range[i], 0);
}

void check_requantize(Check *check)
{
    for (size_t n = 0; n <= 2 * LONGEST_ROW; n++, check_release()) {
        check_round_trip(check, n, &(Quantization){DTYPE_U8, 0.5F, 101});
        check_round_trip(check, n, &(Quantization){DTYPE_I8, 0.5F, -7});
    }
}
