/* OpenAI's form becomes a job. A field that is not OpenAI's is a parameter already. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "api/codec/form.h"
#include "api/codec/spelled_value.h"
#include "api/generate_request.h"
#include "api/named_model.h"
#include "api/openai/audio.h"
#include "api/parameters.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    MAX_FIELDS = 10000,
    MAX_FIELD_BYTES = MEBIBYTE, /* of all but the file, together */
};

static const char *const own_keys[] = {
    "model",    "response_format", "timestamp_granularities", "include",       "stream", "user",
    "keywords", "languages",       "chunking_strategy",       "allow_damaged", NULL};

static ParameterKind kind_of(const char *key)
{
    static const char *const lists[] = {"timestamp_granularities", "include", "keywords",
                                        "languages", "chunking_strategy"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (strcmp(key, lists[i]) == 0)
            return PARAMETER_TEXTS;
    }
    const bool is_text = strcmp(key, "model") == 0 || strcmp(key, "response_format") == 0;
    return is_text ? PARAMETER_TEXT : transcription_parameter_kind(key);
}

/* Clients name a list's items "key[]" or "key[0]". An empty field is one left blank in a form. */
static bool add_field(const Form *form, FormField field, cJSON *root, Error *err)
{
    Buffer name = {0}, value = {0};
    bool ok = (form_read_text(form, field.name, &name, err) ||
               error_prefix(err, "the name of a form's field")) &&
              (form_read_text(form, field.value, &value, err) ||
               error_prefix(err, "the form's field '%.40s'", name.data));
    if (ok && value.size > 0) {
        const size_t bracket = strcspn(name.data, "[");
        const bool is_item = bracket < name.size;
        buffer_resize(&name, bracket);
        const ParameterKind kind = is_item ? PARAMETER_TEXTS : kind_of(name.data);
        const cJSON *known = json_get(root, name.data);
        if (known && !(kind == PARAMETER_TEXTS && cJSON_IsArray(known)))
            ok = error_set(err, ERR_INVALID, "the form has '%.40s' twice", name.data);
        else if (!spelled_value_add(root, name.data, value.data, kind))
            ok = error_set(err, ERR_NO_MEMORY, "out of memory");
    }
    buffer_free(&name);
    buffer_free(&value);
    return ok;
}

static bool read_form(Exchange *exchange, Span *file, Error *err)
{
    Form form = form_open((Span){buffer_text(&exchange->body), exchange->body.size},
                          exchange->content_type);
    if (!*form.delimiter)
        return error_set(err, ERR_INVALID,
                         "the body must be multipart/form-data, as from "
                         "curl -F file=@talk.mp3 -F model=NAME");
    cJSON *root = exchange->json.root = cJSON_CreateObject();
    if (!root)
        return error_set(err, ERR_NO_MEMORY, "out of memory");
    size_t count = 0, bytes = 0;
    for (FormField field; form_next(&form, &field);) {
        if (span_equals(field.name, span_of("file"))) {
            if (file->data)
                return error_set(err, ERR_INVALID, "the form has two files; send one at a time");
            *file = field.value;
            continue;
        }
        bytes += field.name.size + field.value.size;
        if (++count > MAX_FIELDS || bytes > MAX_FIELD_BYTES)
            return error_set(err, ERR_TOO_LARGE,
                             "besides 'file', a form may have %d fields, of %d bytes in all",
                             MAX_FIELDS, MAX_FIELD_BYTES);
        if (!add_field(&form, field, root, err))
            return false;
    }
    return form_check_whole(&form, err) &&
           (file->data || error_set(err, ERR_INVALID, "'file' is missing; it holds the recording"));
}

typedef struct {
    char name[256];
    size_t count;
    bool has_usual_name;
} SpeechModels;

#define USUAL_NAME "whisper-1"

static void count_model(void *context, const ServedModel *served, ModelState state,
                        const char *reason)
{
    (void)reason;
    SpeechModels *models = context;
    models->has_usual_name |= strcmp(served->name, USUAL_NAME) == 0;
    if (state == MODEL_READY && model_transcriber(served->model) &&
        strcmp(served->name, models->name) != 0) {
        snprintf(models->name, sizeof models->name, "%s", served->name);
        models->count++;
    }
}

/* Many programs have OpenAI's name for Whisper built in, so it stands for the only such model. */
static bool find_model(Exchange *exchange, cJSON *root, Error *err)
{
    const cJSON *name = json_get(root, "model");
    SpeechModels models = {0};
    if (!name || json_is_text(name, USUAL_NAME))
        registry_visit(exchange->api->registry, count_model, &models);
    if (models.count == 1 && !models.has_usual_name &&
        !parameters_set(root, "model", cJSON_CreateString(models.name), err))
        return false;
    return find_named_model(exchange, root, err) &&
           (model_transcriber(exchange->served.model) ||
            error_set(err, ERR_INVALID, "model '%s' does not transcribe speech; Whisper does",
                      exchange->served.name));
}

/* Finds whether a list has `wanted`, and refuses anything but that and `idle`. */
static bool read_option(const cJSON *list, const char *wanted, const char *idle, bool *out,
                        Error *err)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        const char *text = cJSON_IsString(item) ? item->valuestring : "?";
        *out |= strcasecmp(text, wanted) == 0;
        if (strcasecmp(text, wanted) != 0 && !(idle && strcasecmp(text, idle) == 0))
            return error_set(err, ERR_INVALID, "'%s' may hold %s%s%s, not '%.40s'", list->string,
                             wanted, idle ? " and " : "", idle ? idle : "", text);
    }
    return true;
}

static bool read_reply(Exchange *exchange, cJSON *parameters, AudioReply *out, Error *err)
{
    const cJSON *root = exchange->json.root;
    const char *format = NULL;
    bool wants_words = false;
    if (!json_read_string(json_get(root, "response_format"), &format, err) ||
        !transcript_format_named(format, &out->format, err) ||
        !json_read_bool(json_get(root, "stream"), &exchange->streams, err) ||
        !read_option(json_get(root, "include"), "logprobs", NULL, &out->has_logprobs, err) ||
        !read_option(json_get(root, "timestamp_granularities"), "word", "segment", &wants_words,
                     err))
        return false;
    const bool is_subtitles = transcript_format_is_subtitles(out->format);
    if (exchange->streams && is_subtitles)
        return error_set(err, ERR_INVALID,
                         "subtitles cannot be streamed; verbose_json's events have the segments");
    if (wants_words && out->format != TRANSCRIPT_VERBOSE_JSON && !is_subtitles)
        return error_set(err, ERR_INVALID, "word times need the 'response_format' verbose_json");
    return (!wants_words ||
            parameters_set(parameters, "return_timestamps", cJSON_CreateString("word"), err)) &&
           transcript_prepare(out->format, exchange->served.model, parameters, err);
}

/* Whisper has one place for such hints, which is its prompt. */
static bool add_keywords(const cJSON *keywords, cJSON *parameters, Error *err)
{
    const char *given = "";
    if (!keywords || !json_read_string(json_get(parameters, "prompt"), &given, err))
        return !keywords;
    Buffer prompt = {0};
    const cJSON *keyword;
    cJSON_ArrayForEach (keyword, keywords) {
        if (cJSON_IsString(keyword))
            buffer_printf(&prompt, "%s%s ", keyword->valuestring, keyword->next ? "," : ".");
    }
    buffer_append_text(&prompt, given);
    const bool ok =
        buffer_check(&prompt, err) &&
        parameters_set(parameters, "prompt", cJSON_CreateString(buffer_text(&prompt)), err);
    buffer_free(&prompt);
    return ok;
}

static bool read_task(const cJSON *root, cJSON *parameters, AudioReply *reply, Error *err)
{
    if (reply->translates &&
        !parameters_set(parameters, "task", cJSON_CreateString("translate"), err))
        return false;
    reply->translates = json_is_text(json_get(parameters, "task"), "translate");
    /* Among several, the language is detected. */
    const cJSON *languages = json_get(root, "languages");
    const bool names_language =
        cJSON_GetArraySize(languages) == 1 && !json_get(parameters, "language");
    return (!names_language ||
            parameters_set(parameters, "language", cJSON_Duplicate(languages->child, true), err)) &&
           add_keywords(json_get(root, "keywords"), parameters, err);
}

bool openai_read_audio_request(Exchange *exchange, AudioReply *reply, Error *err)
{
    Span file = {0};
    if (!read_form(exchange, &file, err))
        return false;
    cJSON *root = exchange->json.root;
    cJSON *parameters = generate_gather_parameters(exchange, root, own_keys, err);
    AudioOptions options = {.is_cancelled = &exchange->meter.is_cut_off};
    if (!parameters || !find_model(exchange, root, err) ||
        !read_reply(exchange, parameters, reply, err) || !read_task(root, parameters, reply, err) ||
        !json_read_bool(json_get(root, "allow_damaged"), &options.allow_damaged, err))
        return false;
    options.max_seconds = exchange->served.model->limits.audio_seconds;
    const TranscriptionRequest request = {.audio = audio_open(file.data, file.size, &options, err),
                                          .source = exchange->body.data,
                                          .release = free,
                                          .defaults = exchange->served.parameters,
                                          .parameters = parameters,
                                          .stream = exchange->streams};
    if (!request.audio)
        return false;
    exchange->body = (Buffer){0};
    exchange->job = transcription_create(exchange->served.model, &request, err);
    return exchange->job != NULL;
}
