#include "engine/jobs/translate/wording/terms.h"

#include <utf8proc.h>

#include "engine/search/constraints/tokenization.h"
#include "engine/text/match/phrases.h"

enum {
    MOST_TERM_BYTES = 1000
};

typedef struct {
    char bytes[4];
    size_t size;
} FoldedChar;

/* Gives the character or white space at *at as it is compared, and moves past it. */
static FoldedChar fold_next(Span text, size_t *at)
{
    int32_t code = char_at(text, *at);
    *at = char_is_space(code) ? spaces_end(text, *at) : char_end(text, *at);
    if (char_is_space(code))
        code = ' ';
    code = code == L'’' ? '\'' : utf8proc_tolower(utf8proc_toupper(code));
    FoldedChar folded;
    folded.size = (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)folded.bytes);
    return folded;
}

static bool make_key(Span term, int form, Arena *arena, Span *out, Error *err)
{
    TargetEncoder encoder = {.arena = arena};
    Buffer key = {0};
    bool ok = target_normalize(&encoder, term, form, &term, err);
    for (size_t at = 0; ok && at < term.size;) {
        const FoldedChar folded = fold_next(term, &at);
        buffer_append(&key, folded.bytes, folded.size);
    }
    out->size = key.size;
    ok = ok && buffer_check(&key, err) && (out->data = arena_copy(arena, key.data, key.size, err));
    buffer_free(&key);
    target_encoder_free(&encoder);
    return ok;
}

static bool read_pair(const cJSON *item, Span *source, Span *target, Error *err)
{
    if (!cJSON_IsString(item))
        return error_set(err, ERR_INVALID, "in 'glossary', \"%.100s\" must have a string, not %s",
                         item->string, json_type_name(item));
    *source = span_trim(span_of(item->string));
    *target = span_trim(span_of(item->valuestring));
    if (source->size == 0 || target->size == 0)
        return error_set(err, ERR_INVALID, "'glossary' has a blank term, in \"%.100s\": \"%.100s\"",
                         item->string, item->valuestring);
    return (source->size <= MOST_TERM_BYTES && target->size <= MOST_TERM_BYTES) ||
           error_set(err, ERR_INVALID, "'glossary' has a term of over %d bytes, at \"%.100s\"",
                     MOST_TERM_BYTES, item->string);
}

bool terms_read(Terms *terms, const cJSON *object, Arena *arena, Error *err)
{
    if (!object)
        return true;
    if (!cJSON_IsObject(object))
        return error_set(err, ERR_INVALID,
                         "'glossary' must be an object of source and target terms, not %s",
                         json_type_name(object));
    /* A text may have its accents composed or not. */
    const size_t count = (size_t)cJSON_GetArraySize(object);
    TrieEntry *entries = arena_alloc(arena, 2 * count, sizeof *entries, err);
    TrieEntry *spellings = arena_alloc(arena, count, sizeof *spellings, err);
    if (!entries || !spellings ||
        !(terms->targets = arena_alloc(arena, count, sizeof *terms->targets, err)))
        return false;
    const cJSON *item = object->child;
    for (size_t i = 0; i < count; i++, item = item->next) {
        Span source, *target = &terms->targets[i];
        if (!read_pair(item, &source, target, err) ||
            !(target->data = arena_copy(arena, target->data, target->size, err)) ||
            !make_key(source, UTF8PROC_COMPOSE, arena, &entries[2 * i].key, err) ||
            !make_key(source, UTF8PROC_DECOMPOSE, arena, &entries[2 * i + 1].key, err))
            return false;
        entries[2 * i].value = entries[2 * i + 1].value = (int32_t)i;
        spellings[i] = (TrieEntry){source, (int32_t)i};
    }
    return count == 0 || (trie_build(&terms->sources, entries, 2 * count, arena, err) &&
                          trie_build(&terms->spellings, spellings, count, arena, err));
}

bool is_inside_word(Span text, size_t at)
{
    return at > 0 && at < text.size && char_joins_words(char_at(text, at)) &&
           char_joins_words(char_at(text, char_start(text, at)));
}

static size_t match_folded(const Trie *trie, Span text, size_t at, uint32_t *number)
{
    if (trie->node_count == 0 || char_is_space(char_at(text, at)) || is_inside_word(text, at))
        return 0;
    size_t longest = 0;
    uint32_t node = 0;
    for (size_t end = at; end < text.size;) {
        const FoldedChar folded = fold_next(text, &end);
        for (size_t i = 0; i < folded.size; i++) {
            if (!(node = trie_child(trie, node, folded.bytes[i])))
                return longest;
        }
        if (trie->values[node] >= 0 && !is_inside_word(text, end)) {
            longest = end - at;
            *number = (uint32_t)trie->values[node];
        }
    }
    return longest;
}

size_t terms_match(const Terms *terms, Span text, size_t at, uint32_t *number)
{
    const size_t size = match_folded(&terms->sources, text, at, number);
    int32_t exact;
    if (size > 0 &&
        trie_longest(&terms->spellings, span_slice(text, at, at + size), &exact) == size)
        *number = (uint32_t)exact;
    return size;
}
