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

bool results_tabulate(const Results *results, int64_t padding, Arena *arena, SequenceTable *out,
                      Error *err)
{
    static const Sequence none = {.score = -INFINITY};
    const size_t width = results->width;
    size_t length = 0;
    for (size_t row = 0; row < results->count; row++) {
        const GenerationResult result = results->get(results->context, row);
        for (size_t i = 0; i < result.sequence_count; i++)
            length = size_max(length, result.sequences[i].tokens.count);
    }
    const Shape cells = shape_matrix(results->count, width);
    const Shape tokens = {3, {cells.dims[0], cells.dims[1], (int64_t)length}};
    if (!make_column(arena, DTYPE_I64, tokens, &out->sequences, err) ||
        !make_column(arena, DTYPE_I64, cells, &out->lengths, err) ||
        !make_column(arena, DTYPE_F32, cells, &out->scores, err) ||
        !make_column(arena, DTYPE_BYTES, cells, &out->texts, err))
        return false;
    for (size_t row = 0; row < results->count; row++) {
        const GenerationResult result = results->get(results->context, row);
        for (size_t i = 0; i < width; i++)
            fill_cell(out, row * width + i,
                      i < result.sequence_count ? &result.sequences[i] : &none, padding);
    }
    return true;
}

static GenerationResult result_of(const void *searches, size_t input)
{
    return ((const Searches *)searches)->inputs[input].result;
}

bool searches_tabulate(Searches *searches, int64_t padding, SequenceTable *out, Error *err)
{
    const Results results = {result_of, searches, searches->input_count,
                             searches->settings.options.num_return_sequences};
    return results_tabulate(&results, padding, &searches->arena, out, err);
}

const Tensor *sequence_table_outputs(const SequenceTable *table, Arena *arena, Error *err)
{
    const Tensor all[SEQUENCE_TABLE_COLUMNS] = {table->sequences, table->lengths, table->scores,
                                                table->texts};
    return arena_copy(arena, all, sizeof all, err);
}
