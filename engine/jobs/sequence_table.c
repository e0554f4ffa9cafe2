#include "engine/jobs/sequence_table.h"

#include <math.h>

static void fill_cell(const SequenceTable *table, size_t cell, const Sequence *sequence,
                      int64_t padding)
{
    const size_t length = (size_t)table->sequences.shape.dims[2];
    int64_t *ids = (int64_t *)table->sequences.data + cell * length;
    for (size_t i = 0; i < length; i++)
        ids[i] = i < sequence->tokens.count ? sequence->tokens.ids[i] : padding;
    ((int64_t *)table->lengths.data)[cell] = (int64_t)sequence->tokens.count;
    ((float *)table->scores.data)[cell] = sequence->score;
    ((Bytes *)table->texts.data)[cell] = (Bytes){buffer_text(&sequence->text), sequence->text.size};
}

static bool make_column(Arena *arena, DType dtype, Shape shape, Tensor *out, Error *err)
{
    tensor_describe(out, dtype, &shape);
    out->data = arena_alloc_aligned(arena, tensor_bytes(out), err);
    return out->data != NULL;
}

bool searches_tabulate(Searches *searches, int64_t padding, SequenceTable *out, Error *err)
{
    static const Sequence none = {.score = -INFINITY};
    Arena *arena = &searches->arena;
    const size_t width = searches->settings.options.num_return_sequences;
    size_t length = 0;
    for (size_t row = 0; row < searches->input_count; row++) {
        const GenerationResult *result = &searches->inputs[row].result;
        for (size_t i = 0; i < result->sequence_count; i++)
            length = size_max(length, result->sequences[i].tokens.count);
    }
    const Shape cells = shape_matrix(searches->input_count, width);
    const Shape tokens = {3, {cells.dims[0], cells.dims[1], (int64_t)length}};
    if (!make_column(arena, DTYPE_I64, tokens, &out->sequences, err) ||
        !make_column(arena, DTYPE_I64, cells, &out->lengths, err) ||
        !make_column(arena, DTYPE_F32, cells, &out->scores, err) ||
        !make_column(arena, DTYPE_BYTES, cells, &out->texts, err))
        return false;
    for (size_t row = 0; row < searches->input_count; row++) {
        const GenerationResult *result = &searches->inputs[row].result;
        for (size_t i = 0; i < width; i++)
            fill_cell(out, row * width + i,
                      i < result->sequence_count ? &result->sequences[i] : &none, padding);
    }
    return true;
}
