/* Reads the vocabulary and the model from tokenizer.json, a SentencePiece file, vocab.json or
 * vocab.txt. */
#include "engine/base/file.h"
#include "engine/base/sizes.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

enum {
    MOST_RESERVED = 100000,
    LONGEST_WORD = 100, /* that WordPiece cuts, unless it is told otherwise */
};

static bool append_name(Loader *loader, const char *name, double score)
{
    return !name || vocab_append(&loader->tokenizer->vocab, span_of(name), score, loader->err);
}

static bool append_pieces(Loader *loader, size_t first)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const Vocab *source = &tokenizer->source_model.vocab;
    for (size_t id = first; id < source->count; id++) {
        const Piece *piece = &source->pieces[id];
        if (!vocab_append(&tokenizer->vocab, piece->text, piece->score, loader->err))
            return false;
    }
    return true;
}

static bool append_role(Loader *loader, Role role)
{
    return append_name(loader, role_content(loader, role), 0);
}

static bool lay_out_t5(Loader *loader)
{
    bool ok = append_pieces(loader, 0);
    for (size_t i = loader->reserved_count; ok && i > 0; i--)
        ok = append_name(loader, reserved_name(loader, i - 1).text, 0);
    return ok;
}

static bool lay_out_fairseq(Loader *loader)
{
    bool ok = append_role(loader, ROLE_BOS) && append_role(loader, ROLE_PAD) &&
              append_role(loader, ROLE_EOS) && append_role(loader, ROLE_UNK) &&
              append_pieces(loader, 3);
    const char *rest = loader->class->languages;
    if (!rest)
        return ok;
    while (ok && *rest)
        ok = append_name(loader, take_language(loader, &rest).text, 0);
    return ok && append_role(loader, ROLE_MASK);
}

static bool lay_out_camembert(Loader *loader)
{
    return append_name(loader, "<s>NOTUSED", 0) && append_role(loader, ROLE_PAD) &&
           append_name(loader, "</s>NOTUSED", 0) && append_role(loader, ROLE_UNK) &&
           append_name(loader, "<unk>NOTUSED", -100) && append_pieces(loader, 1) &&
           append_role(loader, ROLE_MASK);
}

static bool lay_out_pegasus(Loader *loader)
{
    bool ok = append_role(loader, ROLE_PAD) && append_role(loader, ROLE_EOS) &&
              append_name(loader, "<mask_1>", 0) && append_name(loader, "<mask_2>", 0);
    for (size_t i = 0; ok && i < loader->reserved_count; i++)
        ok = append_name(loader, reserved_name(loader, i).text, -100);
    return ok && append_pieces(loader, 2);
}

static bool lay_out(Loader *loader)
{
    switch (loader->class->layout) {
    case LAYOUT_T5:
        return lay_out_t5(loader);
    case LAYOUT_FAIRSEQ:
        return lay_out_fairseq(loader);
    case LAYOUT_CAMEMBERT:
        return lay_out_camembert(loader);
    case LAYOUT_PEGASUS:
        return lay_out_pegasus(loader);
    case LAYOUT_BYT5:
        return append_role(loader, ROLE_PAD) && append_role(loader, ROLE_EOS) &&
               append_role(loader, ROLE_UNK) &&
               vocab_append_bytes(&loader->tokenizer->vocab, loader->err);
    default:
        return append_pieces(loader, 0);
    }
}

static bool read_reserved_count(Loader *loader)
{
    const Layout layout = loader->class->layout;
    if (layout == LAYOUT_PLAIN || layout == LAYOUT_FAIRSEQ || layout == LAYOUT_CAMEMBERT)
        return true;
    /* Pegasus's offset also counts its two masks. */
    const size_t masks = layout == LAYOUT_PEGASUS ? 2 : 0;
    size_t count = masks ? 103 : layout == LAYOUT_BYT5 ? 125 : 100;
    if (!json_read_size(json_get(loader->config, masks ? "offset" : "extra_ids"), masks,
                        MOST_RESERVED, &count, loader->err))
        return false;
    loader->reserved_count = count - masks;
    return true;
}

bool load_vocab(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const TokenizerClass *class = loader->class;
    Error *err = loader->err;
    if (!read_reserved_count(loader))
        return false;
    if (loader->file)
        return vocab_read_json(&tokenizer->vocab,
                               json_get(json_get(loader->file, "model"), "vocab"), err);
    if (class->model == MODEL_WORDPIECE)
        return vocab_read_lines(&tokenizer->vocab, path_join(loader->folder, "vocab.txt").text,
                                err);
    if (class->model_file &&
        !sentencepiece_read_file(&tokenizer->source_model,
                                 path_join(loader->folder, class->model_file).text, err))
        return false;
    if (class->model == MODEL_BYTES || (class->model_file && class->model != MODEL_SENTENCEPIECE))
        return lay_out(loader);
    return vocab_read_file(&tokenizer->vocab, path_join(loader->folder, "vocab.json").text, err);
}

static bool run_bytes(const Step *step, Span text, Encoding *encoding)
{
    return step_emit_bytes(step->data, text, encoding);
}

static bool load_bytes(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const Step step = {run_bytes, .data = tokenizer->byte_ids};
    return role_id(loader, ROLE_UNK, &tokenizer->unknown) &&
           vocab_find_bytes(&tokenizer->vocab, tokenizer->byte_ids, loader->err) &&
           chain_add(&tokenizer->chain, step, loader->err);
}

static bool put_id(const void *context, Token id, Span text, Encoding *encoding)
{
    const Tokenizer *tokenizer = context;
    if (id != tokenizer->unknown || !tokenizer->spells_unknown ||
        vocab_find(&tokenizer->vocab, text) == id)
        return step_emit(id, text, encoding);
    return step_emit_bytes(tokenizer->byte_ids, text, encoding);
}

static bool run_unigram(const Step *step, Span text, Encoding *encoding)
{
    const Tokenizer *tokenizer = step->data;
    return unigram_encode(&tokenizer->unigram, text, step_scratch(step, encoding), put_id,
                          tokenizer, encoding);
}

static bool run_bpe(const Step *step, Span text, Encoding *encoding)
{
    const Tokenizer *tokenizer = step->data;
    return bpe_encode(&tokenizer->bpe, text, step_scratch(step, encoding), put_id, tokenizer,
                      encoding);
}

/* `json` is tokenizer.json's model when its settings count, and otherwise NULL. */
static bool load_unigram(Loader *loader, const cJSON *json)
{
    Tokenizer *tokenizer = loader->tokenizer;
    Error *err = loader->err;
    int64_t unknown = NO_TOKEN;
    if (!json_read_integer(json_get(json, "unk_id"), 0, (int64_t)tokenizer->vocab.count - 1,
                           &unknown, err) ||
        !json_read_bool(json_get(json, "byte_fallback"), &tokenizer->spells_unknown, err))
        return false;
    tokenizer->unknown = (Token)unknown;
    if (unknown == NO_TOKEN && !role_id(loader, ROLE_UNK, &tokenizer->unknown))
        return false;
    if (tokenizer->spells_unknown && !vocab_find_bytes(&tokenizer->vocab, tokenizer->byte_ids, err))
        return false;
    tokenizer->unigram = (Unigram){.vocab = &tokenizer->vocab, .unknown = tokenizer->unknown};
    return unigram_prepare(&tokenizer->unigram, NULL, &tokenizer->arena, err) &&
           chain_add(&tokenizer->chain, (Step){run_unigram, .data = tokenizer}, err);
}

static bool read_bpe_settings(const cJSON *json, Bpe *bpe, Error *err)
{
    const char *unknown = NULL, *prefix = "", *suffix = "";
    double dropout = 0;
    if (!json_read_string(json_get(json, "unk_token"), &unknown, err) ||
        !json_read_string(json_get(json, "continuing_subword_prefix"), &prefix, err) ||
        !json_read_string(json_get(json, "end_of_word_suffix"), &suffix, err) ||
        !json_read_number(json_get(json, "dropout"), &dropout, err))
        return false;
    if (*prefix || *suffix || dropout != 0)
        return error_set(err, ERR_UNSUPPORTED, "BPE with '%s' is not supported",
                         *prefix   ? "continuing_subword_prefix"
                         : *suffix ? "end_of_word_suffix"
                                   : "dropout");
    if (unknown)
        bpe->unknown = vocab_find(bpe->vocab, span_of(unknown));
    return json_read_bool(json_get(json, "fuse_unk"), &bpe->fuse_unknown, err) &&
           json_read_bool(json_get(json, "byte_fallback"), &bpe->byte_fallback, err) &&
           json_read_bool(json_get(json, "ignore_merges"), &bpe->ignore_merges, err);
}

static bool load_merges(Loader *loader, Bpe *bpe)
{
    if (loader->file)
        return bpe_read_merges(bpe, json_get(json_get(loader->file, "model"), "merges"),
                               loader->err);
    if (loader->class->model_file)
        return bpe_derive_merges(bpe, RANK_BY_ID, NULL, loader->err);
    return bpe_read_merges_file(bpe, path_join(loader->folder, "merges.txt").text, loader->err);
}

static bool load_bpe(Loader *loader, const cJSON *json)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const TokenizerClass *class = loader->class;
    Bpe *bpe = &tokenizer->bpe;
    *bpe = (Bpe){.vocab = &tokenizer->vocab,
                 .unknown = NO_TOKEN,
                 .fuse_unknown = class->has_unknown,
                 .byte_fallback = class->byte_fallback};
    return (!class->has_unknown || role_id(loader, ROLE_UNK, &bpe->unknown)) &&
           read_bpe_settings(json, bpe, loader->err) && bpe_prepare(bpe, loader->err) &&
           load_merges(loader, bpe) &&
           chain_add(&tokenizer->chain, (Step){run_bpe, .data = tokenizer}, loader->err);
}

static bool run_word_level(const Step *step, Span text, Encoding *encoding)
{
    const Tokenizer *tokenizer = step->data;
    const Token found = vocab_find(&tokenizer->vocab, text);
    const Token id = found == NO_TOKEN || !may_spell(encoding, found) ? tokenizer->unknown : found;
    if (id == NO_TOKEN)
        return error_set(encoding->err, ERR_INVALID, "the model's vocabulary has no '%.*s'",
                         (int)size_min(text.size, 200), text.data);
    return step_emit(id, text, encoding);
}

static bool load_word_level(Loader *loader, const cJSON *json)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const char *unknown = "";
    if (!json_read_string(json_get(json, "unk_token"), &unknown, loader->err))
        return false;
    tokenizer->unknown = vocab_find(&tokenizer->vocab, span_of(unknown));
    return chain_add(&tokenizer->chain, (Step){run_word_level, .data = tokenizer}, loader->err);
}

static bool load_wordpiece(Loader *loader, const cJSON *json)
{
    Tokenizer *tokenizer = loader->tokenizer;
    WordPiece *model = &tokenizer->wordpiece;
    Error *err = loader->err;
    const char *unknown = role_content(loader, ROLE_UNK), *prefix = CONTINUATION_PREFIX;
    model->longest_word = LONGEST_WORD;
    if (!json_read_string(json_get(json, "unk_token"), &unknown, err) ||
        !json_read_string(json_get(json, "continuing_subword_prefix"), &prefix, err) ||
        !json_read_size(json_get(json, "max_input_chars_per_word"), 1, INT32_MAX,
                        &model->longest_word, err))
        return false;
    model->unknown = unknown ? vocab_find(&tokenizer->vocab, span_of(unknown)) : NO_TOKEN;
    if (model->unknown == NO_TOKEN)
        return error_set(err, ERR_BAD_MODEL, "the vocabulary lacks its unknown token, '%s'",
                         unknown ? unknown : "[UNK]");
    tokenizer->unknown = model->unknown;
    tokenizer->marks_continuations = *prefix != '\0';
    return wordpiece_prepare(model, &tokenizer->vocab, prefix, &tokenizer->arena, err) &&
           chain_add(&tokenizer->chain, (Step){run_wordpiece, .data = model}, err);
}

static bool split_tag(const Step *step, Span text, Encoding *encoding)
{
    const Tokenizer *tokenizer = step->data;
    const size_t close =
        span_starts_with(text, span_of(">>")) ? span_find(text, 0, span_of("<<")) : text.size;
    if (close == text.size)
        return step_forward(step, text, encoding);
    const Span tag = span_slice(text, 0, close + 2);
    const Token id = vocab_find(&tokenizer->vocab, tag);
    return step_emit(id == NO_TOKEN ? tokenizer->unknown : id, tag, encoding) &&
           step_forward(step, span_from(text, close + 2), encoding);
}

static bool load_target_model(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    Error *err = loader->err;
    const Vocab *numbering = &tokenizer->vocab;
    if (cJSON_IsTrue(json_get(loader->config, "separate_vocabs"))) {
        numbering = &tokenizer->target_vocab;
        if (!vocab_read_file(&tokenizer->target_vocab,
                             path_join(loader->folder, "target_vocab.json").text, err))
            return false;
    }
    return sentencepiece_read_file(&tokenizer->target_model,
                                   path_join(loader->folder, loader->class->target_file).text,
                                   err) &&
           added_tokens_add_step(&tokenizer->added, false, &tokenizer->target_chain, err) &&
           sentencepiece_add_steps(&tokenizer->target_model, numbering, tokenizer->unknown,
                                   &tokenizer->target_chain, err);
}

static bool load_sentencepiece(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const Step tag = {split_tag, .data = tokenizer};
    return role_id(loader, ROLE_UNK, &tokenizer->unknown) &&
           (!loader->class->has_tags || chain_add(&tokenizer->chain, tag, loader->err)) &&
           sentencepiece_add_steps(&tokenizer->source_model, &tokenizer->vocab, tokenizer->unknown,
                                   &tokenizer->chain, loader->err) &&
           (!loader->class->target_file || load_target_model(loader));
}

bool load_model(Loader *loader)
{
    const SubwordModel kind = loader->class->model;
    if (kind == MODEL_SENTENCEPIECE)
        return load_sentencepiece(loader);
    if (kind == MODEL_BYTES)
        return load_bytes(loader);
    if (kind == MODEL_WORDPIECE)
        return load_wordpiece(loader, NULL);
    if (!loader->file)
        return (kind == MODEL_BPE ? load_bpe : load_unigram)(loader, NULL);

    /* Early files do not name their model's type. */
    const cJSON *json = json_get(loader->file, "model");
    const char *type = cJSON_IsArray(json_get(json, "vocab"))       ? "Unigram"
                       : json_get(json, "max_input_chars_per_word") ? "WordPiece"
                                                                    : "BPE";
    if (!json_read_string(json_get(json, "type"), &type, loader->err))
        return false;
    const cJSON *settings = kind == MODEL_OF_FILE ? json : NULL;
    if (strcmp(type, "Unigram") == 0 && kind != MODEL_BPE)
        return load_unigram(loader, settings);
    if (strcmp(type, "BPE") == 0 && kind != MODEL_UNIGRAM)
        return load_bpe(loader, settings);
    if (strcmp(type, "WordPiece") == 0 && settings)
        return load_wordpiece(loader, settings);
    if (strcmp(type, "WordLevel") == 0 && settings)
        return load_word_level(loader, settings);
    return error_set(loader->err, ERR_UNSUPPORTED, "the model '%s' is not supported%s", type,
                     settings ? "" : " with this tokenizer class");
}
