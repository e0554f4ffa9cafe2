#include "engine/text/tokenizer/unigram.h"

#include <math.h>

#include "engine/base/memory.h"

enum {
    UNKNOWN_PENALTY = 10
};

/* The best way found to cut the text before one offset. */
typedef struct {
    double score;
    uint32_t size; /* of its last piece; 0 while there is none */
    Token id;
} Cut;

bool unigram_prepare(Unigram *model, const bool *usable, Arena *arena, Error *err)
{
    const Vocab *vocab = model->vocab;
    TrieEntry *entries = mem_alloc(vocab->count, sizeof *entries, err);
    if (!entries)
        return false;
    size_t count = 0;
    double lowest = INFINITY;
    for (size_t id = 0; id < vocab->count; id++) {
        const Piece *piece = &vocab->pieces[id];
        if (piece->text.data && (!usable || usable[id])) {
            entries[count++] = (TrieEntry){piece->text, (Token)id};
            lowest = fmin(lowest, piece->score);
        }
    }
    model->unknown_score = lowest - UNKNOWN_PENALTY;
    const bool ok = trie_build(&model->trie, entries, count, arena, err);
    free(entries);
    return ok;
}

static double rounded(const Unigram *model, double score)
{
    return model->sums_floats ? (float)score : score;
}

static void offer(const Unigram *model, Cut *cut, double score, size_t size, Token id)
{
    if (cut->size == 0 || score > cut->score)
        *cut = (Cut){rounded(model, score), (uint32_t)size, id};
}

static void find_best_cuts(const Unigram *model, Span word, const Encoding *encoding, Cut *cuts)
{
    for (size_t start = 0, next; start < word.size; start = next) {
        next = char_end(word, start);
        const double before = cuts[start].score;
        bool char_is_piece = false;
        uint32_t node = 0;
        for (size_t end = start + 1; end <= word.size; end++) {
            node = trie_child(&model->trie, node, word.data[end - 1]);
            if (node == 0)
                break;
            const Token id = model->trie.values[node];
            if (id == NO_TOKEN || !may_spell(encoding, id))
                continue;
            offer(model, &cuts[end], before + model->vocab->pieces[id].score, end - start, id);
            char_is_piece |= end == next;
        }
        if (!char_is_piece) {
            const double score = before + rounded(model, model->unknown_score);
            offer(model, &cuts[next], rounded(model, score), next - start, model->unknown);
        }
    }
}

/* Moves each piece of the best path from the cut at its end to the cut at its start. */
static void reverse_path(Cut *cuts, size_t end)
{
    Cut piece = cuts[end];
    while (end > 0) {
        end -= piece.size;
        const Cut previous = cuts[end];
        cuts[end] = piece;
        piece = previous;
    }
}

bool unigram_encode(const Unigram *model, Span word, Buffer *scratch, PieceSink *sink,
                    const void *context, Encoding *encoding)
{
    const size_t bytes = (word.size + 1) * sizeof(Cut);
    Cut *cuts = (void *)buffer_reserve(scratch, bytes);
    if (!cuts)
        return buffer_check(scratch, encoding->err);
    memset(cuts, 0, bytes);
    find_best_cuts(model, word, encoding, cuts);
    reverse_path(cuts, word.size);

    for (size_t start = 0, end; start < word.size; start = end) {
        const Token id = cuts[start].id;
        end = start + cuts[start].size;
        while (id == model->unknown && end < word.size && cuts[end].id == id)
            end += cuts[end].size;
        if (!sink(context, id, span_slice(word, start, end), encoding))
            return false;
    }
    return true;
}
