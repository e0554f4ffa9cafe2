#include "engine/search/spellings.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/steps.h"

static Token token_at(const Spelling *spelling, size_t depth)
{
    return depth < spelling->count ? spelling->tokens[depth] : NO_TOKEN;
}

static int compare_spellings(const void *left, const void *right)
{
    size_t depth = 0;
    while (token_at(left, depth) == token_at(right, depth) && token_at(left, depth) != NO_TOKEN)
        depth++;
    return token_at(left, depth) - token_at(right, depth);
}

Spellings spellings_sort(Spelling *items, size_t count)
{
    qsort(items, count, sizeof *items, compare_spellings);
    return (Spellings){items, items + count};
}

static const Spelling *first_from(Spellings spellings, size_t depth, Token least)
{
    while (spellings.begin != spellings.end) {
        const Spelling *middle = spellings.begin + (spellings.end - spellings.begin) / 2;
        if (token_at(middle, depth) < least)
            spellings.begin = middle + 1;
        else
            spellings.end = middle;
    }
    return spellings.begin;
}

Spellings spellings_after(Spellings spellings, size_t depth, Token token)
{
    spellings.begin = first_from(spellings, depth, token);
    spellings.end = first_from(spellings, depth, token + 1);
    return spellings;
}

static bool keep_text(Speller *speller, Span *out, Error *err)
{
    const Buffer *text = &speller->text;
    *out = (Span){arena_copy(speller->arena, buffer_text(text), text->size, err), text->size};
    return out->data != NULL;
}

bool speller_normalize(Speller *speller, Span text, int form, Span *out, Error *err)
{
    buffer_resize(&speller->text, 0);
    *out = text;
    return unicode_normalize(text, form, &speller->text, err) &&
           (span_equals(text, (Span){buffer_text(&speller->text), speller->text.size}) ||
            keep_text(speller, out, err));
}

bool speller_encode(Speller *speller, Span text, Spelling *out, Error *err)
{
    static const EncodeOptions as_output = {.bare = true, .target = true};
    TokenList *tokens = &speller->tokens;
    tokens->count = 0;
    if (!tokenizer_encode(speller->tokenizer, text.data, text.size, &as_output, tokens, NULL, err))
        return false;
    Token *kept = arena_alloc(speller->arena, tokens->count, sizeof *kept, err);
    /* A tokenizer may have added tokens that the weights lack. */
    size_t count = 0;
    for (size_t i = 0; kept && i < tokens->count; i++) {
        if ((size_t)tokens->ids[i] < speller->vocabulary)
            kept[count++] = tokens->ids[i];
    }
    *out = (Spelling){.tokens = kept, .count = count};
    return kept != NULL;
}

bool speller_decode(Speller *speller, const Token *tokens, size_t count, Span *out, Error *err)
{
    if (!speller->stream && !(speller->stream = text_stream_open(speller->tokenizer, err)))
        return false;
    text_stream_restart(speller->stream, speller->follows_text);
    buffer_resize(&speller->text, 0);
    return text_stream_push(speller->stream, tokens, count, true, &speller->text, err) &&
           keep_text(speller, out, err);
}

static Span take_word(Span *text)
{
    const size_t start = spaces_end(*text, 0);
    const Span word = span_slice(*text, start, word_end(*text, start));
    *text = span_from(*text, start + word.size);
    return word;
}

static bool has_same_words(Span a, Span b)
{
    while (a.size > 0 || b.size > 0) {
        if (!span_equals(take_word(&a), take_word(&b)))
            return false;
    }
    return true;
}

bool speller_spell(Speller *speller, const char *parameter, Span text, Spelling *out, Span *written,
                   Error *err)
{
    Span composed;
    if (!speller_normalize(speller, text, UTF8PROC_COMPOSE, &composed, err) ||
        !speller_encode(speller, composed, out, err) ||
        !speller_decode(speller, out->tokens, out->count, written, err))
        return false;
    /* Some tokenizers put a space first even when the text has one. */
    const bool has_doubled = span_starts_with(composed, span_of(" ")) &&
                             spaces_end(*written, 0) > spaces_end(composed, 0);
    if (has_doubled && !(speller_encode(speller, span_from(composed, 1), out, err) &&
                         speller_decode(speller, out->tokens, out->count, written, err)))
        return false;
    return has_same_words(composed, *written) ||
           error_set(err, ERR_INVALID,
                     "'%s' has \"%.*s\", which this model cannot write; its tokenizer makes that "
                     "\"%.200s\"",
                     parameter, (int)size_min(text.size, 200), text.data, written->data);
}

void speller_free(Speller *speller)
{
    text_stream_close(speller->stream);
    token_list_free(&speller->tokens);
    buffer_free(&speller->text);
}
