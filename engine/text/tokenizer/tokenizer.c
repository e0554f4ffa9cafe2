#include "engine/text/tokenizer/tokenizer.h"

#include <strings.h>

#include "engine/base/utf8.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

size_t tokenizer_max_length(const Tokenizer *tokenizer)
{
    return tokenizer->max_length;
}

size_t tokenizer_id_count(const Tokenizer *tokenizer)
{
    return tokenizer->detokenizer.id_count;
}

static bool append_frame(const TokenList *frame, const EncodeOptions *options, TokenList *out,
                         Error *err)
{
    for (size_t i = 0; i < frame->count && !options->bare; i++) {
        const Token *id = frame->ids[i] == LANGUAGE_SLOT ? &options->source_lang : &frame->ids[i];
        if (!token_list_append(out, id, 1, err))
            return false;
    }
    return true;
}

static bool check_utf8(const char *text, size_t size, Error *err)
{
    const size_t valid = utf8_valid_prefix(text, size);
    return valid == size ||
           error_set(err, ERR_INVALID, "the text is not UTF-8 at byte %zu", valid + 1);
}

bool tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t size,
                      const EncodeOptions *options, TokenList *out, size_t *uncut_count, Error *err)
{
    if (!check_utf8(text, size, err) || !append_frame(&tokenizer->before, options, out, err))
        return false;

    const bool as_target = options->target && tokenizer->target_chain.count > 0;
    const size_t start = out->count;
    const ChainOutput output = {out, .is_control = options->plain ? tokenizer->is_control : NULL};
    if (!chain_encode(as_target ? &tokenizer->target_chain : &tokenizer->chain, (Span){text, size},
                      output, err))
        return false;

    /* ByT5 adds no second EOS to a text that ends with one. */
    if (tokenizer->class->model == MODEL_BYTES && !options->bare && out->count > start &&
        out->ids[out->count - 1] == tokenizer->after.ids[0])
        out->count--;

    const size_t framing = options->bare ? 0 : tokenizer->before.count + tokenizer->after.count;
    const size_t count = framing + out->count - start;
    if (uncut_count)
        *uncut_count = count;
    if (options->max_tokens > 0 && count > options->max_tokens) {
        if (framing > options->max_tokens)
            return error_set(err, ERR_INVALID,
                             "an input takes at least %zu tokens, over the limit of %zu", framing,
                             options->max_tokens);
        out->count -= count - options->max_tokens;
    }
    return options->is_start || append_frame(&tokenizer->after, options, out, err);
}

static bool spells_space(int32_t code)
{
    return char_is_space(code) || byte_of_char(code) == ' ';
}

/* Takes a character off the range for each space at that end of the piece. */
static void trim_range(Span text, Span piece, bool keeps_one, TextRange *range)
{
    size_t leading = 0;
    for (size_t at = 0; at < piece.size && spells_space(char_at(piece, at));
         at = char_end(piece, at))
        leading++;
    if (keeps_one && leading == 1)
        leading = 0;
    for (; leading > 0 && range->start < range->end; leading--)
        range->start = (uint32_t)char_end(text, range->start);
    for (size_t end = piece.size; end > 0 && range->start < range->end;
         end = char_start(piece, end)) {
        if (!spells_space(char_at(piece, char_start(piece, end))))
            break;
        range->end = (uint32_t)char_start(text, range->end);
    }
}

bool tokenizer_locate(const Tokenizer *tokenizer, Span text, TokenList *ids, RangeList *ranges,
                      Error *err)
{
    const size_t first_id = ids->count, first_range = ranges->count;
    if (!check_utf8(text.data, text.size, err) ||
        !chain_encode(&tokenizer->chain, text, (ChainOutput){ids, ranges, tokenizer->is_control},
                      err))
        return false;
    for (size_t i = 0; tokenizer->trims_ranges && first_id + i < ids->count; i++) {
        TextRange *range = &ranges->items[first_range + i];
        trim_range(text, tokenizer_piece(tokenizer, ids->ids[first_id + i]),
                   tokenizer->keeps_prefix_range && (i == 0 || range->start == 0), range);
    }
    return true;
}

Span tokenizer_piece(const Tokenizer *tokenizer, Token id)
{
    return tokenizer_is_special(tokenizer, id) ? span_of("") : tokenizer->detokenizer.pieces[id];
}

bool tokenizer_marks_continuations(const Tokenizer *tokenizer)
{
    return tokenizer->marks_continuations;
}

bool tokenizer_has_languages(const Tokenizer *tokenizer)
{
    return tokenizer->language_count > 0;
}

const char *tokenizer_language_code(const Tokenizer *tokenizer, size_t index)
{
    return index < tokenizer->language_count ? tokenizer->languages[index].code : NULL;
}

static Token find_language(const Tokenizer *tokenizer, const char *code)
{
    for (size_t i = 0; code && i < tokenizer->language_count; i++) {
        if (strcasecmp(code, tokenizer->languages[i].code) == 0)
            return tokenizer->languages[i].id;
    }
    return NO_TOKEN;
}

Token tokenizer_saved_language(const Tokenizer *tokenizer)
{
    return find_language(tokenizer, tokenizer->default_language);
}

bool tokenizer_language(const Tokenizer *tokenizer, const char *parameter, const char *code,
                        Token *out, Error *err)
{
    if (!tokenizer_has_languages(tokenizer))
        return error_set(err, ERR_INVALID,
                         "'%s' does not apply: this model has no language codes%s", parameter,
                         tokenizer->class->has_tags
                             ? "; if it has several targets, start the text with a tag like >>de<<"
                             : "");
    *out = find_language(tokenizer, code);
    if (*out != NO_TOKEN)
        return true;

    Buffer choices = {0};
    for (size_t i = 0; i < tokenizer->language_count; i++)
        buffer_printf(&choices, "%s%s", i > 0 ? ", " : "", tokenizer->languages[i].code);
    if (code)
        error_format(err, ERR_INVALID, "'%s' cannot be '%.40s'; the choices are %s", parameter,
                     code, buffer_text(&choices));
    else
        error_format(err, ERR_INVALID, "this model needs '%s'; the choices are %s", parameter,
                     buffer_text(&choices));
    buffer_free(&choices);
    return false;
}

const TaggedLanguages *tokenizer_tagged_languages(const Tokenizer *tokenizer)
{
    return &tokenizer->tagged;
}

size_t tokenizer_tag_size(const Tokenizer *tokenizer, const char *text, size_t size)
{
    const Span valid = {text, tokenizer->class->has_tags ? utf8_valid_prefix(text, size) : 0};
    if (!span_starts_with(valid, span_of(">>")))
        return 0;
    const Span word = span_slice(valid, 0, word_end(valid, 0));
    const size_t close = span_find(word, 0, span_of("<<"));
    return close < word.size ? spaces_end(valid, close + 2) : 0;
}

bool tokenizer_is_special(const Tokenizer *tokenizer, Token id)
{
    return detokenizer_skips(&tokenizer->detokenizer, id);
}

bool tokenizer_is_unknown(const Tokenizer *tokenizer, Token id)
{
    return id != NO_TOKEN && id == tokenizer->detokenizer.unknown;
}

bool tokenizer_decode(const Tokenizer *tokenizer, const Token *ids, size_t count, Buffer *out,
                      Error *err)
{
    TextStream *stream = text_stream_open(tokenizer, err);
    const bool ok = stream && text_stream_push(stream, ids, count, true, out, err);
    text_stream_close(stream);
    return ok;
}

TextStream *text_stream_open(const Tokenizer *tokenizer, Error *err)
{
    return detokenizer_stream(&tokenizer->detokenizer, err);
}
