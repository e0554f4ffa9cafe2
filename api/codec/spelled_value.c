#include "api/codec/spelled_value.h"

#include <string.h>
#include <strings.h>

/* So that `--choices true`, `--prefix 1984` and `--bad-words '[1]'` stay text. */
static bool suits(const cJSON *value, ParameterKind kind)
{
    if (kind == PARAMETER_TEXTS && cJSON_IsArray(value))
        return !value->child || cJSON_IsString(value->child);
    return cJSON_IsString(value) || (kind != PARAMETER_TEXT && kind != PARAMETER_TEXTS);
}

/* JSON, or else the text itself. A flag with no value is true. NULL for lack of memory. */
static cJSON *value_of(const char *text, ParameterKind kind)
{
    if (!text)
        return cJSON_CreateTrue();
    Error err;
    const char *json = strcasecmp(text, "true") == 0    ? "true"
                       : strcasecmp(text, "false") == 0 ? "false"
                                                        : text;
    cJSON *value = json_parse(json, strlen(json), &err);
    if (value ? suits(value, kind) : err.code == ERR_NO_MEMORY)
        return value;
    cJSON_Delete(value);
    return cJSON_CreateString(text);
}

/* Takes over `value`. */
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

bool spelled_value_add(cJSON *parameters, const char *key, const char *text, ParameterKind kind)
{
    cJSON *value = value_of(text, kind);
    if (!value)
        return false;
    if (kind == PARAMETER_TEXTS)
        return add_to_list(parameters, key, value);
    if (cJSON_AddItemToObject(parameters, key, value))
        return true;
    cJSON_Delete(value);
    return false;
}
