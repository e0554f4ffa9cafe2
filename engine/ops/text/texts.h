/* What operators on strings share. A tensor of strings only points to their bytes. */
#pragma once

#include "engine/ops/general/arguments.h"

/* A pass sets this on a Tokenizer whose padding can change no output of the graph, and on a
 * StringNormalizer before it, which then empties a text that it would drop. */
#define TEXTS_STAY_APART PASS_PREFIX "texts_stay_apart"

/* Fails unless the tensor holds strings, all in UTF-8. */
bool op_require_texts(const Tensor *x, Error *err);

/* Describes an output with the input's shape and one more axis. */
bool op_describe_lists(Tensor *out, const Shape *shape, size_t length, Error *err);

/* Whether it writes new bytes. They lie in its output's buffer, which must then last as long as the
 * run, since other tensors may come to point there. */
bool op_makes_texts(const OpDef *op);

static inline size_t total_text_size(const Tensor *x)
{
    size_t size = 0;
    for (size_t i = shape_count(&x->shape); i-- > 0;)
        size += ((const Bytes *)x->data)[i].size;
    return size;
}
