/* From a request's texts and ids to parts that are ready to search. */
#include <inttypes.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/jobs/search_settings.h"
#include "engine/jobs/searches.h"
#include "engine/text/sentences.h"

typedef struct {
    GenerationJob *job;
    const Generator *generator;
    size_t most_tokens; /* of a source */
    bool cuts_start;    /* of one that has more, and not its end */
    Token source_lang;
    const cJSON *parameters;
    size_t input;
    Bytes tag; /* the document's ">>xx<< ", which each of its sentences gets */
    Error *err;
} Reading;

static bool set_lengths(const Reading *reading, Part *part)
{
    const GenerationJob *job = reading->job;
    const size_t prompt = reading->generator->has_encoder ? 1 : part->source.count;
    return limits_choose_lengths(
        job->job.model, &job->options, &job->constraints, reading->parameters, prompt,
        reading->generator->max_positions + 1 - prompt, &part->lengths, reading->err);
}

static bool is_prompt_with_text(const Reading *reading, const TokenList *source)
{
    const Generator *generator = reading->generator;
    if (generator->has_encoder || !generator->tokenizer || reading->job->is_split)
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
    GenerationJob *job = reading->job;
    if (!generation_check_search_count(job->part_count + 1, reading->err) ||
        !ARRAY_RESERVE(job->parts, job->part_capacity, job->part_count + 1, reading->err))
        return false;
    Part *part = &job->parts[job->part_count++];
    *part = (Part){.input = reading->input, .follows_text = is_prompt_with_text(reading, source)};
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

/* A prompt is continued from its end, so it loses its start: all but `head`, and a BOS after that.
 */
static bool cut_start(const Reading *reading, const TokenList *head, TokenList *prompt)
{
    const size_t most = reading->most_tokens;
    size_t kept = head->count;
    kept += kept + 1 < most && prompt->ids[kept] == reading->job->options.bos_token_id;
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
    const GenerationOptions *options = &reading->job->options;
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
    const GenerationOptions *options = &reading->job->options;
    Buffer whole = {0};
    buffer_append(&whole, reading->tag.data, reading->tag.size);
    buffer_append_text(&whole, options->prefix ? options->prefix : "");
    const size_t lead_size = whole.size;
    if (reading->job->is_split)
        append_unwrapped(&whole, text);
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
    if (ok && out->count == 0 && options->bos_token_id != NO_TOKEN && !reading->generator->unrolled)
        ok = token_list_append(out, &options->bos_token_id, 1, reading->err);
    return ok;
}

/* The start of a word near the middle or, failing that, of a character. 0 if there is none. */
static size_t find_middle(Bytes text)
{
    const size_t middle = text.size / 2;
    const char *space = memchr(text.data + middle, ' ', text.size / 4);
    if (space)
        return (size_t)(space - text.data) + 1;
    return char_start((Span){text.data, text.size}, middle + 1);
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
static bool add_text(const Reading *reading, Bytes text, Bytes separator)
{
    const bool is_sentence = reading->job->is_split;
    TokenList source = {0};
    size_t uncut_count = 0;
    bool ok = (is_sentence ? tokenize_sentence : tokenize)(reading, text, &source, &uncut_count);
    const bool halves = ok && is_sentence && uncut_count > source.count && text.size > 0;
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
 * is the start. Gives the option that it goes in, or NULL, and the checkpoint's own value. */
static Token *find_target(const Reading *reading, Token *own_target)
{
    GenerationOptions *options = &reading->job->options;
    GenerationOptions own;
    const bool ok = generator_options(reading->generator, &own, reading->err);
    const bool follows = token_list_has(&own.eos_token_id, own.decoder_start_token_id);
    *own_target = follows ? own.forced_bos_token_id : own.decoder_start_token_id;
    options_free(&own);
    if (!ok)
        return NULL;
    return follows ? &options->forced_bos_token_id : &options->decoder_start_token_id;
}

/* Tokenizers are saved with English as their source even when the model takes any language, so that
 * counts only in a checkpoint that was made for one pair, and is used for it. */
static bool choose_source(Reading *reading, Token target, Token own_target)
{
    const Tokenizer *tokenizer = reading->generator->tokenizer;
    const char *code = reading->job->options.source_lang;
    const Token saved = reading->source_lang = tokenizer_saved_language(tokenizer);
    const bool is_own_pair = saved != NO_TOKEN && target == own_target && target != saved;
    return (!code && is_own_pair) ||
           tokenizer_language(tokenizer, "source_lang", code, &reading->source_lang, reading->err);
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

    Token own_target;
    Token *target = find_target(reading, &own_target);
    if (!target)
        return false;
    if ((options->target_lang || (*target == NO_TOKEN && has_text)) &&
        !tokenizer_language(tokenizer, "target_lang", options->target_lang, target, reading->err))
        return false;
    if (*target >= (Token)reading->generator->vocabulary)
        return error_set(reading->err, ERR_BAD_MODEL, "the model lacks the token of 'target_lang'");
    return !has_text || choose_source(reading, *target, own_target);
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
    reading.most_tokens = input_limit(reading.generator, job);
    reading.parameters = request->parameters;
    job->is_split = job->options.split != NULL;
    reading.cuts_start = job->options.truncate && !job->is_split && !reading.generator->has_encoder;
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
