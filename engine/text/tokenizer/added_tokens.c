#include "engine/text/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include "engine/base/memory.h"

typedef struct {
    Trie trie; /* gives indices of tokens */
    const AddedToken *tokens;
} TokenTrie;

bool added_token_read(const cJSON *json, AddedToken *token, Error *err)
{
    token->content = cJSON_GetStringValue(cJSON_IsString(json) ? json : json_get(json, "content"));
    if (!token->content)
        return error_set(err, ERR_BAD_MODEL, "an added token needs a string as its content");
    if (!json_read_bool(json_get(json, "special"), &token->special, err))
        return false;
    token->normalized |= !token->special;
    return json_read_bool(json_get(json, "normalized"), &token->normalized, err) &&
           json_read_bool(json_get(json, "single_word"), &token->single_word, err) &&
           json_read_bool(json_get(json, "lstrip"), &token->lstrip, err) &&
           json_read_bool(json_get(json, "rstrip"), &token->rstrip, err);
}

AddedToken *added_tokens_find(const AddedTokens *added, const char *content)
{
    const int32_t index = string_map_get(&added->indices, content, strlen(content));
    return index < 0 ? NULL : &added->tokens[index];
}

bool added_tokens_put(AddedTokens *added, AddedToken token, const Vocab *vocab, Error *err)
{
    const Span content = span_of(token.content);
    if (content.size == 0)
        return true;
    char *text = arena_copy(&added->arena, content.data, content.size, err);
    token.content = arena_copy(&added->arena, content.data, content.size, err);
    if (!text || !token.content)
        return false;
    token.text = take_json_piece(text);

    AddedToken *existing = added_tokens_find(added, token.content);
    if (token.id == NO_TOKEN)
        token.id = existing ? existing->id : vocab_find(vocab, token.text);
    if (token.id == NO_TOKEN)
        token.id = added->next_id > (Token)vocab->count ? added->next_id : (Token)vocab->count;
    if (token.id >= added->next_id)
        added->next_id = token.id + 1;

    if (existing) {
        *existing = token;
        return true;
    }
    if (!ARRAY_RESERVE(added->tokens, added->capacity, added->count + 1, err))
        return false;
    added->tokens[added->count] = token;
    return string_map_put(&added->indices, token.content, content.size, (int32_t)added->count++,
                          err);
}

static bool is_word_char(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
}

static bool touches_word(Span text, size_t start, size_t end)
{
    return (start > 0 && is_word_char(char_at(text, char_start(text, start)))) ||
           (end < text.size && is_word_char(char_at(text, end)));
}

static bool may_take(const Step *step, Token id, size_t start, size_t end, const Encoding *encoding)
{
    return step->content ? !memchr(step->content + start, 1, end - start) : may_spell(encoding, id);
}

/* The leftmost match wins, and of those the longest. */
static bool find_tokens(const Step *step, Span text, Encoding *encoding)
{
    const TokenTrie *known = step->data;
    size_t done = 0;
    for (size_t at = 0, end; at < text.size; at = end) {
        int32_t index = 0;
        const size_t size = known->trie.root_children[(unsigned char)text.data[at]]
                                ? trie_longest(&known->trie, span_from(text, at), &index)
                                : 0;
        end = at + (size ? size : 1);
        const AddedToken *token = size ? &known->tokens[index] : NULL;
        if (!token || !may_take(step, token->id, at, end, encoding) ||
            (token->single_word && touches_word(text, at, end)))
            continue;
        const size_t start = token->lstrip ? spaces_start(text, done, at) : at;
        end = token->rstrip ? spaces_end(text, end) : end;
        if (!step_forward(step, span_slice(text, done, start), encoding) ||
            !step_emit(token->id, span_slice(text, start, end), encoding))
            return false;
        done = end;
    }
    return step_forward(step, span_from(text, done), encoding);
}

/* Where keep_text puts what reaches it. */
typedef struct {
    Arena *arena;
    Span *text;
} Keeper;

static bool keep_text(const Step *step, Span text, Encoding *encoding)
{
    const Keeper *keeper = step->data;
    *keeper->text =
        (Span){arena_copy(keeper->arena, text.data, text.size, encoding->err), text.size};
    return keeper->text->data != NULL;
}

/* Passes *text through the chain's steps, but for the first. */
static bool normalize(const Chain *chain, Span *text, Arena *arena, Error *err)
{
    const Span original = *text;
    const Keeper keeper = {arena, text};
    Chain normalizers = {.count = chain->count};
    memcpy(normalizers.steps, chain->steps + 1, (chain->count - 1) * sizeof *chain->steps);
    normalizers.steps[chain->count - 1] = (Step){keep_text, .data = &keeper};
    text->size = 0;
    return chain_encode(&normalizers, original, (ChainOutput){0}, err);
}

bool added_tokens_add_step(AddedTokens *added, bool normalized, Chain *chain, Error *err)
{
    TokenTrie *known = arena_alloc(&added->arena, 1, sizeof *known, err);
    TrieEntry *entries = arena_alloc(&added->arena, added->count, sizeof *entries, err);
    if (!known || !entries)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < added->count; i++) {
        AddedToken *token = &added->tokens[i];
        if (token->normalized != normalized)
            continue;
        if (normalized && !normalize(chain, &token->text, &added->arena, err))
            return false;
        entries[count++] = (TrieEntry){token->text, (int32_t)i};
    }
    if (normalized && count == 0)
        return true;
    known->tokens = added->tokens;
    return trie_build(&known->trie, entries, count, &added->arena, err) &&
           chain_add(chain, (Step){find_tokens, .data = known}, err);
}

void added_tokens_free(AddedTokens *added)
{
    free(added->tokens);
    string_map_free(&added->indices);
    arena_free(&added->arena);
}
