#include "engine/text/tokenizer/sentencepiece.h"

#include <float.h>
#include <math.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/text/tokenizer/sentencepiece.pb-c.h"

enum {
    TYPE_UNIGRAM = 1,
    TYPE_BPE = 2,
    LONGEST_PIECE = 8000, /* the library's own limit */
};

static bool unsupported(const char *what, Error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "SentencePiece models with %s are not supported", what);
}

static bool read_settings(SentencePiece *model, const Spm__Model *file, Error *err)
{
    static const Spm__Training usual_training = SPM__TRAINING__INIT;
    static const Spm__Normalizing usual_normalizing = SPM__NORMALIZING__INIT;
    const Spm__Training *training = file->training ? file->training : &usual_training;
    const Spm__Normalizing *rules = file->normalizing ? file->normalizing : &usual_normalizing;

    if (training->model_type != TYPE_UNIGRAM && training->model_type != TYPE_BPE)
        return unsupported("a model_type other than unigram or bpe", err);
    if (training->whitespace_as_suffix)
        return unsupported("treat_whitespace_as_suffix", err);
    if (!rules->mark_spaces)
        return unsupported("escape_whitespaces off", err);
    if (file->denormalizing && file->denormalizing->charsmap.len > 0)
        return unsupported("denormalization rules", err);

    model->is_bpe = training->model_type == TYPE_BPE;
    model->byte_fallback = training->byte_fallback;
    model->add_prefix = rules->add_prefix;
    model->remove_extra_spaces = rules->remove_extra_spaces;
    return charsmap_read(&model->charsmap, rules->charsmap.data, rules->charsmap.len, &model->arena,
                         err);
}

static bool read_pieces(SentencePiece *model, const Spm__Model *file, Error *err)
{
    model->kinds = arena_alloc(&model->arena, file->n_pieces, sizeof *model->kinds, err);
    if (!model->kinds)
        return false;
    for (size_t id = 0; id < file->n_pieces; id++) {
        const Spm__Piece *piece = file->pieces[id];
        const Span text = {(const char *)piece->text.data, piece->text.len};
        if (text.size == 0 || text.size > LONGEST_PIECE || !isfinite(piece->score) ||
            utf8_valid_prefix(text.data, text.size) < text.size)
            return error_set(err, ERR_BAD_MODEL, "piece %zu is damaged", id);
        model->kinds[id] = (PieceKind)piece->kind;
        if (!vocab_append(&model->vocab, text, piece->score, err))
            return false;
    }
    return true;
}

bool sentencepiece_read(SentencePiece *model, const void *data, size_t size, Error *err)
{
    Spm__Model *file = spm__model__unpack(NULL, size, data);
    const bool ok = file && file->n_pieces > 0
                        ? read_settings(model, file, err) && read_pieces(model, file, err)
                        : error_set(err, ERR_BAD_MODEL, "this is not a whole SentencePiece model");
    if (file)
        spm__model__free_unpacked(file, NULL);
    return ok;
}

bool sentencepiece_read_file(SentencePiece *model, const char *path, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return false;
    const bool ok = sentencepiece_read(model, file.data, file.size, err);
    file_bytes_free(&file);
    return ok || error_prefix(err, "%s", path_basename(path));
}

/* Takes one rule's worth from the front of *text, and gives what it becomes. */
static Span take_normalized(const SentencePiece *model, Span *text)
{
    Token id;
    size_t size = trie_longest(&model->user_defined, *text, &id);
    Span result = {text->data, size};
    if (size == 0)
        size = charsmap_match(&model->charsmap, *text, MATCH_LONGEST, &result);
    if (size == 0)
        size = result.size = char_end(*text, 0);
    *text = span_from(*text, size);
    return result;
}

static bool normalize(const Step *step, Span text, Encoding *encoding)
{
    const SentencePiece *model = step->data;
    const Span mark = span_of(SPACE_MARK);
    const Rewrite rewrite = rewrite_begin(step, encoding);
    if (model->add_prefix)
        rewrite_put(&rewrite, mark, text.data);

    bool skips_spaces = model->remove_extra_spaces;
    while (text.size > 0) {
        const char *old = text.data;
        Span part = take_normalized(model, &text);
        while (skips_spaces && part.size > 0 && part.data[0] == ' ')
            part = span_from(part, 1);
        for (size_t i = 0; i < part.size; i++) {
            const bool is_space = part.data[i] == ' ';
            rewrite_put(&rewrite, is_space ? mark : span_slice(part, i, i + 1), old);
            skips_spaces = is_space && model->remove_extra_spaces;
        }
    }
    Buffer *out = rewrite.text;
    while (model->remove_extra_spaces && out->size >= mark.size &&
           memcmp(out->data + out->size - mark.size, mark.data, mark.size) == 0)
        buffer_resize(out, out->size - mark.size);

    /* Its model has ids of its own, and never spells a control piece. */
    const bool *is_control = encoding->out.is_control;
    encoding->out.is_control = NULL;
    const bool ok = rewrite_forward(&rewrite);
    encoding->out.is_control = is_control;
    return ok;
}

static Token number_of(const SentencePiece *model, Span text)
{
    const Token id = vocab_find(model->numbering, text);
    return id == NO_TOKEN ? model->unknown : id;
}

/* Text that the model does not know may still have a number. */
static bool put_piece(const void *context, Token id, Span text, Encoding *encoding)
{
    const SentencePiece *model = context;
    if (id != NO_TOKEN)
        return step_emit(model->renumbered[id], text, encoding);
    if (!model->byte_fallback)
        return step_emit(number_of(model, text), text, encoding);
    return step_emit_bytes(model->byte_ids, text, encoding);
}

static bool run_unigram(const Step *step, Span text, Encoding *encoding)
{
    const SentencePiece *model = step->data;
    return unigram_encode(&model->unigram, text, step_scratch(step, encoding), put_piece, model,
                          encoding);
}

/* The end of the run of characters from `at` that all are pieces, or all are not. A user-defined
 * piece ends it too. */
static size_t run_end(const SentencePiece *model, Span text, size_t at, bool known)
{
    Token id;
    while (at < text.size && trie_longest(&model->user_defined, span_from(text, at), &id) == 0) {
        const size_t end = char_end(text, at);
        if ((vocab_find(&model->vocab, span_slice(text, at, end)) != NO_TOKEN) != known)
            break;
        at = end;
    }
    return at;
}

/* Unknown characters and user-defined pieces never merge, so BPE runs between them. */
static bool run_bpe(const Step *step, Span text, Encoding *encoding)
{
    const SentencePiece *model = step->data;
    for (size_t at = 0, end; at < text.size; at = end) {
        end = run_end(model, text, at, true);
        if (end > at) {
            if (!bpe_encode(&model->bpe, span_slice(text, at, end), step_scratch(step, encoding),
                            put_piece, model, encoding))
                return false;
            continue;
        }
        Token id = NO_TOKEN;
        end = at + trie_longest(&model->user_defined, span_from(text, at), &id);
        if (end == at)
            end = run_end(model, text, at, false);
        if (!put_piece(model, id, span_slice(text, at, end), encoding))
            return false;
    }
    return true;
}

/* Also gives each a score that no other way to cut its text can beat. */
static bool index_user_defined(SentencePiece *model, Error *err)
{
    Vocab *vocab = &model->vocab;
    TrieEntry *entries = mem_alloc(vocab->count, sizeof *entries, err);
    if (!entries)
        return false;
    float highest = FLT_MIN;
    for (size_t id = 0; id < vocab->count; id++) {
        if (model->kinds[id] == PIECE_NORMAL)
            highest = fmaxf(highest, (float)vocab->pieces[id].score);
    }
    size_t count = 0;
    for (size_t id = 0; id < vocab->count; id++) {
        Piece *piece = &vocab->pieces[id];
        if (model->kinds[id] == PIECE_USER_DEFINED) {
            entries[count++] = (TrieEntry){piece->text, (Token)id};
            piece->score = (float)piece->text.size * highest - 0.1;
        }
    }
    const bool ok = trie_build(&model->user_defined, entries, count, &model->arena, err);
    free(entries);
    return ok;
}

static bool prepare_model(SentencePiece *model, Error *err)
{
    const Vocab *vocab = &model->vocab;
    bool *usable = arena_alloc(&model->arena, vocab->count, sizeof *usable, err);
    if (!usable)
        return false;
    for (size_t id = 0; id < vocab->count; id++) {
        if (model->is_bpe && model->kinds[id] == PIECE_UNUSED)
            return unsupported("unused BPE pieces", err);
        usable[id] = model->kinds[id] == PIECE_NORMAL || model->kinds[id] == PIECE_USER_DEFINED;
    }
    if (model->is_bpe) {
        model->bpe = (Bpe){.vocab = vocab, .unknown = NO_TOKEN};
        return bpe_prepare(&model->bpe, err) &&
               bpe_derive_merges(&model->bpe, RANK_BY_SCORE, usable, err);
    }
    model->unigram = (Unigram){.vocab = vocab, .unknown = NO_TOKEN, .sums_floats = true};
    return unigram_prepare(&model->unigram, usable, &model->arena, err);
}

bool sentencepiece_add_steps(SentencePiece *model, const Vocab *numbering, Token unknown,
                             Chain *chain, Error *err)
{
    model->numbering = numbering;
    model->unknown = unknown;
    model->renumbered = arena_alloc(&model->arena, model->vocab.count, sizeof(Token), err);
    if (!model->renumbered)
        return false;
    for (size_t id = 0; id < model->vocab.count; id++)
        model->renumbered[id] = number_of(model, model->vocab.pieces[id].text);
    if (model->byte_fallback && !vocab_find_bytes(&model->vocab, model->byte_ids, err))
        return false;
    for (size_t byte = 0; model->byte_fallback && byte < 256; byte++)
        model->byte_ids[byte] = model->renumbered[model->byte_ids[byte]];

    return index_user_defined(model, err) && prepare_model(model, err) &&
           chain_add(chain, (Step){normalize, .data = model}, err) &&
           chain_add(chain, (Step){model->is_bpe ? run_bpe : run_unigram, .data = model}, err);
}

void sentencepiece_free(SentencePiece *model)
{
    vocab_free(&model->vocab);
    bpe_free(&model->bpe);
    arena_free(&model->arena);
}
