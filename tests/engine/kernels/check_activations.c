#include <float.h>
#include <math.h>

#include "tests/engine/kernels/checks.h"

static double reference(Activation activation, double x)
{
    switch (activation) {
    case ACTIVATION_NONE:
        return x;
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_GELU:
        return x * (1 + erf(x / sqrt(2))) / 2;
    case ACTIVATION_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_EXP:
        return exp(x) > FLT_MAX ? INFINITY : exp(x);
    case ACTIVATION_ERF:
        return erf(x);
    case ACTIVATION_RELU6:
        return x < 0 ? 0 : x > 6 ? 6 : x;
    case ACTIVATION_HARD_SWISH:
        return x * reference(ACTIVATION_RELU6, (float)(x + 3)) / 6;
    }
    return NAN;
}

static void compare(Check *check, Activation activation, const float *x, size_t n)
{
    float *out = check_floats(check, n, 1);
    check->kernels->activate(out, x, n, activation);
    const bool is_gelu = activation == ACTIVATION_GELU || activation == ACTIVATION_GELU_TANH;
    for (size_t i = 0; i < n; i++) {
        const double expected = reference(activation, x[i]);
        check_close(check, "activate", n, out[i], expected,
                    6e-7 * fabs(expected) + (is_gelu ? 2e-7 : 1e-35));
    }
}

void check_activations(Check *check)
{
    static const float extremes[] = {0, 1e-20F, 88.7F, 89, -200, 1e10F, -1e10F, INFINITY, NAN};
    static const float scales[] = {0.01F, 1, 6, 80};
    for (Activation activation = ACTIVATION_NONE; activation <= ACTIVATION_HARD_SWISH;
         activation++) {
        compare(check, activation, extremes, COUNT_OF(extremes));
        for (size_t n = 0; n <= LONGEST_ROW; n++, check_release())
            compare(check, activation, check_floats(check, n, scales[n % COUNT_OF(scales)]), n);
    }

    for (size_t n = 0; n <= LONGEST_ROW; n++, check_release()) {
        const float *a = check_floats(check, n, 3);
        const float *b = check_floats(check, n, 3);
        float *out = check_floats(check, n, 1);
        check->kernels->affine(out, a, n, b, NULL);
        for (size_t i = 0; i < n; i++)
            check_close(check, "multiply", n, out[i], a[i] * b[i], 0);
    }
}
