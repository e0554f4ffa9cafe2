/* From a request's texts and ids to parts that are ready to search. */
#include <inttypes.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/jobs/document.h"
#include "engine/jobs/languages.h"
#include "engine/jobs/searches.h"

typedef struct {
    Searches *searches;
    const Generator *generator;
    size_t most_tokens; /* of a source */
    bool cuts_start;    /* of one that has more, and not its end */
    Token source_lang;
    const cJSON *parameters;
    size_t input;
    Bytes tag; /* the document's ">>xx<< ", which each of its sentences gets */
    Error *err;
} Reading;

static bool is_prompt_with_text(const Reading *reading, const TokenList *source)
{
    const Generator *generator = reading->generator;
    if (generator->has_encoder || !generator->tokenizer || reading->searches->is_split)
        return false;
    for (size_t i = 0; i < source->count; i++) {
        if (!tokenizer_is_special(generator->tokenizer, source->ids[i]))
            return true;
    }
    return false;
}

static bool check_id(const Reading *reading, int64_t id)
{
    const size_t vocabulary = reading->generator->input_vocabulary;
    return (uint64_t)id < vocabulary ||
           error_set(reading->err, ERR_INVALID,
                     "the token id %" PRId64 " is out of range for a vocabulary of %zu", id,
                     vocabulary);
}

/* `source` was `uncut_count` long before it was cut to the limit. */
static bool add_part(const Reading *reading, const TokenList *source, size_t uncut_count,
                     Bytes separator)
{
    Searches *searches = reading->searches;
    if (!generation_check_search_count(searches->part_count + 1, reading->err) ||
        !ARRAY_RESERVE(searches->parts, searches->part_capacity, searches->part_count + 1,
                       reading->err))
        return false;
    Part *part = &searches->parts[searches->part_count++];
    *part = (Part){.input = reading->input, .follows_text = is_prompt_with_text(reading, source)};
    if (!token_list_append(&part->source, source->ids, source->count, reading->err))
        return false;

    GenerationResult *result = &searches->inputs[reading->input].result;
    result->input_tokens += part->source.count;
    result->truncated |= uncut_count > part->source.count;
    if (result->truncated && searches->is_split)
        return error_set(reading->err, ERR_INVALID,
                         "'prefix' leaves no room for a sentence within the limit of %zu tokens",
                         reading->generator->max_input_tokens);
    if (result->truncated && !searches->settings.options.truncate)
        return error_set(reading->err, ERR_INVALID,
                         "the input has %zu tokens, and the limit is %zu; shorten it, or set "
                         "\"truncate\": true or \"split\": \"sentences\"",
                         uncut_count, reading->generator->max_input_tokens);
    if (part->source.count == 0)
        return error_set(reading->err, ERR_INVALID, "the input has no tokens");
    part->separator = arena_copy(&searches->arena, separator.data, separator.size, reading->err);
    const size_t prompt = reading->generator->has_encoder ? 1 : part->source.count;
    return part->separator && search_settings_lengths(&searches->settings, reading->parameters,
                                                      prompt, &part->lengths, reading->err);
}

/* A prompt is continued from its end, so it loses its start: all but `head`, and a BOS after that.
 */
static bool cut_start(const Reading *reading, const TokenList *head, TokenList *prompt)
{
    const size_t most = reading->most_tokens;
    size_t kept = head->count;
    kept +=
        kept + 1 < most && prompt->ids[kept] == reading->searches->settings.options.bos_token_id;
    if (kept >= most)
        return error_set(reading->err, ERR_INVALID,
                         "'prefix' and 'max_new_tokens' leave no room for the prompt within the "
                         "model's positions");
    for (size_t i = 0; i < head->count; i++)
        prompt->ids[i] = head->ids[i];
    memmove(prompt->ids + kept, prompt->ids + prompt->count - (most - kept),
            (most - kept) * sizeof *prompt->ids);
    prompt->count = most;
    return true;
}

static bool read_ids(const Reading *reading, const GenerationInput *input)
{
    const GenerationOptions *options = &reading->searches->settings.options;
    if (options->split)
        return error_set(reading->err, ERR_INVALID, "'split' needs text, not ids");
    TokenList source = {0};
    bool ok = true;
    const size_t count =
        reading->cuts_start ? input->id_count : size_min(input->id_count, reading->most_tokens);
    for (size_t i = 0; ok && i < count; i++) {
        const int64_t id = input->ids[i];
        ok = check_id(reading, id) &&
             token_list_append(&source, &(Token){(Token)id}, 1, reading->err);
    }
    if (ok && source.count > reading->most_tokens)
        ok = cut_start(reading, &(TokenList){0}, &source);
    ok = ok && add_part(reading, &source, input->id_count, (Bytes){0});
    token_list_free(&source);
    return ok;
}

/* Cuts a prompt whose text starts with `lead`, which stays. */
static bool cut_start_after(const Reading *reading, Bytes lead, TokenList *prompt)
{
    const EncodeOptions encode = {.is_start = true, .source_lang = reading->source_lang};
    TokenList head = {0};
    const bool ok = tokenizer_encode(reading->generator->tokenizer, lead.data, lead.size, &encode,
                                     &head, NULL, reading->err) &&
                    cut_start(reading, &head, prompt);
    token_list_free(&head);
    return ok;
}

static bool tokenize(const Reading *reading, Bytes text, TokenList *out, size_t *uncut_count)
{
    const GenerationOptions *options = &reading->searches->settings.options;
    Buffer whole = {0};
    buffer_append(&whole, reading->tag.data, reading->tag.size);
    buffer_append_text(&whole, options->prefix ? options->prefix : "");
    const size_t lead_size = whole.size;
    if (reading->searches->is_split)
        document_append_unwrapped(&whole, text);
    else
        buffer_append(&whole, text.data, text.size);
    const EncodeOptions encode = {.source_lang = reading->source_lang,
                                  .max_tokens = reading->cuts_start ? 0 : reading->most_tokens};
    bool ok = buffer_check(&whole, reading->err) &&
              tokenizer_encode(reading->generator->tokenizer, whole.data, whole.size, &encode, out,
                               uncut_count, reading->err);
    if (ok && out->count > reading->most_tokens)
        ok = cut_start_after(reading, (Bytes){whole.data, lead_size}, out);
    buffer_free(&whole);
    /* A tokenizer may have added tokens that the weights lack. */
    for (size_t i = 0; ok && i < out->count; i++)
        ok = check_id(reading, out->ids[i]);
    /* A decoder-only model continues empty text from its start token. */
    if (ok && out->count == 0 && options->bos_token_id != NO_TOKEN &&
        !reading->generator->has_encoder)
        ok = token_list_append(out, &options->bos_token_id, 1, reading->err);
    return ok;
}

/* Tokenizes a sentence, or only as much of its start as shows that it is over the limit. Halving a
 * long one then takes linear time. */
static bool tokenize_sentence(const Reading *reading, Bytes text, TokenList *out,
                              size_t *uncut_count)
{
    enum {
        BYTES_PER_TOKEN = 6,  /* enough for most text, at the first try */
        CUT_WORD_TOKENS = 32, /* more than a word gains by being cut short */
    };
    const size_t too_many = reading->most_tokens + CUT_WORD_TOKENS;
    for (size_t size = too_many * BYTES_PER_TOKEN; size < text.size / 2; size *= 2) {
        const Bytes start = {text.data, char_start((Span){text.data, text.size}, size)};
        if (!tokenize(reading, start, out, uncut_count))
            return false;
        if (*uncut_count > too_many)
            return true;
        out->count = 0;
    }
    return tokenize(reading, text, out, uncut_count);
}

/* Adds text as one part. In a document, a sentence over the limit is halved until it fits. */
static bool add_text(const Reading *reading, Piece piece)
{
    const bool is_sentence = reading->searches->is_split;
    TokenList source = {0};
    size_t uncut_count = 0;
    bool ok =
        (is_sentence ? tokenize_sentence : tokenize)(reading, piece.text, &source, &uncut_count);
    Piece first, second;
    if (ok && is_sentence && uncut_count > source.count && document_halve(piece, &first, &second))
        ok = add_text(reading, first) && add_text(reading, second);
    else
        ok = ok && add_part(reading, &source, uncut_count, piece.separator);
    token_list_free(&source);
    return ok;
}

static bool read_document(Reading *reading, Bytes text)
{
    const size_t tag = tokenizer_tag_size(reading->generator->tokenizer, text.data, text.size);
    const Bytes document = {text.data + tag, text.size - tag};
    reading->tag = (Bytes){text.data, tag};
    size_t done = 0;
    for (Piece sentence; document_next(document, &done, &sentence);) {
        if (!add_text(reading, sentence))
            return false;
    }
    SearchInput *input = &reading->searches->inputs[reading->input];
    input->ending = arena_copy(&reading->searches->arena, document.data + done,
                               document.size - done, reading->err);
    return input->ending != NULL;
}

static bool read_input(Reading *reading, const GenerationInput *input)
{
    if (!input->text)
        return read_ids(reading, input);
    if (!reading->generator->tokenizer)
        return error_set(reading->err, ERR_INVALID,
                         "this checkpoint has no tokenizer files; send 'input_ids'");
    const size_t valid = utf8_valid_prefix(input->text, input->text_size);
    if (valid < input->text_size)
        return error_set(reading->err, ERR_INVALID, "the text is not UTF-8, from byte %zu", valid);
    const size_t bom = utf8_bom_size(input->text, input->text_size);
    const Bytes text = {input->text + bom, input->text_size - bom};
    return reading->searches->is_split ? read_document(reading, text)
                                       : add_text(reading, (Piece){.text = text});
}

static bool choose_decoder_start(Searches *searches, Error *err)
{
    searches->decoder_start = options_decoder_start(&searches->settings.options);
    return searches->decoder_start != NO_TOKEN || !searches->settings.generator->has_encoder ||
           error_set(err, ERR_INVALID, "the model has no 'decoder_start_token_id'; set one");
}

/* A prompt shares its positions with the output, so cutting it leaves room for that. */
static size_t input_limit(const Generator *generator, const Searches *searches)
{
    const GenerationOptions *options = &searches->settings.options;
    const size_t output = options->max_new_tokens + searches->settings.constraints.prefix.count;
    const bool leaves_room = options->truncate && !generator->has_encoder &&
                             options->max_new_tokens != UNSET && output <= generator->max_positions;
    return leaves_room
               ? size_min(generator->max_positions + 1 - output, generator->max_input_tokens)
               : generator->max_input_tokens;
}

bool searches_read_sources(Searches *searches, const GenerationRequest *request, Error *err)
{
    Reading reading = {.searches = searches, .generator = searches->settings.generator, .err = err};
    reading.most_tokens = input_limit(reading.generator, searches);
    reading.parameters = request->parameters;
    searches->is_split = searches->settings.options.split != NULL;
    reading.cuts_start = searches->settings.options.truncate && !searches->is_split &&
                         !reading.generator->has_encoder;
    if (!generation_check_search_count(request->input_count, err))
        return false;
    searches->inputs =
        arena_alloc(&searches->arena, request->input_count, sizeof *searches->inputs, err);
    const bool has_text = request->input_count > 0 && request->inputs[0].text;
    if (!searches->inputs ||
        !languages_choose(&searches->settings, has_text, &reading.source_lang, err) ||
        !choose_decoder_start(searches, err))
        return false;

    for (; reading.input < request->input_count; reading.input++) {
        SearchInput *input = &searches->inputs[searches->input_count++];
        *input = (SearchInput){.first_part = searches->part_count, .ending = ""};
        if (!read_input(&reading, &request->inputs[reading.input]))
            return request->input_count > 1 && error_prefix(err, "input %zu", reading.input);
        input->current_part = input->first_part;
        input->end_part = searches->part_count;
        if (input->end_part == input->first_part &&
            !searches_report_empty(searches, reading.input, err))
            return false;
    }
    return true;
}
