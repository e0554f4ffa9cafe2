#include "engine/models/transformer/attention_log.h"

#include <string.h>

#include "engine/base/sizes.h"
#include "engine/ops/attention/ragged_attention.h"

/* The lower layers look at the source of the token that they read, and the upper ones at that of
 * the token that they are choosing. The first is known, so they align much better. */
static size_t logged_layers(const StackSize *decoder)
{
    return divide_up(decoder->layers, 2);
}

void attention_log_choose_heads(const StackSize *decoder, int32_t *reports)
{
    for (size_t layer = 0; layer < decoder->layers; layer++) {
        for (size_t head = 0; head < decoder->heads; head++)
            *reports++ = layer < logged_layers(decoder) ? (int32_t)head : NOT_REPORTED;
    }
}

/* All the arrays lie in one buffer. */
static size_t buffer_bytes(const StackSize *decoder, const SearchSpec *spec)
{
    const size_t width = options_width(spec->options);
    const size_t steps = spec->max_new_tokens;
    const size_t rows = decoder->heads * width + steps * width + steps;
    return rows * spec->source_length * sizeof(float) + steps * width * sizeof(uint32_t);
}

size_t attention_log_bytes(const StackSize *decoder, const SearchSpec *spec)
{
    return pool_footprint(buffer_bytes(decoder, spec));
}

bool attention_log_open(AttentionLog *log, const StackSize *decoder, const SearchSpec *spec,
                        Pool *pool, Error *err)
{
    *log = (AttentionLog){.decoder = decoder,
                          .width = options_width(spec->options),
                          .columns = spec->source_length,
                          .steps = spec->given_tokens,
                          .head_sums = pool_take(pool, buffer_bytes(decoder, spec), err)};
    if (!log->head_sums)
        return false;
    log->means = log->head_sums + decoder->heads * log->width * log->columns;
    log->best = log->means + spec->max_new_tokens * log->width * log->columns;
    log->parents = (uint32_t *)(log->best + spec->max_new_tokens * log->columns);
    return true;
}

void attention_log_close(AttentionLog *log, Pool *pool)
{
    pool_give(pool, log->head_sums);
}

float *attention_log_begin_step(AttentionLog *log, size_t rows)
{
    log->rows = rows;
    return memset(log->head_sums, 0, log->decoder->heads * rows * log->columns * sizeof(float));
}

static void average_heads(const AttentionLog *log, float *means)
{
    const size_t count = log->rows * log->columns;
    const float share = 1.0F / (float)(logged_layers(log->decoder) * log->decoder->heads);
    memset(means, 0, count * sizeof *means);
    for (size_t head = 0; head < log->decoder->heads; head++) {
        const float *sums = log->head_sums + head * count;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            means[i] += share * sums[i];
    }
}

static CrossAttention trace_back(const AttentionLog *log, Hypothesis result, size_t given_tokens)
{
    const size_t row_bytes = log->columns * sizeof(float);
    memset(log->best, 0, given_tokens * row_bytes);
    size_t row = result.last_row;
    for (size_t step = result.length; step-- > given_tokens;) {
        memcpy(log->best + step * log->columns,
               log->means + (step * log->width + row) * log->columns, row_bytes);
        if (step > given_tokens)
            row = log->parents[(step - 1) * log->width + row];
    }
    return (CrossAttention){log->best, result.length, log->columns};
}

CrossAttention attention_log_end_step(AttentionLog *log, const Search *search)
{
    const size_t first_row = log->steps++ * log->width;
    average_heads(log, log->means + first_row * log->columns);
    const size_t rows = search_rows(search);
    memcpy(log->parents + first_row, search_parents(search), rows * sizeof *log->parents);
    if (rows > 0 || search_result_count(search) == 0)
        return (CrossAttention){0};
    return trace_back(log, search_result(search, 0), search_spec(search)->given_tokens);
}
