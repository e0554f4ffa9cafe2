#include "engine/jobs/transcribe/settings.h"

#include <strings.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/jobs/transcribe/transcribe.h"

enum {
    DEFAULT_BEAMS = 5,
    MOST_OPENING_TOKENS = 4, /* the start, language and task, and the one for no timestamps */
    MAX_PROMPT_BYTES = 64 << 10,
};

static const struct {
    const char *name;
    ParameterKind kind;
} own_parameters[] = {
    {"language", PARAMETER_TEXT},   {"task", PARAMETER_TEXT},
    {"prompt", PARAMETER_TEXT},     {"return_timestamps", PARAMETER_FLAG},
    {"safeguards", PARAMETER_FLAG},
};

typedef struct {
    SpeechSettings *settings;
    const cJSON *config; /* the checkpoint's */
    const cJSON *defaults;
    const cJSON *parameters;
    Error *err;
} Reader;

ParameterKind transcription_parameter_kind(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(own_parameters); i++) {
        if (strcmp(name, own_parameters[i].name) == 0)
            return own_parameters[i].kind;
    }
    return options_kind(name);
}

static const cJSON *given(const Reader *reader, const char *name)
{
    const cJSON *item = json_get(reader->parameters, name);
    return item ? item : json_get(reader->defaults, name);
}

/* A fine-tuned checkpoint may name its language and task. */
static bool read_text_or_saved(const Reader *reader, const char *name, const char **out)
{
    const cJSON *item = given(reader, name), *saved = json_get(reader->config, name);
    return json_read_string(item || !cJSON_IsString(saved) ? item : saved, out, reader->err);
}

static bool read_token(const Reader *reader, const cJSON *object, const char *name, size_t least,
                       Token *out)
{
    const size_t vocabulary = reader->settings->search.generator->vocabulary;
    const cJSON *item = json_get(object, name);
    if (!json_is_integer(item) || item->valuedouble < (double)least ||
        item->valuedouble >= (double)vocabulary)
        return error_set(reader->err, ERR_BAD_MODEL,
                         "the checkpoint's generation_config.json has no token for '%s'; copy that "
                         "file from the Whisper model that it was made from",
                         name);
    *out = (Token)item->valuedouble;
    return true;
}

static bool read_checkpoint(const Reader *reader)
{
    SpeechSettings *settings = reader->settings;
    const size_t vocabulary = settings->search.generator->vocabulary;
    Timestamps *timestamps = &settings->timestamps;
    Token no_timestamps;
    if (!read_token(reader, reader->config, "no_timestamps_token_id", 2, &no_timestamps))
        return false;
    settings->no_speech = no_timestamps - 1;
    timestamps->first = no_timestamps + 1;
    timestamps->latest_opening = vocabulary;
    return json_read_size(json_get(reader->config, "max_initial_timestamp_index"), 0, INT32_MAX,
                          &timestamps->latest_opening, reader->err) &&
           spoken_languages_read(&settings->languages, reader->config, vocabulary, &settings->arena,
                                 reader->err);
}

static bool read_language(const Reader *reader)
{
    SpeechSettings *settings = reader->settings;
    const char *asked = "";
    if (!read_text_or_saved(reader, "language", &asked))
        return false;
    if (span_is_blank(span_of(asked)) || strcasecmp(asked, "auto") == 0) {
        settings->language = settings->languages.count == 1 ? settings->languages.items : NULL;
        return true;
    }
    settings->language = spoken_languages_find(&settings->languages, asked, reader->err);
    return settings->language != NULL;
}

static bool read_task(const Reader *reader)
{
    SpeechSettings *settings = reader->settings;
    const char *task = "transcribe";
    if (!read_text_or_saved(reader, "task", &task))
        return false;
    settings->translates = strcasecmp(task, "translate") == 0;
    if (!settings->translates && strcasecmp(task, "transcribe") != 0)
        return error_set(reader->err, ERR_INVALID,
                         "'task' must be \"transcribe\" or \"translate\", not \"%.200s\"", task);
    settings->task = NO_TOKEN;
    if (settings->languages.items[0].token == NO_TOKEN)
        return !settings->translates ||
               error_set(reader->err, ERR_INVALID,
                         "this model knows only English, so it cannot translate");
    return read_token(reader, json_get(reader->config, "task_to_id"),
                      settings->translates ? "translate" : "transcribe", 0, &settings->task);
}

static bool read_timestamps(const Reader *reader)
{
    SpeechSettings *settings = reader->settings;
    const cJSON *item = given(reader, "return_timestamps");
    settings->wants_words = cJSON_IsString(item) && strcasecmp(item->valuestring, "word") == 0;
    settings->wants_timestamps = !cJSON_IsFalse(item);
    if (item && !cJSON_IsBool(item) && !settings->wants_words)
        return error_set(reader->err, ERR_INVALID,
                         "'return_timestamps' must be true, false or \"word\"");
    return !settings->wants_words || settings->transcriber->alignment_heads > 0 ||
           error_set(reader->err, ERR_UNSUPPORTED,
                     "word times need 'alignment_heads', which the checkpoint's "
                     "generation_config.json lacks");
}

/* Whisper writes a space before each word, the first one too. */
static char *spaced(const char *text, Error *err)
{
    const Span trimmed = span_trim(span_of(text));
    return mem_printf(err, "%s%.*s", trimmed.size > 0 ? " " : "", (int)trimmed.size, trimmed.data);
}

static bool space_choice(cJSON *choice, Error *err)
{
    if (!cJSON_IsString(choice))
        return true;
    char *text = spaced(choice->valuestring, err);
    const bool ok =
        text && (cJSON_SetValuestring(choice, text) || mem_exhausted(strlen(text), err));
    mem_free(text);
    return ok;
}

/* Copies an object of parameters, which may be NULL, with those of generation alone. */
static bool copy_for_search(const cJSON *object, cJSON **out, Error *err)
{
    *out = object ? cJSON_Duplicate(object, true) : cJSON_CreateObject();
    if (!*out)
        return error_set(err, ERR_NO_MEMORY, "out of memory");
    if (!cJSON_IsObject(*out))
        return true;
    for (size_t i = 0; i < COUNT_OF(own_parameters); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(*out, own_parameters[i].name);
    cJSON *choices = cJSON_GetObjectItemCaseSensitive(*out, "choices"), *choice;
    bool ok = space_choice(choices, err);
    cJSON_ArrayForEach (choice, choices)
        ok = ok && space_choice(choice, err);
    return ok;
}

/* Puts speech's own defaults under those of the model's configuration. */
static bool add_defaults(const Reader *reader, cJSON *defaults)
{
    const cJSON *temperature = given(reader, "temperature");
    const bool samples = cJSON_IsNumber(temperature) && temperature->valuedouble > 0 &&
                         !cJSON_IsFalse(given(reader, "do_sample"));
    const bool ok = (options_find_given(defaults, "num_beams") ||
                     cJSON_AddNumberToObject(defaults, "num_beams", samples ? 1 : DEFAULT_BEAMS)) &&
                    (!samples || cJSON_AddTrueToObject(defaults, "do_sample"));
    return ok || error_set(reader->err, ERR_NO_MEMORY, "out of memory");
}

static const char *inapplicable_option(const GenerationOptions *options)
{
    const struct {
        const char *name;
        bool is_set;
    } all[] = {
        {"num_return_sequences", options->num_return_sequences > 1},
        {"stop", options->stop.count > 0},
        {"target_prefix", options->target_prefix && *options->target_prefix},
        {"prefix", options->prefix && *options->prefix},
        {"source_lang", options->source_lang},
        {"target_lang", options->target_lang},
        {"split", options_ask_to_split(options)},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i].is_set)
            return all[i].name;
    }
    return NULL;
}

static bool fit_options(SpeechSettings *settings, Error *err)
{
    GenerationOptions *options = &settings->search.options;
    const char *inapplicable = inapplicable_option(options);
    if (inapplicable)
        return error_set(
            err, ERR_INVALID,
            "'%s' does not apply to speech, which takes 'language', 'task' and 'prompt'",
            inapplicable);
    settings->start = options_decoder_start(options);
    if (settings->start == NO_TOKEN || options->eos_token_id.count == 0)
        return error_set(err, ERR_INVALID,
                         "speech needs a 'decoder_start_token_id' and an 'eos_token_id'");
    settings->timestamps.end_of_text = options->eos_token_id.ids[0];
    settings->whole_constraint = options_whole_output_constraint(options);
    options->details = true;
    settings->symbols = options->suppress_tokens;
    /* The checkpoint bans brackets and other symbols, which these may need. */
    if (options->choices.count > 0 || options->regex || options->json_schema)
        options->suppress_tokens.count = 0;
    return true;
}

static bool read_search(const Reader *reader)
{
    SpeechSettings *settings = reader->settings;
    cJSON *defaults = NULL, *parameters = NULL;
    const bool ok = copy_for_search(reader->defaults, &defaults, reader->err) &&
                    copy_for_search(reader->parameters, &parameters, reader->err) &&
                    add_defaults(reader, defaults) &&
                    search_settings_read(&settings->search, defaults, parameters, reader->err) &&
                    fit_options(settings, reader->err) &&
                    search_settings_begin(&settings->search, reader->err);
    settings->search.constraints.grammar.skips_first_space = true;
    cJSON_Delete(defaults);
    cJSON_Delete(parameters);
    return ok;
}

/* Only the end of a long prompt is kept, so that half of the positions are left for the output. */
static bool keep_context(const Reader *reader, const TokenList *tokens)
{
    SpeechSettings *settings = reader->settings;
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokens->ids[i] >= settings->timestamps.end_of_text)
            return error_set(reader->err, ERR_INVALID,
                             "'prompt' has one of the model's own tokens, such as <|en|>");
    }
    Token announcer = settings->no_speech - 1;
    if (json_get(reader->config, "prev_sot_token_id") &&
        !read_token(reader, reader->config, "prev_sot_token_id", 0, &announcer))
        return false;
    const size_t half = size_max(settings->search.generator->max_positions / 2, 1);
    const size_t kept = size_min(tokens->count, half - 1);
    return kept == 0 || (token_list_append(&settings->context, &announcer, 1, reader->err) &&
                         token_list_append(&settings->context, tokens->ids + tokens->count - kept,
                                           kept, reader->err));
}

static bool read_prompt(const Reader *reader)
{
    static const EncodeOptions bare = {.bare = true};
    const char *prompt = "";
    if (!json_read_string(given(reader, "prompt"), &prompt, reader->err))
        return false;
    if (strlen(prompt) > MAX_PROMPT_BYTES)
        return error_set(reader->err, ERR_INVALID, "'prompt' has %zu bytes, and the limit is %d",
                         strlen(prompt), MAX_PROMPT_BYTES);
    TokenList tokens = {0};
    char *text = spaced(prompt, reader->err);
    const bool ok = text &&
                    tokenizer_encode(reader->settings->search.generator->output_tokenizer, text,
                                     strlen(text), &bare, &tokens, NULL, reader->err) &&
                    keep_context(reader, &tokens);
    token_list_free(&tokens);
    mem_free(text);
    return ok;
}

static size_t prompt_length(const SpeechSettings *settings, bool has_timestamps)
{
    Token opening[MOST_OPENING_TOKENS];
    return settings->context.count +
           speech_settings_opening(settings, NULL, has_timestamps, opening);
}

static bool read_lengths(const Reader *reader, bool has_timestamps)
{
    SpeechSettings *settings = reader->settings;
    const size_t positions = settings->search.generator->max_positions;
    const size_t prompt = prompt_length(settings, has_timestamps);
    if (prompt >= positions)
        return error_set(reader->err, ERR_INVALID, "the prompt leaves the model no room to write");
    Lengths *lengths = &settings->lengths[has_timestamps];
    if (!search_settings_lengths(&settings->search, reader->parameters, prompt, lengths,
                                 reader->err))
        return false;
    lengths->max_new_tokens = size_min(lengths->max_new_tokens, positions - prompt);
    return true;
}

bool speech_settings_read(SpeechSettings *settings, const Model *model, const cJSON *defaults,
                          const cJSON *parameters, Error *err)
{
    const Transcriber *transcriber = settings->transcriber = model_transcriber(model);
    if (!transcriber)
        return error_set(err, ERR_UNSUPPORTED, "this model does not transcribe speech");
    if (!transcriber->generator->output_tokenizer)
        return error_set(err, ERR_BAD_MODEL, "the checkpoint has no tokenizer, which speech needs");
    settings->search = (SearchSettings){.model = model, .generator = transcriber->generator};
    settings->safeguards = true;
    const Reader reader = {settings, transcriber->generation_config, defaults, parameters, err};
    return read_checkpoint(&reader) && read_search(&reader) && read_language(&reader) &&
           read_task(&reader) && read_timestamps(&reader) && read_prompt(&reader) &&
           json_read_bool(given(&reader, "safeguards"), &settings->safeguards, err) &&
           read_lengths(&reader, false) && read_lengths(&reader, true);
}

void speech_settings_free(SpeechSettings *settings)
{
    search_settings_free(&settings->search);
    token_list_free(&settings->context);
    arena_free(&settings->arena);
}

size_t speech_settings_opening(const SpeechSettings *settings, const SpokenLanguage *language,
                               bool has_timestamps, Token *out)
{
    size_t count = 0;
    out[count++] = settings->start;
    if (settings->task != NO_TOKEN) {
        out[count++] = language ? language->token : NO_TOKEN;
        out[count++] = settings->task;
    }
    if (!has_timestamps)
        out[count++] = settings->timestamps.first - 1;
    return count;
}

SearchSpec speech_settings_spec(const SpeechSettings *settings, bool has_timestamps)
{
    const SearchSettings *search = &settings->search;
    Timestamps timestamps = settings->timestamps;
    timestamps.are_merged = settings->safeguards;
    return (SearchSpec){
        .options = &search->options,
        .constraints = &search->constraints,
        .vocabulary = search->generator->vocabulary,
        .prompt_length = prompt_length(settings, has_timestamps),
        .follows_text = true,
        .min_new_tokens = settings->lengths[has_timestamps].min_new_tokens,
        .max_new_tokens = settings->lengths[has_timestamps].max_new_tokens,
        .timestamps = has_timestamps ? timestamps : (Timestamps){0},
        .seed = search->options.seed,
    };
}
