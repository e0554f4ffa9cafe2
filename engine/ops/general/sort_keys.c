#include "engine/ops/general/sort_keys.h"

#include <limits.h>
#include <string.h>

#include "engine/ops/general/numbers.h"

enum {
    FEW_ITEMS = 32
};

uint64_t sort_keys_read(const Kernels *kernels, uint64_t *keys, uint64_t flip, const Tensor *tensor,
                        size_t first, size_t step, size_t n)
{
    const bool is_narrow = dtype_is_float(tensor->dtype) && tensor->dtype != DTYPE_F64;
    const DType working = is_narrow ? DTYPE_F32 : dtype_widest(tensor->dtype);
    Block block;
    const void *values = numbers_read(kernels, &block, working, tensor, first, step, n);
    return kernels->order_keys(keys, values, n, working, flip);
}

static void sort_by_insertion(SortKey *items, size_t n)
{
    for (size_t i = 1; i < n; i++) {
        const SortKey item = items[i];
        size_t hole = i;
        for (; hole > 0 && items[hole - 1].key > item.key; hole--)
            items[hole] = items[hole - 1];
        items[hole] = item;
    }
}

/* Two halves go side by side, since a run of equal bytes must otherwise wait for each count. */
static void sort_by_byte(SortKey *out, const SortKey *items, size_t n, unsigned shift)
{
    const size_t half = n / 2;
    const SortKey *later = items + half;
    size_t places[UINT8_MAX + 1][2] = {0};
    for (size_t i = 0; i < half; i++) {
        places[(uint8_t)(items[i].key >> shift)][0]++;
        places[(uint8_t)(later[i].key >> shift)][1]++;
    }
    places[(uint8_t)(items[n - 1].key >> shift)][1] += n % 2;
    for (size_t byte = 0, start = 0; byte <= UINT8_MAX; byte++) {
        const size_t counts[] = {places[byte][0], places[byte][1]};
        places[byte][0] = start;
        places[byte][1] = start + counts[0];
        start += counts[0] + counts[1];
    }
    for (size_t i = 0; i < half; i++) {
        out[places[(uint8_t)(items[i].key >> shift)][0]++] = items[i];
        out[places[(uint8_t)(later[i].key >> shift)][1]++] = later[i];
    }
    if (n % 2)
        out[places[(uint8_t)(items[n - 1].key >> shift)][1]] = items[n - 1];
}

void radix_sort(SortKey *items, SortKey *spare, size_t n)
{
    if (n <= FEW_ITEMS) {
        sort_by_insertion(items, n);
        return;
    }
    uint64_t varying = 0;
    for (size_t i = 1; i < n; i++)
        varying |= items[i].key ^ items[0].key;
    SortKey *sorted = items;
    for (unsigned shift = 0; shift < sizeof varying * CHAR_BIT; shift += CHAR_BIT) {
        if ((uint8_t)(varying >> shift) == 0)
            continue;
        SortKey *next = sorted == items ? spare : items;
        sort_by_byte(next, sorted, n, shift);
        sorted = next;
    }
    if (sorted != items)
        memcpy(items, sorted, n * sizeof *items);
}
