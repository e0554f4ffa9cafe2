/* Generation parameters and options for printing, from the flags of beamd run and inspect. */
#include <string.h>
#include <strings.h>

#include "engine/base/utf8.h"
#include "engine/search/options.h"
#include "server/cli/run.h"

static bool is_word(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

/* Among the parameters of generation, or of encoders. */
static ParameterKind kind_of(const char *key)
{
    if (is_word(key, "normalize") || is_word(key, "truncation"))
        return PARAMETER_FLAG;
    if (is_word(key, "prompt") || is_word(key, "prompt_name"))
        return PARAMETER_TEXT;
    return is_word(key, "ignore_labels") ? PARAMETER_TEXTS : options_kind(key);
}

void return_words_after_flags(Arguments *arguments)
{
    for (size_t i = arguments->option_count; i-- > 0;) {
        Option *option = &arguments->options[i];
        const char *value = option->value;
        const bool is_meant = !value || is_word(value, "true") || is_word(value, "false") ||
                              is_word(value, "never") || is_word(value, "null") ||
                              is_word(value, "0") || is_word(value, "1");
        if (!is_meant && kind_of(option->key) == PARAMETER_FLAG)
            arguments_return_value(arguments, option);
    }
}

/* So that `--choices true`, `--prefix 1984` and `--bad-words '[1]'` stay text. */
static bool suits(const cJSON *value, ParameterKind kind)
{
    if (kind == PARAMETER_TEXTS && cJSON_IsArray(value))
        return !value->child || cJSON_IsString(value->child);
    return cJSON_IsString(value) || (kind != PARAMETER_TEXT && kind != PARAMETER_TEXTS);
}

/* JSON, or else the text itself. A flag with no value is true. */
static cJSON *value_of(const char *text, ParameterKind kind)
{
    Error not_json;
    if (!text)
        return cJSON_CreateTrue();
    cJSON *value = is_word(text, "true") || is_word(text, "false")
                       ? cJSON_CreateBool(is_word(text, "true"))
                       : json_parse(text, strlen(text), &not_json);
    if (value && suits(value, kind))
        return value;
    cJSON_Delete(value);
    return cJSON_CreateString(text);
}

/* A list's flag may be repeated, with one item or several each time. Takes over `value`. */
static bool add_to_list(cJSON *parameters, const char *key, cJSON *value)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(parameters, key);
    list = list ? list : cJSON_AddArrayToObject(parameters, key);
    if (list && !cJSON_IsArray(value))
        return cJSON_AddItemToArray(list, value);
    while (list && value->child)
        cJSON_AddItemToArray(list, cJSON_DetachItemViaPointer(value, value->child));
    cJSON_Delete(value);
    return list != NULL;
}

static bool add_parameter(cJSON *parameters, const Option *option)
{
    const ParameterKind kind = kind_of(option->key);
    cJSON *value = value_of(option->value, kind);
    if (kind == PARAMETER_TEXTS)
        return add_to_list(parameters, option->key, value);
    if (cJSON_AddItemToObject(parameters, option->key, value))
        return true;
    cJSON_Delete(value);
    return false;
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
    for (size_t i = 0; ok && i < arguments->option_count; i++)
        ok = arguments->options[i].taken || add_parameter(parameters, &arguments->options[i]);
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
