/* From a request's texts and ids to parts that are ready to search. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/jobs/chunks.h"
#include "engine/jobs/languages.h"
#include "engine/jobs/searches.h"
#include "engine/jobs/splitting.h"

typedef struct {
    Searches *searches;
    const Generator *generator;
    size_t most_tokens; /* of a source */
    Token source_lang;
    const cJSON *parameters;
    size_t input;
    Splitting splitting; /* of that input; zeroed for ids */
    Error *err;
} Reading;

static SearchInput *current_input(const Reading *reading)
{
    return &reading->searches->inputs[reading->input];
}

/* Whether a source over the limit loses its start, and not its end. */
static bool cuts_start(const Reading *reading)
{
    return reading->searches->settings.options.truncate && !reading->generator->has_encoder &&
           !options_ask_to_split(&reading->searches->settings.options);
}

static bool is_prompt_with_text(const Reading *reading, const TokenList *source)
{
    const Generator *generator = reading->generator;
    if (generator->has_encoder || !generator->tokenizer || current_input(reading)->is_split)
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

static bool refuse_long_input(const Reading *reading, size_t count)
{
    const Splitting *splitting = &reading->splitting;
    const size_t limit = reading->generator->max_input_tokens;
    const char *whole = options_about_whole_output(&reading->searches->settings.options);
    if (current_input(reading)->is_split)
        return error_set(reading->err, ERR_INVALID,
                         "'prefix' leaves no room for a sentence within the limit of %zu tokens",
                         limit);
    if (whole && splitting->is_translation)
        return error_set(reading->err, ERR_INVALID,
                         "the input has %zu tokens, and the limit is %zu; '%s' keeps it whole, so "
                         "leave that out, or send the sentences one by one",
                         count, limit, whole);
    return error_set(reading->err, ERR_INVALID,
                     "the input has %zu tokens, and the limit is %zu; shorten it, or %s", count,
                     limit, splitting_advice(splitting, reading->generator));
}

/* `source` was `uncut_count` long before it was cut to the limit. A piece of ids has no text. */
static bool add_part(const Reading *reading, const TokenList *source, size_t uncut_count,
                     Piece piece)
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

    GenerationResult *result = &current_input(reading)->result;
    result->input_tokens += part->source.count;
    result->truncated |= uncut_count > part->source.count;
    if (result->truncated &&
        (current_input(reading)->is_split || !searches->settings.options.truncate))
        return refuse_long_input(reading, uncut_count);
    if (part->source.count == 0)
        return error_set(reading->err, ERR_INVALID, "the input has no tokens");
    if (piece.text.data &&
        !unknown_texts_find(reading->generator->tokenizer, (Span){piece.text.data, piece.text.size},
                            source, result->truncated, &searches->arena, &part->unknown_texts,
                            reading->err))
        return false;
    part->separator =
        arena_copy(&searches->arena, piece.separator.data, piece.separator.size, reading->err);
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
    if (options_ask_to_split(options))
        return error_set(reading->err, ERR_INVALID,
                         "'split' needs text, not ids; set \"split\": \"none\"");
    TokenList source = {0};
    bool ok = true;
    const size_t count =
        cuts_start(reading) ? input->id_count : size_min(input->id_count, reading->most_tokens);
    for (size_t i = 0; ok && i < count; i++) {
        const int64_t id = input->ids[i];
        ok = check_id(reading, id) &&
             token_list_append(&source, &(Token){(Token)id}, 1, reading->err);
    }
    if (ok && source.count > reading->most_tokens)
        ok = cut_start(reading, &(TokenList){0}, &source);
    ok = ok && add_part(reading, &source, input->id_count, (Piece){0});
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
    const bool is_split = current_input(reading)->is_split;
    const Splitting *splitting = &reading->splitting;
    buffer_append(&whole, splitting->tag.data, is_split ? splitting->tag.size : 0);
    buffer_append_text(&whole, options->prefix ? options->prefix : "");
    buffer_append(&whole, splitting->task.data, is_split ? splitting->task.size : 0);
    const size_t lead_size = whole.size;
    if (is_split && splitting->split == SPLIT_SENTENCES)
        piece_append_unwrapped(&whole, text);
    else
        buffer_append(&whole, text.data, text.size);
    const EncodeOptions encode = {.source_lang = reading->source_lang,
                                  .max_tokens = cuts_start(reading) ? 0 : reading->most_tokens};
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

/* A sentence over the limit is halved until it fits. */
static bool add_sentence(const Reading *reading, Piece piece)
{
    TokenList source = {0};
    size_t uncut_count = 0;
    bool ok = tokenize_sentence(reading, piece.text, &source, &uncut_count);
    Piece first, second;
    if (ok && uncut_count > source.count && piece_halve(piece, &first, &second))
        ok = add_sentence(reading, first) && add_sentence(reading, second);
    else
        ok = ok && add_part(reading, &source, uncut_count, piece);
    token_list_free(&source);
    return ok;
}

/* A chunk that turns out to be over the limit is cut again, with that much less room. */
static bool add_chunks(const Reading *reading, Piece text, size_t room)
{
    Pieces chunks = {0};
    TokenList source = {0};
    bool ok = chunks_cut(reading->generator->tokenizer, text, room, &chunks, reading->err);
    for (size_t i = 0; ok && i < chunks.count; i++) {
        size_t uncut_count = source.count = 0;
        ok = tokenize(reading, chunks.items[i].text, &source, &uncut_count);
        const size_t excess = ok ? uncut_count - source.count : 0;
        if (excess > 0 && excess < room)
            ok = add_chunks(reading, chunks.items[i], room - excess);
        else
            ok = ok && add_part(reading, &source, uncut_count, chunks.items[i]);
    }
    token_list_free(&source);
    free(chunks.items);
    return ok;
}

/* Moves *done past the last chunk. */
static bool read_chunks(const Reading *reading, size_t *done)
{
    const Bytes body = reading->splitting.body;
    TokenList frame = {0};
    size_t taken = 0;
    const bool ok = tokenize(reading, (Bytes){"", 0}, &frame, &taken);
    token_list_free(&frame);
    if (!ok || taken >= reading->most_tokens)
        return ok && refuse_long_input(reading, taken);
    *done = spaces_start((Span){body.data, body.size}, 0, body.size);
    return add_chunks(reading, (Piece){.text = body}, reading->most_tokens - taken);
}

static bool read_document(const Reading *reading)
{
    const Bytes body = reading->splitting.body;
    SearchInput *input = current_input(reading);
    input->is_split = true;
    size_t done = 0;
    bool ok = true;
    if (reading->splitting.split == SPLIT_CHUNKS) {
        ok = read_chunks(reading, &done);
    } else {
        for (Piece sentence; ok && piece_next(body, &done, &sentence);)
            ok = add_sentence(reading, sentence);
    }
    return ok && (input->ending = arena_copy(&reading->searches->arena, body.data + done,
                                             body.size - done, reading->err));
}

static bool warn_of_whole_text(const Reading *reading)
{
    char text[256];
    const int size =
        snprintf(text, sizeof text,
                 "'%s' is about a whole output, so several sentences were translated as one, and "
                 "some may be missing; leave it out, or send them one by one",
                 reading->splitting.kept_whole_by);
    GenerationResult *result = &current_input(reading)->result;
    result->warning = arena_copy(&reading->searches->arena, text, (size_t)size, reading->err);
    return result->warning != NULL;
}

static bool read_text(Reading *reading, Bytes text)
{
    reading->splitting = splitting_choose(&reading->searches->settings, text);
    const Splitting *splitting = &reading->splitting;
    if (splitting->split != SPLIT_NONE && !splitting->only_if_long)
        return read_document(reading);
    TokenList source = {0};
    size_t uncut_count = 0;
    bool ok = tokenize(reading, text, &source, &uncut_count);
    if (ok && splitting->split != SPLIT_NONE && uncut_count > source.count)
        ok = read_document(reading);
    else
        ok = ok && add_part(reading, &source, uncut_count, (Piece){.text = splitting->body});
    token_list_free(&source);
    return ok && (!splitting->kept_whole_by || warn_of_whole_text(reading));
}

/* Under "truncate" it loses its oldest turns, and leaves room for a reply. */
static bool read_conversation(const Reading *reading, const Conversation *conversation)
{
    GenerationOptions *options = &reading->searches->settings.options;
    if (options_ask_to_split(options) || options->prefix)
        return error_set(reading->err, ERR_INVALID, "'%s' does not apply to a conversation",
                         options->prefix ? "prefix" : "split");
    const size_t limit = reading->generator->max_input_tokens;
    size_t most = reading->most_tokens;
    if (options->max_new_tokens == UNSET)
        most -= size_min(DEFAULT_NEW_TOKENS, most / 2);
    if (options->max_new_tokens == UNSET && options->max_length == UNSET)
        options->max_new_tokens = DEFAULT_REPLY_TOKENS;

    TokenList source = {0};
    bool ok =
        chat_format_encode(reading->generator->chat, conversation, options->truncate ? most : 0,
                           &source, &current_input(reading)->result.truncated, reading->err);
    if (ok && source.count > limit)
        ok = error_set(
            reading->err, ERR_INVALID,
            "the conversation has %zu tokens, and the limit is %zu; shorten it%s", source.count,
            limit, options->truncate ? "" : ", or set \"truncate\": true to drop its oldest turns");
    for (size_t i = 0; ok && i < source.count; i++)
        ok = check_id(reading, source.ids[i]);
    ok = ok && add_part(reading, &source, source.count, (Piece){0});
    if (ok) {
        Part *part = &reading->searches->parts[reading->searches->part_count - 1];
        part->follows_text = false;
        part->is_conversation = true;
    }
    token_list_free(&source);
    return ok;
}

static bool read_input(Reading *reading, const GenerationInput *input)
{
    reading->splitting = (Splitting){0};
    if (input->conversation)
        return read_conversation(reading, input->conversation);
    if (!input->text)
        return read_ids(reading, input);
    if (!reading->generator->tokenizer)
        return error_set(reading->err, ERR_INVALID,
                         "this checkpoint has no tokenizer files; send 'input_ids'");
    const size_t valid = utf8_valid_prefix(input->text, input->text_size);
    if (valid < input->text_size)
        return error_set(reading->err, ERR_INVALID, "the text is not UTF-8, from byte %zu", valid);
    const size_t bom = utf8_bom_size(input->text, input->text_size);
    return read_text(reading, (Bytes){input->text + bom, input->text_size - bom});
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
