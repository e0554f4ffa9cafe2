#include "engine/ops/ml/lookup.h"

#include <math.h>

#include "engine/tensor/element.h"

/* Equal numbers have equal bytes. */
typedef union {
    int64_t integer;
    double real;
} NumberKey;

/* Gives false for a number that no list of this type can hold. */
static bool make_key(DType list_dtype, const Tensor *x, size_t index, NumberKey *out)
{
    if (x->dtype == DTYPE_I64 && !dtype_is_float(list_dtype)) {
        out->integer = index_at(x, index);
        return true;
    }
    const double value =
        x->dtype == DTYPE_F32 ? feature_at(x, index) : (double)tensor_element(x, index);
    if (dtype_is_float(list_dtype)) {
        out->real = isnan(value) ? NAN : value + 0.0;
        return true;
    }
    const bool fits = fabs(value) < 0x1p63;
    out->integer = fits ? (int64_t)value : 0;
    return fits;
}

static int32_t find_text(const Lookup *lookup, Bytes text)
{
    return string_map_get(&lookup->places, text.size > 0 ? text.data : "", text.size);
}

bool lookup_build(const Tensor *list, Arena *arena, Lookup *out, Error *err)
{
    const size_t count = list_length(list);
    const bool has_texts = list->dtype == DTYPE_BYTES;
    NumberKey *keys = arena_alloc(arena, has_texts ? 0 : count, sizeof *keys, err);
    *out = (Lookup){.dtype = list->dtype};
    bool ok = keys && string_map_reserve_in(&out->places, count, arena, err);
    for (size_t i = 0; ok && i < count; i++) {
        const Bytes *texts = list->data;
        if (has_texts)
            ok = string_map_put(&out->places, texts[i].data, texts[i].size, (int32_t)i, err);
        else if (make_key(list->dtype, list, i, &keys[i]))
            ok = string_map_put(&out->places, (char *)&keys[i], sizeof *keys, (int32_t)i, err);
    }
    return ok;
}

bool lookup_check(const Lookup *lookup, const Tensor *x, Error *err)
{
    return lookup->dtype == DTYPE_BYTES ? op_require_dtype(x, "the input", DTYPE_BYTES, err)
                                        : op_require_numbers(x, "the input", err);
}

int32_t lookup_find(const Lookup *lookup, const Tensor *x, size_t index)
{
    if (x->dtype == DTYPE_BYTES)
        return find_text(lookup, ((const Bytes *)x->data)[index]);
    NumberKey key;
    return make_key(lookup->dtype, x, index, &key)
               ? string_map_get(&lookup->places, (const char *)&key, sizeof key)
               : -1;
}
