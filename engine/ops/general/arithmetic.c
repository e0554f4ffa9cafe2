#include "engine/ops/general/arithmetic.h"

#include <math.h>
#include <string.h>

#include "engine/ops/general/numbers.h"
#include "engine/ops/general/walk.h"

/* Dense arrays of one working type. */
typedef struct {
    void *out;
    const void *a;
    const void *b;
    size_t n;
} Arrays;

#define EACH(operation, In, Out, formula)                                                          \
    case operation: /* NOLINT(bugprone-branch-clone): it cannot see into the loop */               \
        SIMD_FOR (size_t i = 0; i < arrays.n; i++) {                                               \
            const In a = ((const In *)arrays.a)[i];                                                \
            const In b = ((const In *)arrays.b)[i];                                                \
            ((Out *)arrays.out)[i] = (Out)(formula);                                               \
        }                                                                                          \
        break

#define COMPARISONS(In)                                                                            \
    EACH(BINARY_EQUAL, In, uint8_t, a == b);                                                       \
    EACH(BINARY_LESS, In, uint8_t, a < b);                                                         \
    EACH(BINARY_LESS_OR_EQUAL, In, uint8_t, a <= b)

static void on_floats(const Kernels *kernels, Binary operation, Arrays arrays)
{
    switch (operation) {
        COMPARISONS(float);
    default: {
        const Pairs pairs = {{.data = arrays.a}, {.data = arrays.b}, 1, arrays.n};
        kernels->combine(arrays.out, &pairs, (Combination)operation);
    }
    }
}

static double real_modulo(double a, double b)
{
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static void on_reals(Binary operation, Arrays arrays)
{
    switch (operation) {
        COMPARISONS(double);
        EACH(BINARY_ADD, double, double, a + b);
        EACH(BINARY_SUBTRACT, double, double, a - b);
        EACH(BINARY_MULTIPLY, double, double, (a * b));
        EACH(BINARY_DIVIDE, double, double, a / b);
        EACH(BINARY_MAX, double, double, a > b || isnan(a) ? a : b);
        EACH(BINARY_MIN, double, double, a < b || isnan(a) ? a : b);
        EACH(BINARY_PRELU, double, double, a < 0 ? a * b : a);
        EACH(BINARY_POWER, double, double, pow(a, b));
        EACH(BINARY_MODULO, double, double, real_modulo(a, b));
        EACH(BINARY_REMAINDER, double, double, fmod(a, b));
    default:
        break;
    }
}

static uint64_t natural_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        power *= exponent % 2 ? base : 1;
    return power;
}

static void on_naturals(Binary operation, Arrays arrays)
{
    switch (operation) {
        COMPARISONS(uint64_t);
        EACH(BINARY_ADD, uint64_t, uint64_t, a + b);
        EACH(BINARY_SUBTRACT, uint64_t, uint64_t, a - b);
        EACH(BINARY_MULTIPLY, uint64_t, uint64_t, (a * b));
        EACH(BINARY_DIVIDE, uint64_t, uint64_t, a / b);
        EACH(BINARY_MAX, uint64_t, uint64_t, a > b ? a : b);
        EACH(BINARY_MIN, uint64_t, uint64_t, a < b ? a : b);
        EACH(BINARY_POWER, uint64_t, uint64_t, natural_power(a, b));
        EACH(BINARY_SHIFT_LEFT, uint64_t, uint64_t, b < 64 ? a << b : 0);
        EACH(BINARY_SHIFT_RIGHT, uint64_t, uint64_t, b < 64 ? a >> b : 0);
    case BINARY_MODULO:
        EACH(BINARY_REMAINDER, uint64_t, uint64_t, a % b);
    default: /* PRelu, with nothing negative */
        memmove(arrays.out, arrays.a, arrays.n * sizeof(uint64_t));
    }
}

static int64_t integer_modulo(int64_t a, int64_t b)
{
    const int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t integer_power(int64_t base, int64_t exponent)
{
    const bool is_fraction = exponent < 0 && base != 1 && base != -1;
    return is_fraction ? 0 : natural_power((uint64_t)base, (uint64_t)exponent);
}

static void on_integers(Binary operation, Arrays arrays)
{
    switch (operation) {
        COMPARISONS(int64_t);
        EACH(BINARY_DIVIDE, int64_t, uint64_t, b == -1 ? -(uint64_t)a : (uint64_t)(a / b));
        EACH(BINARY_MAX, int64_t, int64_t, a > b ? a : b);
        EACH(BINARY_MIN, int64_t, int64_t, a < b ? a : b);
        EACH(BINARY_PRELU, int64_t, uint64_t, (uint64_t)a * (uint64_t)(a < 0 ? b : 1));
        EACH(BINARY_POWER, int64_t, uint64_t, integer_power(a, b));
        EACH(BINARY_MODULO, int64_t, int64_t, integer_modulo(a, b));
        EACH(BINARY_REMAINDER, int64_t, int64_t, b == -1 ? 0 : a % b);
        EACH(BINARY_SHIFT_RIGHT, int64_t, int64_t, a >> ((uint64_t)b < 64 ? b : 63));
    default: /* the sign makes no difference */
        on_naturals(operation, arrays);
    }
}

static void on_words(Binary operation, Arrays arrays)
{
    switch (operation) {
        COMPARISONS(int32_t);
        EACH(BINARY_ADD, uint32_t, uint32_t, a + b);
        EACH(BINARY_SUBTRACT, uint32_t, uint32_t, a - b);
    default:
        EACH(BINARY_MULTIPLY, uint32_t, uint32_t, (a * b));
    }
}

static void on_bits(Binary operation, Arrays arrays, size_t size)
{
    arrays.n *= size;
    switch (operation) {
        EACH(BINARY_AND, uint8_t, uint8_t, (a & b));
        EACH(BINARY_OR, uint8_t, uint8_t, a | b);
    default:
        EACH(BINARY_XOR, uint8_t, uint8_t, a ^ b);
    }
}

static bool is_bitwise(Binary operation)
{
    return operation >= BINARY_AND && operation <= BINARY_XOR;
}

static bool divides_by_zero(Binary operation, Arrays arrays)
{
    if (operation != BINARY_DIVIDE && operation != BINARY_MODULO && operation != BINARY_REMAINDER)
        return false;
    bool has_zero = false;
    for (size_t i = 0; i < arrays.n; i++)
        has_zero |= ((const uint64_t *)arrays.b)[i] == 0;
    return has_zero;
}

static bool compute(const Kernels *kernels, Binary operation, DType working, Arrays arrays,
                    Error *err)
{
    if (is_bitwise(operation))
        on_bits(operation, arrays, dtype_size(working));
    else if (working == DTYPE_F32)
        on_floats(kernels, operation, arrays);
    else if (working == DTYPE_F64)
        on_reals(operation, arrays);
    else if (working == DTYPE_I32)
        on_words(operation, arrays);
    else if (divides_by_zero(operation, arrays))
        return error_set(err, ERR_INVALID, "an integer is divided by zero");
    else if (working == DTYPE_U64)
        on_naturals(operation, arrays);
    else
        on_integers(operation, arrays);
    return true;
}

/* The two types differ only for a power. */
static DType working_type(Binary operation, DType a, DType b)
{
    if (is_bitwise(operation))
        return a;
    if (a == DTYPE_I32 && (operation <= BINARY_MULTIPLY || operation >= BINARY_EQUAL))
        return a;
    const bool has_kernel = (int)operation < COMBINATIONS || operation >= BINARY_EQUAL;
    if (dtype_is_float(a) && a != DTYPE_F64 && b != DTYPE_F64 && has_kernel)
        return DTYPE_F32;
    return dtype_is_float(b) ? DTYPE_F64 : dtype_widest(a);
}

static void combine_floats(const Kernels *kernels, Binary operation, const Tensor *out,
                           const Tensor *const sides[2], const Patch *patch)
{
    const WalkAxis *axes = patch->walk->axes;
    Operand operands[2];
    for (size_t i = 0; i < 2; i++)
        operands[i] = (Operand){.data = (const float *)sides[i]->data + patch->offsets[i],
                                .row_stride = (size_t)axes[1].strides[i],
                                .repeats = axes[0].strides[i] == 0};
    const Pairs pairs = {operands[0], operands[1], patch->rows, patch->length};
    kernels->combine((float *)out->data + patch->position, &pairs, (Combination)operation);
}

static void match_strings(const Tensor *out, const Tensor *const sides[2], const Patch *patch)
{
    uint8_t *equal = (uint8_t *)out->data + patch->position;
    for (size_t row = 0; row < patch->rows; row++) {
        for (size_t i = 0; i < patch->length; i++) {
            const Bytes a = ((const Bytes *)sides[0]->data)[patch_offset(patch, 0, row, i)];
            const Bytes b = ((const Bytes *)sides[1]->data)[patch_offset(patch, 1, row, i)];
            *equal++ = a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
        }
    }
}

static bool compute_blocks(const Kernels *kernels, Binary operation, const Tensor *out,
                           const Tensor *const sides[2], const Patch *patch, Error *err)
{
    const DType working = working_type(operation, sides[0]->dtype, sides[1]->dtype);
    const bool is_direct = operation >= BINARY_EQUAL || working == out->dtype;
    const ptrdiff_t *steps = patch->walk->axes[0].strides;
    const bool needs_blocks = !is_direct || sides[0]->dtype != working ||
                              sides[1]->dtype != working || steps[0] != 1 || steps[1] != 1;
    const size_t most = needs_blocks ? BLOCK : patch->length;
    Block blocks[3];
    const void *read[2] = {NULL, NULL};
    for (size_t row = 0; row < patch->rows; row++) {
        for (size_t i = 0; i < patch->length; i += most) {
            const size_t n = size_min(most, patch->length - i);
            for (size_t side = 0; side < 2; side++) {
                if (i == 0 || steps[side] != 0)
                    read[side] = numbers_read(kernels, &blocks[side], working, sides[side],
                                              patch_offset(patch, side, row, i), steps[side], n);
            }
            void *target = tensor_at(out, patch->position + row * patch->length + i);
            const Arrays arrays = {is_direct ? target : &blocks[2], read[0], read[1], n};
            if (!compute(kernels, operation, working, arrays, err))
                return false;
            if (!is_direct)
                numbers_convert(kernels, target, out->dtype, &blocks[2], working, n);
        }
    }
    return true;
}

bool binary_apply(const Kernels *kernels, Binary operation, const Tensor *out, const Tensor *a,
                  const Tensor *b, Interval interval, Error *err)
{
    if (operation >= BINARY_GREATER)
        return binary_apply(kernels,
                            operation == BINARY_GREATER ? BINARY_LESS : BINARY_LESS_OR_EQUAL, out,
                            b, a, interval, err);
    const Tensor *const sides[] = {a, b};
    const bool has_kernel =
        a->dtype == DTYPE_F32 && b->dtype == DTYPE_F32 && (int)operation < COMBINATIONS;
    Walk walk;
    walk_broadcast(&walk, &out->shape, sides, 2);
    for (Patch patch = patch_before(&walk, interval.begin, interval.end); patch_next(&patch);) {
        if (has_kernel)
            combine_floats(kernels, operation, out, sides, &patch);
        else if (a->dtype == DTYPE_BYTES)
            match_strings(out, sides, &patch);
        else if (!compute_blocks(kernels, operation, out, sides, &patch, err))
            return false;
    }
    return true;
}

bool binary_apply_dense(const Kernels *kernels, Binary operation, DType dtype, void *out,
                        const void *a, const void *b, size_t n, Error *err)
{
    const Shape shape = shape_vector(n);
    if (working_type(operation, dtype, dtype) == dtype)
        return compute(kernels, operation, dtype, (Arrays){out, a, b, n}, err);
    return binary_apply(kernels, operation, &(Tensor){dtype, shape, out},
                        &(Tensor){dtype, shape, (void *)a}, &(Tensor){dtype, shape, (void *)b},
                        (Interval){0, n}, err);
}
