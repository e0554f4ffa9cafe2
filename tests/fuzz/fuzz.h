/* What each fuzz target defines, and the checks that several share. A broken promise aborts. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/utf8.h"
#include "engine/formats/weight_file.h"
#include "engine/text/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_TEXT " The ﬁne  day,\n<s> it's e\u0301 12 你好 <mask>👍🏽 <n> "

static inline void promise(bool kept, const char *what)
{
    if (!kept) {
        fprintf(stderr, "broken promise: %s\n", what);
        abort();
    }
}

static inline void check_weights(bool (*read)(const MappedFile *, WeightFiles *, Error *),
                                 const uint8_t *data, size_t size)
{
    WeightFiles weights = {0};
    Error err;
    read(&(MappedFile){(const char *)data, size}, &weights, &err);
    for (size_t i = 0; i < weights.tensor_count; i++) {
        const Tensor *tensor = &weights.tensors[i].tensor;
        if (shape_count(&tensor->shape) == 0)
            continue;
        double count = 1;
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            count +=
                (double)(tensor->shape.dims[axis] - 1) * (double)weights.tensors[i].strides[axis];
        const size_t start = (uintptr_t)tensor->data - (uintptr_t)data;
        promise((double)start + count * (double)dtype_size(tensor->dtype) <= (double)size,
                "a tensor lies inside its file");
    }
    weight_files_close(&weights);
}

static inline void check_decoding(const Tokenizer *tokenizer, const TokenList *ids)
{
    Error err;
    Buffer whole = {0}, streamed = {0};
    TextStream *stream = text_stream_open(tokenizer, &err);
    promise(stream && tokenizer_decode(tokenizer, ids->ids, ids->count, &whole, &err),
            "ids decode");
    for (size_t i = 0; i < ids->count; i++) {
        const size_t before = streamed.size;
        text_stream_push(stream, &ids->ids[i], 1, i + 1 == ids->count, &streamed, &err);
        const size_t added = streamed.size - before;
        promise(utf8_valid_prefix(buffer_text(&streamed) + before, added) == added,
                "a streamed piece is whole UTF-8");
    }
    promise(whole.size == streamed.size &&
                memcmp(buffer_text(&whole), buffer_text(&streamed), whole.size) == 0,
            "streamed pieces join to the whole text");
    text_stream_close(stream);
    buffer_free(&whole);
    buffer_free(&streamed);
}

/* Gives whether the text could be encoded. */
static inline bool check_round_trip(const Tokenizer *tokenizer, const char *text, size_t size)
{
    Error err;
    TokenList ids = {0};
    const bool ok = tokenizer_encode(tokenizer, text, size, &(EncodeOptions){0}, &ids, NULL, &err);
    check_decoding(tokenizer, &ids);
    token_list_free(&ids);
    return ok;
}
