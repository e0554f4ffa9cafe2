#include "engine/ops/general/numbers.h"

#include <string.h>

#include "engine/ops/general/copy.h"

DType dtype_widest(DType dtype)
{
    return dtype_is_float(dtype) ? DTYPE_F64 : dtype == DTYPE_U64 ? DTYPE_U64 : DTYPE_I64;
}

/* The type through which the kernel reaches a narrow one. A wide type is its own. */
static DType gateway(DType dtype)
{
    return dtype_is_float(dtype) && dtype != DTYPE_F64 ? DTYPE_F32 : dtype_widest(dtype);
}

void numbers_convert(const Kernels *kernels, void *out, DType to, const void *x, DType from,
                     size_t n)
{
    if (to == from) {
        memmove(out, x, n * dtype_size(to));
        return;
    }
    if (kernels->convert(out, to, x, from, n))
        return;
    const DType between = gateway(from) != from ? gateway(from) : gateway(to);
    for (size_t i = 0; i < n; i += BLOCK) {
        Block block;
        const size_t count = size_min(BLOCK, n - i);
        kernels->convert(&block, between, (const char *)x + i * dtype_size(from), from, count);
        numbers_convert(kernels, (char *)out + i * dtype_size(to), to, &block, between, count);
    }
}

const void *numbers_read(const Kernels *kernels, Block *block, DType as, const Tensor *tensor,
                         ptrdiff_t first, ptrdiff_t step, size_t n)
{
    const void *source = tensor_at(tensor, first);
    Block gathered;
    if (step != 1 && n > 1) {
        Block *target = as == tensor->dtype ? block : &gathered;
        copy_line(target, 1, source, step, n, dtype_size(tensor->dtype));
        if (as == tensor->dtype)
            return block;
        source = target;
    } else if (as == tensor->dtype) {
        return source;
    }
    numbers_convert(kernels, block, as, source, tensor->dtype, n);
    return block;
}

void numbers_write(const Kernels *kernels, const Tensor *tensor, ptrdiff_t first, ptrdiff_t step,
                   const void *numbers, DType from, size_t n)
{
    Block narrowed;
    void *target = tensor_at(tensor, first);
    numbers_convert(kernels, step == 1 ? target : &narrowed, tensor->dtype, numbers, from, n);
    if (step != 1)
        copy_line(target, step, &narrowed, 1, n, dtype_size(tensor->dtype));
}
