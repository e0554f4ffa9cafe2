#include "engine/ops/general/arithmetic.h"

#include <string.h>

#include "engine/ops/general/numbers.h"
#include "engine/ops/general/walk.h"

/* The two types differ only for a power. */
static DType working_type(Binary operation, DType a, DType b)
{
    if (binary_is_bitwise(operation))
        return a;
    const bool wraps =
        operation == BINARY_ADD || operation == BINARY_SUBTRACT || operation == BINARY_MULTIPLY;
    if (a == DTYPE_I32 && (wraps || binary_is_comparison(operation)))
        return a;
    const bool has_kernel = operation != BINARY_MODULO && operation != BINARY_REMAINDER;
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
    const BinaryRows pairs = {operands[0], operands[1], patch->rows, patch->length};
    kernels->combine((float *)out->data + patch->position, &pairs, operation);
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
    const bool is_direct = binary_is_comparison(operation) || working == out->dtype;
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
            const BinaryArrays arrays = {is_direct ? target : &blocks[2], read[0], read[1], n};
            if (!kernels->combine_numbers(&arrays, working, operation))
                return error_set(err, ERR_INVALID, "an integer is divided by zero");
            if (!is_direct)
                numbers_convert(kernels, target, out->dtype, &blocks[2], working, n);
        }
    }
    return true;
}

bool binary_apply(const Kernels *kernels, Binary operation, const Tensor *out, const Tensor *a,
                  const Tensor *b, Interval interval, Error *err)
{
    if (operation == BINARY_GREATER || operation == BINARY_GREATER_OR_EQUAL)
        return binary_apply(kernels,
                            operation == BINARY_GREATER ? BINARY_LESS : BINARY_LESS_OR_EQUAL, out,
                            b, a, interval, err);
    const Tensor *const sides[] = {a, b};
    const bool has_kernel = a->dtype == DTYPE_F32 && b->dtype == DTYPE_F32 &&
                            !binary_is_comparison(operation) &&
                            working_type(operation, DTYPE_F32, DTYPE_F32) == DTYPE_F32;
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

void binary_apply_dense(const Kernels *kernels, Binary operation, DType dtype, void *out,
                        const void *a, const void *b, size_t n)
{
    const Shape shape = shape_vector(n);
    if (working_type(operation, dtype, dtype) == dtype)
        kernels->combine_numbers(&(BinaryArrays){out, a, b, n}, dtype, operation);
    else
        binary_apply(kernels, operation, &(Tensor){dtype, shape, out},
                     &(Tensor){dtype, shape, (void *)a}, &(Tensor){dtype, shape, (void *)b},
                     (Interval){0, n}, NULL);
}
