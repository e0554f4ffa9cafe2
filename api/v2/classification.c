#include "api/v2/classification.h"

#include <math.h>

#include "engine/base/buffer.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/tensor/element.h"

typedef struct {
    long double value;
    size_t index;
} Class;

/* Larger first, NaN last, and equals in their order. */
static int compare_classes(const void *left, const void *right)
{
    const Class *a = left;
    const Class *b = right;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? 1 : -1;
    if (a->value > b->value || a->value < b->value)
        return a->value > b->value ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Leaves a row's best `count` at the start of `best`, which has room for twice as many. Sorting
 * whenever that fills raises the bar that later elements have to pass. */
static void rank_row(const Tensor *scores, size_t first, size_t size, size_t count, Class *best)
{
    size_t held = 0;
    bool has_bar = false;
    for (size_t i = 0; i < size; i++) {
        const Class candidate = {tensor_element(scores, first + i), i};
        if (has_bar && compare_classes(&candidate, &best[count - 1]) > 0)
            continue;
        best[held++] = candidate;
        if (held == 2 * count) {
            qsort(best, held, sizeof *best, compare_classes);
            held = count;
            has_bar = true;
        }
    }
    qsort(best, held, sizeof *best, compare_classes);
}

static void put_label(const Classification *how, size_t index, Buffer *out)
{
    const Tensor *keys = how->keys;
    if (how->labels) {
        if (index < how->labels->count && how->labels->names[index][0])
            buffer_printf(out, ":%s", how->labels->names[index]);
    } else if (keys && index < shape_count(&keys->shape)) {
        if (keys->dtype == DTYPE_BYTES)
            buffer_printf(out, ":%s", ((const Bytes *)keys->data)[index].data);
        else
            buffer_printf(out, ":%.0Lf", tensor_element(keys, index));
    }
}

static bool describe_class(const Class *class, DType dtype, const Classification *how, Arena *arena,
                           Bytes *out, Error *err)
{
    Buffer text = {0};
    buffer_printf(&text, "%.*Lf:%zu", dtype_is_float(dtype) ? 6 : 0, class->value, class->index);
    put_label(how, class->index, &text);
    out->size = text.size;
    out->data = buffer_check(&text, err) ? arena_copy(arena, text.data, text.size, err) : NULL;
    buffer_free(&text);
    return out->data != NULL;
}

bool classify(const Tensor *scores, const Classification *how, Arena *arena, Tensor *out,
              Error *err)
{
    if (!dtype_is_float(scores->dtype) && !dtype_is_integer(scores->dtype))
        return error_set(err, ERR_INVALID, "classification needs numbers, not %s",
                         dtype_name(scores->dtype));
    const size_t rows = how->is_batch ? (size_t)scores->shape.dims[0] : 1;
    const size_t size = shape_span(&scores->shape, how->is_batch, scores->shape.rank);
    const size_t count = size_min(how->count, size);
    Bytes *texts = arena_alloc(arena, rows * count, sizeof *texts, err);
    *out = (Tensor){DTYPE_BYTES, how->is_batch ? shape_matrix(rows, count) : shape_vector(count),
                    texts};
    if (!texts || rows * count == 0)
        return texts != NULL;

    Class *best = mem_alloc(size_min(2 * count, size), sizeof *best, err);
    bool ok = best != NULL;
    for (size_t row = 0; ok && row < rows; row++) {
        rank_row(scores, row * size, size, count, best);
        for (size_t i = 0; ok && i < count; i++)
            ok = describe_class(&best[i], scores->dtype, how, arena, &texts[row * count + i], err);
    }
    free(best);
    return ok;
}
