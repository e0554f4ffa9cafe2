/* Conversions to and from the wide types (INT64, UINT64, FP32 and FP64), which all others can pass
 * through, and a few short cuts. */
#include "engine/kernels/vector/vec.h"
#include "engine/tensor/half.h"

/* Past the range of 64 bits the result saturates, and NaN gives 0. */
INLINE int64_t truncate_signed(double v)
{
    /* By masks, so that the loop is vectorised. */
    uint64_t bits;
    memcpy(&bits, &v, sizeof bits);
    bits &= -(uint64_t)(fabs(v) < 0x1p63);
    double in_range;
    memcpy(&in_range, &bits, sizeof bits);
    return (int64_t)in_range | (-(int64_t)(v >= 0x1p63) & INT64_MAX) |
           (-(int64_t)(v <= -0x1p63) & INT64_MIN);
}

INLINE uint64_t truncate_unsigned(double v)
{
    if (v >= 0x1p63)
        return v < 0x1p64 ? (uint64_t)v : UINT64_MAX;
    return (uint64_t)truncate_signed(v);
}

static void widen_halves(float *out, const uint16_t *x, size_t n)
{
    size_t i = 0;
    for (; i + VEC_LANES <= n; i += VEC_LANES)
        vec_store(out + i, vec_load_f16(x + i));
    for (; i < n; i++)
        out[i] = f16_to_float(x[i]);
}

static void narrow_to_halves(uint16_t *out, const float *x, size_t n)
{
    size_t i = 0;
    for (; i + VEC_LANES <= n; i += VEC_LANES)
        vec_store_f16(out + i, vec_load(x + i));
    for (; i < n; i++)
        out[i] = f16_from_float(x[i]);
}

/* Only a vector that holds a number too large for 32 bits has to go by way of 64. */
static void truncate_to_words(uint32_t *out, const float *x, size_t n)
{
    for (size_t first = 0; first < n; first += VEC_LANES) {
        const Vec v = vec_load_n(x + first, n - first);
        const VecInt whole =
            __builtin_convertvector(vec_select(vec_abs(v) < 0x1p31F, v, vec_zero()), VecInt);
        vec_store_n((float *)out + first, (Vec)whole, n - first);
        if (!vec_any_above(vec_abs(v), vec_splat(0x1p30F)))
            continue;
        for (size_t i = first; i < size_min(first + VEC_LANES, n); i++)
            out[i] = (uint32_t)truncate_signed(x[i]);
    }
}

#define WAY(from, to) (DTYPE_##from * DTYPE_COUNT + DTYPE_##to)
#define EACH(from, From, to, To, formula)                                                          \
    case WAY(from, to): /* NOLINT(bugprone-branch-clone): it cannot see into the loop */           \
        SIMD_FOR (size_t i = 0; i < n; i++) {                                                      \
            const From v = ((const From *)x)[i];                                                   \
            ((To *)out)[i] = (To)(formula);                                                        \
        }                                                                                          \
        return true

static bool convert_integers(void *out, DType to, const void *x, DType from, size_t n)
{
    switch (from * DTYPE_COUNT + to) {
        EACH(U8, uint8_t, I64, int64_t, v);
        EACH(U16, uint16_t, I64, int64_t, v);
        EACH(U32, uint32_t, I64, int64_t, v);
        EACH(I8, int8_t, I64, int64_t, v); // NOLINT(bugprone-signed-char-misuse)
        EACH(I16, int16_t, I64, int64_t, v);
        EACH(I32, int32_t, I64, int64_t, v);
        EACH(I64, int64_t, BOOL, uint8_t, v != 0);
    case WAY(I64, U8): /* narrowing keeps the low bits, whatever the sign */
        EACH(I64, int64_t, I8, uint8_t, v);
    case WAY(I64, U16):
        EACH(I64, int64_t, I16, uint16_t, v);
    case WAY(I64, U32):
        EACH(I64, int64_t, I32, uint32_t, v);
        EACH(I64, int64_t, I64, int64_t, v);
    default:
        return false;
    }
}

bool KERNEL(convert)(void *out, DType to, const void *x, DType from, size_t n)
{
    if (from == DTYPE_BOOL)
        from = DTYPE_U8;
    if (!dtype_is_float(from) && !dtype_is_float(to))
        return convert_integers(out, to == DTYPE_U64 ? DTYPE_I64 : to, x,
                                from == DTYPE_U64 ? DTYPE_I64 : from, n);
    switch (from * DTYPE_COUNT + to) {
        EACH(U8, uint8_t, F32, float, v);
        EACH(I32, int32_t, F32, float, v);
        EACH(I64, int64_t, F32, float, v);
        EACH(I64, int64_t, F64, double, v);
        EACH(U64, uint64_t, F32, float, v);
        EACH(U64, uint64_t, F64, double, v);
        EACH(BF16, uint16_t, F32, float, bf16_to_float(v));
        EACH(F32, float, BOOL, uint8_t, v != 0);
        EACH(F32, float, I64, int64_t, truncate_signed(v));
        EACH(F32, float, U64, uint64_t, truncate_unsigned(v));
        EACH(F32, float, BF16, uint16_t, bf16_from_float(v));
        EACH(F32, float, F64, double, v);
        EACH(F64, double, BOOL, uint8_t, v != 0);
        EACH(F64, double, I64, int64_t, truncate_signed(v));
        EACH(F64, double, U64, uint64_t, truncate_unsigned(v));
        EACH(F64, double, F32, float, v);
    case WAY(F16, F32):
        widen_halves(out, x, n);
        return true;
    case WAY(F32, I32):
        truncate_to_words(out, x, n);
        return true;
    case WAY(F32, F16):
        narrow_to_halves(out, x, n);
        return true;
    default:
        return false;
    }
}
