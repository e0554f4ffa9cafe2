#include "engine/jobs/text_tensors.h"

#include <inttypes.h>

#include "engine/base/utf8.h"

static bool check_input(const Tensor *tensor, const TensorSpec *spec, Error *err)
{
    /* Triton's clients often send texts as a column. */
    const bool is_text_column =
        spec->dtype == DTYPE_BYTES && tensor->shape.rank == 2 && tensor->shape.dims[1] == 1;
    if (tensor->dtype != spec->dtype ||
        !(is_text_column || shape_fits(&tensor->shape, &spec->shape)))
        return error_set(err, ERR_INVALID, "input '%s' must be %s of shape %s, not %s of shape %s",
                         spec->name, dtype_name(spec->dtype), shape_text(&spec->shape).text,
                         dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
    return shape_count(&tensor->shape) > 0 ||
           error_set(err, ERR_INVALID, "input '%s' is empty, but there must be something to read",
                     spec->name);
}

const Tensor *text_tensors_choose(const Tensor *inputs, const TensorSpec *specs, size_t count,
                                  size_t text_index, Error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].dtype && !check_input(&inputs[i], &specs[i], err))
            return NULL;
    }
    const bool has_text = count > text_index && inputs[text_index].dtype;
    if (has_text == (inputs[IN_IDS].dtype != DTYPE_NONE)) {
        error_format(err, ERR_INVALID,
                     "send exactly one of the inputs 'text_input' and 'input_ids'");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const size_t leader = i < text_index ? IN_IDS : text_index;
        if (inputs[i].dtype && !shape_equal(&inputs[i].shape, &inputs[leader].shape)) {
            error_format(err, ERR_INVALID, "input '%s' needs '%s' of the same shape", specs[i].name,
                         specs[leader].name);
            return NULL;
        }
    }
    return &inputs[has_text ? text_index : IN_IDS];
}

bool text_tensors_text(const Tensor *texts, const char *name, size_t row, Bytes *out, Error *err)
{
    *out = ((const Bytes *)texts->data)[row];
    return utf8_valid_prefix(out->data, out->size) == out->size ||
           error_set(err, ERR_INVALID, "input '%s': element %zu is not UTF-8", name, row);
}

const int64_t *text_tensors_unmasked(const Tensor *numbers, const Tensor *mask, size_t row,
                                     size_t *count, Error *err)
{
    const size_t length = (size_t)numbers->shape.dims[1];
    int64_t *kept = (int64_t *)numbers->data + row * length;
    const int64_t *keeps = mask->data;
    *count = 0;
    for (size_t i = 0; i < length; i++) {
        const int64_t keep = keeps ? keeps[row * length + i] : 1;
        if (keep != 0 && keep != 1) {
            error_format(err, ERR_INVALID, "input 'attention_mask' must hold 0 or 1, not %" PRId64,
                         keep);
            return NULL;
        }
        if (keep)
            kept[(*count)++] = kept[i];
    }
    return kept;
}
