#include "engine/ops/general/copy.h"

#include <string.h>
#include <wchar.h>

enum {
    SHORT_BYTES = 32, /* up to here a loop beats a call to memcpy */
    LONG_FILL = 64,   /* elements, from which libc's wide stores beat a loop */
    TRANSPOSED_COLUMNS = 64,
};

/* Inlined with a constant size. */
static inline __attribute__((always_inline)) void
move_rows(char *target, const char *source, WalkAxis row, WalkAxis rows, ptrdiff_t size)
{
    const ptrdiff_t length = (ptrdiff_t)row.length;
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows.length; r++) {
        char *to = target + r * rows.strides[TARGET] * size;
        const char *from = source + r * rows.strides[SOURCE] * size;
        ptrdiff_t i = 0;
        const bool fills = row.strides[SOURCE] == 0 && row.strides[TARGET] == 1;
        if (fills && size == sizeof(wchar_t) && length >= LONG_FILL) {
            wchar_t value;
            memcpy(&value, from, sizeof value);
            wmemset((wchar_t *)to, value, row.length);
            continue;
        }
        if (fills && length * size >= SHORT_BYTES) {
            char pattern[SHORT_BYTES];
            for (ptrdiff_t at = 0; at < SHORT_BYTES; at += size)
                memcpy(pattern + at, from, size);
            for (; (length - i) * size >= SHORT_BYTES; i += SHORT_BYTES / size)
                memcpy(to + i * size, pattern, SHORT_BYTES);
        }
#pragma GCC unroll 4
        for (; i < length; i++)
            memcpy(to + i * row.strides[TARGET] * size, from + i * row.strides[SOURCE] * size,
                   size);
    }
}

static void copy_rows(char *target, const char *source, WalkAxis row, WalkAxis rows, size_t size)
{
    const bool is_dense = row.strides[TARGET] == 1 && row.strides[SOURCE] == 1;
    if (is_dense && row.length * size > SHORT_BYTES / 2) {
        for (ptrdiff_t r = 0; r < (ptrdiff_t)rows.length; r++)
            memcpy(target + r * rows.strides[TARGET] * (ptrdiff_t)size,
                   source + r * rows.strides[SOURCE] * (ptrdiff_t)size, row.length * size);
    } else if (size == 1) {
        move_rows(target, source, row, rows, 1);
    } else if (size == 2) {
        move_rows(target, source, row, rows, 2);
    } else if (size == 4) {
        move_rows(target, source, row, rows, 4);
    } else if (size == 8) {
        move_rows(target, source, row, rows, 8);
    } else {
        move_rows(target, source, row, rows, sizeof(Bytes));
    }
}

void copy_line(void *target, ptrdiff_t target_step, const void *source, ptrdiff_t source_step,
               size_t count, size_t size)
{
    copy_rows(target, source, (WalkAxis){count, {target_step, source_step}},
              (WalkAxis){.length = 1}, size);
}

static void copy_transposed(const Kernels *kernels, const Patch *patch, size_t size, char *target,
                            const char *source)
{
    WalkAxis row = patch->walk->axes[0];
    WalkAxis rows = patch->walk->axes[1];
    const Transposition whole = {.target = target + patch->offsets[TARGET] * (ptrdiff_t)size,
                                 .source = source + patch->offsets[SOURCE] * (ptrdiff_t)size,
                                 .rows = patch->rows,
                                 .columns = patch->length,
                                 .target_stride = rows.strides[TARGET],
                                 .source_stride = row.strides[SOURCE]};
    if (kernels->interleave(&whole, size))
        return;
    for (size_t r = 0; r < patch->rows; r += TRANSPOSED_ROWS) {
        rows.length = size_min(TRANSPOSED_ROWS, patch->rows - r);
        const size_t columns = TRANSPOSED_ROWS / rows.length * TRANSPOSED_COLUMNS;
        for (size_t c = 0; c < patch->length; c += columns) {
            row.length = size_min(columns, patch->length - c);
            char *to = target + patch_offset(patch, TARGET, r, c) * (ptrdiff_t)size;
            const char *from = source + patch_offset(patch, SOURCE, r, c) * (ptrdiff_t)size;
            if (size == sizeof(float) && size_min(row.length, rows.length) > 4)
                kernels->transpose(&(Transposition){to, from, rows.length, row.length,
                                                    rows.strides[TARGET], row.strides[SOURCE]});
            else if (row.length < rows.length)
                copy_rows(to, from, rows, row, size);
            else
                copy_rows(to, from, row, rows, size);
        }
    }
}

void copy_walk(const Kernels *kernels, const Walk *walk, size_t size, void *target,
               const void *source, size_t begin, size_t end)
{
    WalkAxis row = walk->axes[0];
    WalkAxis rows = walk->axes[1];
    for (Patch patch = patch_before(walk, begin, end); patch_next(&patch);) {
        row.length = patch.length;
        rows.length = patch.rows;
        if (copy_transposes(walk))
            copy_transposed(kernels, &patch, size, target, source);
        else
            copy_rows((char *)target + patch.offsets[TARGET] * (ptrdiff_t)size,
                      (const char *)source + patch.offsets[SOURCE] * (ptrdiff_t)size, row, rows,
                      size);
    }
}

/* How many of a slice's elements come before this one of the whole. */
static size_t elements_before(const Slice *slice, size_t position)
{
    const size_t row = slice->around.length * slice->around.inner;
    const size_t start = slice->start * slice->around.inner;
    const size_t width = slice->length * slice->around.inner;
    return position / row * width + size_min(size_max(position % row, start) - start, width);
}

void copy_slice(const Kernels *kernels, const Slice *slice, int whole_is, size_t begin, size_t end)
{
    const Around *around = &slice->around;
    const size_t size = dtype_size(slice->whole->dtype);
    const size_t width = slice->length * around->inner;
    if (width == 0)
        return;
    WalkAxis rows = {around->outer, {width, width}};
    rows.strides[whole_is] = (ptrdiff_t)(around->length * around->inner);
    void *arrays[] = {slice->part, slice->part};
    arrays[whole_is] = (char *)slice->whole->data + slice->start * around->inner * size;
    Walk walk;
    walk_init(&walk);
    walk_add(&walk, (WalkAxis){width, {1, 1}});
    walk_add(&walk, rows);
    copy_walk(kernels, &walk, size, arrays[TARGET], arrays[SOURCE], elements_before(slice, begin),
              elements_before(slice, end));
}
