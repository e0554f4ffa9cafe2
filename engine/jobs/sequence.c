#include "engine/jobs/sequence.h"

#include <string.h>

#include "engine/base/memory.h"

static size_t top_bytes(const TokenDetail *detail)
{
    size_t bytes = 0;
    for (size_t i = 0; i < detail->top_count; i++)
        bytes += sizeof *detail->top + detail->top[i].text.size;
    return bytes;
}

/* One allocation, in which the texts follow the tokens. */
static TopToken *copy_top(const TokenDetail *detail, Error *err)
{
    TopToken *copy = mem_alloc(top_bytes(detail), 1, err);
    if (!copy)
        return NULL;
    char *text = (char *)(copy + detail->top_count);
    for (size_t i = 0; i < detail->top_count; i++) {
        copy[i] = detail->top[i];
        copy[i].text.data = memcpy(text, copy[i].text.data, copy[i].text.size);
        text += copy[i].text.size;
    }
    return copy;
}

bool token_details_append(TokenDetails *list, const TokenDetail *items, size_t count, Error *err)
{
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        TokenDetail copy = items[i];
        copy.top = NULL;
        if (copy.top_count > 0 && !(copy.top = copy_top(&items[i], err)))
            return false;
        list->items[list->count++] = copy;
    }
    return true;
}

void token_details_free(TokenDetails *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].top);
    free(list->items);
    *list = (TokenDetails){0};
}

bool sequence_append(Sequence *sequence, const Sequence *more, Error *err)
{
    buffer_append(&sequence->text, more->text.data, more->text.size);
    return token_list_append(&sequence->tokens, more->tokens.ids, more->tokens.count, err) &&
           token_details_append(&sequence->details, more->details.items, more->details.count,
                                err) &&
           buffer_check(&sequence->text, err);
}

size_t sequence_bytes(const Sequence *sequence)
{
    const TokenDetails *details = &sequence->details;
    size_t bytes = sizeof *sequence + sequence->tokens.capacity * sizeof(Token) +
                   sequence->text.capacity + details->capacity * sizeof *details->items;
    for (size_t i = 0; i < details->count; i++)
        bytes += top_bytes(&details->items[i]);
    return bytes;
}

void sequence_free(Sequence *sequence)
{
    token_list_free(&sequence->tokens);
    buffer_free(&sequence->text);
    token_details_free(&sequence->details);
}

void sequences_free(Sequence *sequences, size_t count)
{
    for (size_t i = 0; sequences && i < count; i++)
        sequence_free(&sequences[i]);
    free(sequences);
}
