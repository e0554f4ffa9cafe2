/* Functions of each element alone. */
#include "engine/kernels/vector/vec_math.h"

enum {
    TOGETHER = 4
};

INLINE Vec same(Vec x)
{
    return x;
}

INLINE Vec relu(Vec x)
{
    return vec_max(vec_zero(), x);
}

INLINE Vec silu(Vec x)
{
    return x * vec_sigmoid(x);
}

INLINE Vec relu6(Vec x)
{
    return vec_clamp(x, 0, 6);
}

INLINE Vec hard_swish(Vec x)
{
    return x * relu6(x + 3) * (1.0F / 6);
}

/* Several vectors at once overlap their long chains of arithmetic. */
INLINE void map_with(float *out, const float *x, size_t n, Vec function(Vec))
{
    size_t i = 0;
    for (; i + TOGETHER * VEC_LANES <= n; i += TOGETHER * VEC_LANES) {
        Vec y[TOGETHER];
        UNROLLED_FOR (size_t v = 0; v < TOGETHER; v++)
            y[v] = function(vec_load(x + i + v * VEC_LANES));
        UNROLLED_FOR (size_t v = 0; v < TOGETHER; v++)
            vec_store(out + i + v * VEC_LANES, y[v]);
    }
    for (; i < n; i += VEC_LANES)
        vec_store_n(out + i, function(vec_load_n(x + i, n - i)), n - i);
}

#define MAP(activation, function)                                                                  \
    case activation:                                                                               \
        map_with(out, x, n, function);                                                             \
        break

void KERNEL(activate)(float *out, const float *x, size_t n, Activation activation)
{
    switch (activation) {
        MAP(ACTIVATION_NONE, same);
        MAP(ACTIVATION_RELU, relu);
        MAP(ACTIVATION_GELU, vec_gelu);
        MAP(ACTIVATION_GELU_TANH, vec_gelu_tanh);
        MAP(ACTIVATION_SILU, silu);
        MAP(ACTIVATION_SIGMOID, vec_sigmoid);
        MAP(ACTIVATION_TANH, vec_tanh);
        MAP(ACTIVATION_EXP, vec_exp);
        MAP(ACTIVATION_ERF, vec_erf);
        MAP(ACTIVATION_RELU6, relu6);
        MAP(ACTIVATION_HARD_SWISH, hard_swish);
    }
}
