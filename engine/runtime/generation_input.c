/* From a request's texts and ids to parts that are ready to search. */
#include <inttypes.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/runtime/generation_job.h"
#include "engine/runtime/limits.h"
#include "engine/text/sentences.h"

/* With no length set anywhere, transformers stops at 20 tokens, which cuts sentences. */
enum {
    DEFAULT_NEW_TOKENS = 512
};

typedef struct {
    GenerationJob *job;
    const Generator *generator;
    EncodeOptions encode;
    const cJSON *parameters;
    size_t input;
    Bytes tag; /* the document's ">>xx<< ", which each of its sentences gets */
    Error *err;
} Reading;

bool generation_choose_lengths(const GenerationOptions *options, const Constraints *constraints,
                               const cJSON *parameters, size_t prompt, size_t room, Lengths *out,
                               Error *err)
{
    const size_t given = constraints_given_tokens(constraints, options, prompt);
    if (given > 0 && given >= room)
        return error_set(err, ERR_INVALID,
                         "'target_prefix' has %zu tokens, and the model has room for %zu", given,
                         room - 1);
    prompt += given;
    room -= given;
    const bool was_asked = json_get(parameters, "max_new_tokens") ||
                           json_get(parameters, "max_tokens") || json_get(parameters, "max_length");
    size_t most = options->max_new_tokens;
    if (most == UNSET && options->max_length != UNSET) {
        if (options->max_length <= prompt)
            return error_set(err, ERR_INVALID,
                             "'max_length' is %zu, but it counts a prompt of %zu tokens; raise it, "
                             "or set 'max_new_tokens'",
                             options->max_length, prompt);
        most = options->max_length - prompt;
    }
    if (most != UNSET && most > room && was_asked)
        return error_set(err, ERR_INVALID,
                         "%zu new tokens were asked for, and the model has room for %zu; lower "
                         "'max_new_tokens'",
                         most, room);

    most = size_min(most == UNSET ? DEFAULT_NEW_TOKENS : most, room);
    size_t least = 0;
    if (options->min_new_tokens != UNSET)
        least = options->min_new_tokens;
    else if (options->min_length != UNSET && options->min_length > prompt)
        least = options->min_length - prompt;
    *out = (Lengths){given, given + least, given + most};
    return constraints_check_room(constraints, options, prompt, most, err);
}

static bool set_lengths(const Reading *reading, Part *part)
{
    const size_t prompt = reading->generator->has_encoder ? 1 : part->source.count;
    return generation_choose_lengths(
        &reading->job->options, &reading->job->constraints, reading->parameters, prompt,
        limits_output_room(reading->job->job.model, reading->generator->max_positions + 1 - prompt),
        &part->lengths, reading->err);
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
    GenerationJob *job = reading->job;
    if (!generation_check_search_count(job->part_count + 1, reading->err) ||
        !ARRAY_RESERVE(job->parts, job->part_capacity, job->part_count + 1, reading->err))
        return false;
    Part *part = &job->parts[job->part_count++];
    *part = (Part){.input = reading->input};
    if (!token_list_append(&part->source, source->ids, source->count, reading->err))
        return false;

    GenerationResult *result = &job->inputs[reading->input].result;
    result->input_tokens += part->source.count;
    result->truncated |= uncut_count > part->source.count;
    if (result->truncated && job->is_split)
        return error_set(reading->err, ERR_INVALID,
                         "'prefix' leaves no room for a sentence within the limit of %zu tokens",
                         reading->generator->max_input_tokens);
    if (result->truncated && !job->options.truncate)
        return error_set(reading->err, ERR_INVALID,
                         "the input has %zu tokens, and the limit is %zu; shorten it, or set "
                         "\"truncate\": true or \"split\": \"sentences\"",
                         uncut_count, reading->generator->max_input_tokens);
    if (part->source.count == 0)
        return error_set(reading->err, ERR_INVALID, "the input has no tokens");
    part->separator = arena_copy(&job->arena, separator.data, separator.size, reading->err);
    return part->separator && set_lengths(reading, part);
}

static bool read_ids(const Reading *reading, const GenerationInput *input)
{
    const GenerationOptions *options = &reading->job->options;
    if (options->split)
        return error_set(reading->err, ERR_INVALID, "'split' needs text, not ids");
    TokenList source = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < size_min(input->id_count, reading->encode.max_tokens); i++) {
        const int64_t id = input->ids[i];
        ok = check_id(reading, id) &&
             token_list_append(&source, &(Token){(Token)id}, 1, reading->err);
    }
    ok = ok && add_part(reading, &source, input->id_count, (Bytes){0});
    token_list_free(&source);
    return ok;
}

/* Where a sentence's lines were wrapped means nothing, but some tokenizers would keep it. */
static void append_unwrapped(Buffer *out, Bytes sentence)
{
    bool at_break = false;
    for (const char *at = sentence.data; at < sentence.data + sentence.size; at++) {
        const bool is_break = *at == '\r' || *at == '\n';
        if (is_break && out->size > 0 && out->data[out->size - 1] != ' ')
            buffer_append_text(out, " ");
        at_break = is_break || (at_break && (*at == ' ' || *at == '\t'));
        if (!at_break)
            buffer_append(out, at, 1);
    }
}

static bool tokenize(const Reading *reading, Bytes text, TokenList *out, size_t *uncut_count)
{
    const GenerationOptions *options = &reading->job->options;
    Buffer whole = {0};
    buffer_append(&whole, reading->tag.data, reading->tag.size);
    buffer_append_text(&whole, options->prefix ? options->prefix : "");
    if (reading->job->is_split)
        append_unwrapped(&whole, text);
    else
        buffer_append(&whole, text.data, text.size);
    bool ok = buffer_check(&whole, reading->err) &&
              tokenizer_encode(reading->generator->tokenizer, whole.data, whole.size,
                               &reading->encode, out, uncut_count, reading->err);
    buffer_free(&whole);
    /* A tokenizer may have added tokens that the weights lack. */
    for (size_t i = 0; ok && i < out->count; i++)
        ok = check_id(reading, out->ids[i]);
    /* A decoder-only model continues empty text from its start token. */
    if (ok && out->count == 0 && options->bos_token_id != NO_TOKEN && !reading->generator->unrolled)
        ok = token_list_append(out, &options->bos_token_id, 1, reading->err);
    return ok;
}

/* The start of a word near the middle or, failing that, of a character. 0 if there is none. */
static size_t find_middle(Bytes text)
{
    size_t middle = text.size / 2;
    const char *space = memchr(text.data + middle, ' ', text.size / 4);
    if (space)
        return (size_t)(space - text.data) + 1;
    while (middle > 0 && (text.data[middle] & 0xC0) == 0x80)
        middle--;
    return middle;
}

/* Adds text as one part. In a document, a sentence over the limit is halved until it fits. */
static bool add_text(const Reading *reading, Bytes text, Bytes separator)
{
    TokenList source = {0};
    size_t uncut_count = 0;
    bool ok = tokenize(reading, text, &source, &uncut_count);
    const bool halves = ok && reading->job->is_split && uncut_count > source.count;
    const size_t middle = halves ? find_middle(text) : 0;
    if (middle > 0)
        ok = add_text(reading, (Bytes){text.data, middle - (text.data[middle - 1] == ' ')},
                      separator) &&
             add_text(reading, (Bytes){text.data + middle, text.size - middle}, (Bytes){" ", 1});
    else
        ok = ok && add_part(reading, &source, uncut_count, separator);
    token_list_free(&source);
    return ok;
}

static bool read_document(Reading *reading, Bytes text)
{
    const size_t first = tokenizer_tag_size(reading->generator->tokenizer, text.data, text.size);
    reading->tag = (Bytes){text.data, first};
    size_t done = first;
    for (size_t start, end; sentence_next(text.data, text.size, done, &start, &end); done = end) {
        /* Scripts that put no space between sentences may be translated into ones that do. */
        const bool adjoins = start == done && done > first;
        const Bytes separator = adjoins ? (Bytes){" ", 1} : (Bytes){text.data + done, start - done};
        if (!add_text(reading, (Bytes){text.data + start, end - start}, separator))
            return false;
    }
    JobInput *input = &reading->job->inputs[reading->input];
    input->ending =
        arena_copy(&reading->job->arena, text.data + done, text.size - done, reading->err);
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
    return reading->job->is_split ? read_document(reading, text)
                                  : add_text(reading, text, (Bytes){0});
}

/* A target language follows the decoder's start where the checkpoint makes that EOS, and otherwise
 * is the start. Gives the option that it goes in, or NULL. */
static Token *place_of_target(const Reading *reading)
{
    GenerationOptions *options = &reading->job->options;
    GenerationOptions own;
    const bool ok = generator_options(reading->generator, &own, reading->err);
    const bool follows = token_list_has(&own.eos_token_id, own.decoder_start_token_id);
    options_free(&own);
    if (!ok)
        return NULL;
    return follows ? &options->forced_bos_token_id : &options->decoder_start_token_id;
}

static bool choose_languages(Reading *reading, bool has_text)
{
    GenerationOptions *options = &reading->job->options;
    const Tokenizer *tokenizer = reading->generator->tokenizer;
    if (!tokenizer || !tokenizer_has_languages(tokenizer))
        return !(options->source_lang || options->target_lang) ||
               error_set(reading->err, ERR_INVALID,
                         "this model has no language codes, so '%s' does not apply",
                         options->source_lang ? "source_lang" : "target_lang");

    if (has_text && !tokenizer_language(tokenizer, "source_lang", options->source_lang,
                                        &reading->encode.source_lang, reading->err))
        return false;
    Token *target = place_of_target(reading);
    if (!target)
        return false;
    if (!options->target_lang && (*target != NO_TOKEN || !has_text))
        return true;
    if (!tokenizer_language(tokenizer, "target_lang", options->target_lang, target, reading->err))
        return false;
    return (size_t)*target < reading->generator->vocabulary ||
           error_set(reading->err, ERR_BAD_MODEL, "the model lacks the token of 'target_lang'");
}

static bool choose_decoder_start(GenerationJob *job, Error *err)
{
    job->decoder_start = options_decoder_start(&job->options);
    return job->decoder_start != NO_TOKEN || !job->job.model->generator->has_encoder ||
           error_set(err, ERR_INVALID, "the model has no 'decoder_start_token_id'; set one");
}

/* A prompt shares its positions with the output, so cutting it leaves room for that. */
static size_t input_limit(const Generator *generator, const GenerationJob *job)
{
    const GenerationOptions *options = &job->options;
    const size_t output = options->max_new_tokens + job->constraints.prefix.count;
    const bool leaves_room = options->truncate && !generator->has_encoder &&
                             options->max_new_tokens != UNSET && output <= generator->max_positions;
    return leaves_room
               ? size_min(generator->max_positions + 1 - output, generator->max_input_tokens)
               : generator->max_input_tokens;
}

bool generation_read_inputs(GenerationJob *job, const GenerationRequest *request, Error *err)
{
    Reading reading = {.job = job, .generator = job->job.model->generator, .err = err};
    reading.encode.max_tokens = input_limit(reading.generator, job);
    reading.parameters = request->parameters;
    job->is_split = job->options.split != NULL;
    if (!generation_check_search_count(request->input_count, err))
        return false;
    job->inputs = arena_alloc(&job->arena, request->input_count, sizeof *job->inputs, err);
    const bool has_text = request->input_count > 0 && request->inputs[0].text;
    if (!job->inputs || !choose_languages(&reading, has_text) || !choose_decoder_start(job, err))
        return false;

    for (; reading.input < request->input_count; reading.input++) {
        JobInput *input = &job->inputs[job->input_count++];
        *input = (JobInput){.first_part = job->part_count, .ending = ""};
        if (!read_input(&reading, &request->inputs[reading.input]))
            return request->input_count > 1 && error_prefix(err, "input %zu", reading.input);
        input->current_part = input->first_part;
        input->end_part = job->part_count;
        if (input->end_part == input->first_part &&
            !generation_report_empty(job, reading.input, err))
            return false;
    }
    return true;
}
