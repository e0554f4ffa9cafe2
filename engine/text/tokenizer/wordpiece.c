#include "engine/text/tokenizer/wordpiece.h"

#include "engine/base/memory.h"
#include "engine/base/utf8.h"

typedef struct {
    Token id;
    Span text;
} Match;

/* Indexes the pieces that have a prefix, without it. */
static bool index_pieces(Trie *trie, const Vocab *vocab, Span prefix, Arena *arena, Error *err)
{
    TrieEntry *entries = mem_alloc(vocab->count, sizeof *entries, err);
    if (!entries)
        return false;
    size_t count = 0;
    for (size_t id = 0; id < vocab->count; id++) {
        const Span text = vocab->pieces[id].text;
        if (text.size > prefix.size && span_starts_with(text, prefix))
            entries[count++] = (TrieEntry){span_from(text, prefix.size), (Token)id};
    }
    const bool ok = trie_build(trie, entries, count, arena, err);
    free(entries);
    return ok;
}

bool wordpiece_prepare(WordPiece *model, const Vocab *vocab, const char *prefix, Arena *arena,
                       Error *err)
{
    return index_pieces(&model->starts, vocab, span_of(""), arena, err) &&
           index_pieces(&model->continuations, vocab, span_of(prefix), arena, err);
}

/* Its text is empty when no piece begins `rest`. */
static Match longest_piece(const Trie *trie, Span rest, const Encoding *encoding)
{
    Match match = {.text = rest};
    for (;; match.text.size--) {
        match.text.size = trie_longest(trie, match.text, &match.id);
        if (match.text.size == 0 || may_spell(encoding, match.id))
            return match;
    }
}

bool run_wordpiece(const Step *step, Span text, Encoding *encoding)
{
    const WordPiece *model = step->data;
    if (text.size > model->longest_word &&
        utf8_char_count(text.data, text.size) > model->longest_word)
        return step_emit(model->unknown, text, encoding);

    Buffer *scratch = step_scratch(step, encoding);
    Match *matches = (void *)buffer_reserve(scratch, text.size * sizeof *matches);
    if (!matches)
        return buffer_check(scratch, encoding->err);
    size_t count = 0;
    for (size_t at = 0; at < text.size; at += matches[count++].text.size) {
        const Trie *trie = at == 0 ? &model->starts : &model->continuations;
        matches[count] = longest_piece(trie, span_from(text, at), encoding);
        if (matches[count].text.size == 0)
            return step_emit(model->unknown, text, encoding);
    }
    for (size_t i = 0; i < count; i++) {
        if (!step_emit(matches[i].id, matches[i].text, encoding))
            return false;
    }
    return true;
}
