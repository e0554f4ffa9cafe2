/* Generation parameters and options for printing, from the flags of beamd run and inspect. */
#include <string.h>
#include <strings.h>

#include "api/codec/spelled_value.h"
#include "engine/base/utf8.h"
#include "engine/jobs/transcribe/transcribe.h"
#include "server/cli/run.h"

static bool is_word(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

/* Among the parameters of generation, of speech, or of encoders. */
static ParameterKind kind_of(const char *key)
{
    if (is_word(key, "normalize") || is_word(key, "truncation"))
        return PARAMETER_FLAG;
    if (is_word(key, "prompt_name"))
        return PARAMETER_TEXT;
    return is_word(key, "ignore_labels") ? PARAMETER_TEXTS : transcription_parameter_kind(key);
}

void return_words_after_flags(Arguments *arguments)
{
    for (size_t i = arguments->option_count; i-- > 0;) {
        Option *option = &arguments->options[i];
        const char *value = option->value;
        const bool is_meant = !value || is_word(value, "true") || is_word(value, "false") ||
                              is_word(value, "never") || is_word(value, "null") ||
                              is_word(value, "0") || is_word(value, "1") ||
                              (is_word(value, "word") && is_word(option->key, "return_timestamps"));
        if (!is_meant && kind_of(option->key) == PARAMETER_FLAG)
            arguments_return_value(arguments, option);
    }
}

/* The engine counts on JSON's strings being UTF-8, and these have not been through its parser. */
static bool check_encoding(const Arguments *arguments, Error *err)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        const Option *option = &arguments->options[i];
        const size_t size = option->value && !option->taken ? strlen(option->value) : 0;
        const size_t valid = utf8_valid_prefix(option->value, size);
        if (valid < size)
            return error_set(err, ERR_INVALID, "'%s' is not UTF-8 at byte %zu", option->key,
                             valid + 1);
    }
    return true;
}

cJSON *take_parameters(const Arguments *arguments, Error *err)
{
    if (!check_encoding(arguments, err))
        return NULL;
    cJSON *parameters = cJSON_CreateObject();
    bool ok = parameters != NULL;
    for (size_t i = 0; ok && i < arguments->option_count; i++) {
        const Option *option = &arguments->options[i];
        ok = option->taken ||
             spelled_value_add(parameters, option->key, option->value, kind_of(option->key));
    }
    if (!ok)
        error_format(err, ERR_NO_MEMORY, "out of memory");
    if (ok && json_check_unique_keys(parameters, err))
        return parameters;
    cJSON_Delete(parameters);
    return NULL;
}

PrintOptions take_print_options(Arguments *arguments)
{
    return (PrintOptions){.full = arguments_take(arguments, "full") != NULL,
                          .indices = arguments_take(arguments, "indices") != NULL};
}
