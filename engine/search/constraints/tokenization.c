#include "engine/search/constraints/tokenization.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/tokenizer/encoding_chain.h"

static Token token_at(const Tokenization *tokenization, size_t depth)
{
    return depth < tokenization->count ? tokenization->tokens[depth] : NO_TOKEN;
}

static int compare_tokenizations(const void *left, const void *right)
{
    size_t depth = 0;
    while (token_at(left, depth) == token_at(right, depth) && token_at(left, depth) != NO_TOKEN)
        depth++;
    return token_at(left, depth) - token_at(right, depth);
}

TokenTrie token_trie_build(Tokenization *items, size_t count)
{
    qsort(items, count, sizeof *items, compare_tokenizations);
    return (TokenTrie){items, items + count};
}

static const Tokenization *first_from(TokenTrie trie, size_t depth, Token least)
{
    while (trie.begin != trie.end) {
        const Tokenization *middle = trie.begin + (trie.end - trie.begin) / 2;
        if (token_at(middle, depth) < least)
            trie.begin = middle + 1;
        else
            trie.end = middle;
    }
    return trie.begin;
}

TokenTrie token_trie_child(TokenTrie trie, size_t depth, Token token)
{
    trie.begin = first_from(trie, depth, token);
    trie.end = first_from(trie, depth, token + 1);
    return trie;
}

static bool keep_text(TargetEncoder *encoder, Span *out, Error *err)
{
    const Buffer *text = &encoder->text;
    *out = (Span){arena_copy(encoder->arena, buffer_text(text), text->size, err), text->size};
    return out->data != NULL;
}

bool target_normalize(TargetEncoder *encoder, Span text, int form, Span *out, Error *err)
{
    buffer_resize(&encoder->text, 0);
    *out = text;
    return unicode_normalize(text, form, &encoder->text, err) &&
           (span_equals(text, (Span){buffer_text(&encoder->text), encoder->text.size}) ||
            keep_text(encoder, out, err));
}

bool target_encode(TargetEncoder *encoder, Span text, Tokenization *out, Error *err)
{
    static const EncodeOptions as_output = {.bare = true, .target = true};
    TokenList *tokens = &encoder->tokens;
    tokens->count = 0;
    if (!tokenizer_encode(encoder->tokenizer, text.data, text.size, &as_output, tokens, NULL, err))
        return false;
    Token *kept = arena_alloc(encoder->arena, tokens->count, sizeof *kept, err);
    /* A tokenizer may have added tokens that the weights lack. */
    size_t count = 0;
    for (size_t i = 0; kept && i < tokens->count; i++) {
        if ((size_t)tokens->ids[i] < encoder->vocabulary)
            kept[count++] = tokens->ids[i];
    }
    *out = (Tokenization){.tokens = kept, .count = count};
    return kept != NULL;
}

bool target_decode(TargetEncoder *encoder, const Token *tokens, size_t count, Span *out, Error *err)
{
    if (!encoder->stream && !(encoder->stream = text_stream_open(encoder->tokenizer, err)))
        return false;
    text_stream_restart(encoder->stream, encoder->follows_text);
    buffer_resize(&encoder->text, 0);
    return text_stream_push(encoder->stream, tokens, count, true, &encoder->text, err) &&
           keep_text(encoder, out, err);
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

bool target_tokenize(TargetEncoder *encoder, const char *parameter, Span text, Tokenization *out,
                     Span *written, Error *err)
{
    Span composed;
    if (!target_normalize(encoder, text, UTF8PROC_COMPOSE, &composed, err) ||
        !target_encode(encoder, composed, out, err) ||
        !target_decode(encoder, out->tokens, out->count, written, err))
        return false;
    /* Some tokenizers put a space first even when the text has one. */
    const bool has_doubled = span_starts_with(composed, span_of(" ")) &&
                             spaces_end(*written, 0) > spaces_end(composed, 0);
    if (has_doubled && !(target_encode(encoder, span_from(composed, 1), out, err) &&
                         target_decode(encoder, out->tokens, out->count, written, err)))
        return false;
    return has_same_words(composed, *written) ||
           error_set(err, ERR_INVALID,
                     "'%s' has \"%.*s\", which this model cannot write; its tokenizer makes that "
                     "\"%.200s\"",
                     parameter, (int)size_min(text.size, 200), text.data, written->data);
}

void target_encoder_free(TargetEncoder *encoder)
{
    text_stream_close(encoder->stream);
    token_list_free(&encoder->tokens);
    buffer_free(&encoder->text);
}
