/* Strict reading of pipeline.json's members. */
#include <string.h>

#include "engine/models/pipeline/load/load.h"

static bool check_present(const cJSON *object, const char *key, const char *meaning, Error *err)
{
    return !meaning || json_get(object, key) ||
           error_set(err, ERR_BAD_MODEL, "'%s' is missing; set it to %s", key, meaning);
}

bool read_text(const cJSON *object, const char *key, const char *meaning, const char **out,
               Error *err)
{
    return check_present(object, key, meaning, err) &&
           json_read_string(json_get(object, key), out, err);
}

bool read_list(const cJSON *object, const char *key, const char *meaning, const cJSON **out,
               Error *err)
{
    *out = json_get(object, key);
    if (*out && !cJSON_IsArray(*out))
        return error_set(err, ERR_BAD_MODEL, "'%s' must be a list, not %s", key,
                         json_type_name(*out));
    return check_present(object, key, meaning, err);
}

bool read_names(const cJSON *object, const char *key, const cJSON **out, Error *err)
{
    *out = json_get(object, key);
    if (*out && !cJSON_IsObject(*out))
        return error_set(err, ERR_BAD_MODEL,
                         "'%s' must be an object, from the network's names to the pipeline's", key);
    const cJSON *item;
    cJSON_ArrayForEach (item, *out) {
        if (!cJSON_IsString(item))
            return error_set(err, ERR_BAD_MODEL,
                             "'%s' has %s for '%.200s'; give the pipeline's name for that tensor",
                             key, json_type_name(item), item->string);
    }
    return true;
}

bool pipeline_read_padding(const cJSON *object, int64_t *padding, Error *err)
{
    return json_read_integer(json_get(object, "pad_token_id"), INT32_MIN, INT32_MAX, padding, err);
}

bool pipeline_read_path(const cJSON *item, const char *folder, Path *out, Error *err)
{
    const char *name = "";
    if (!json_read_string(item, &name, err))
        return false;
    if (name[0] == '/' || strncmp(name, "../", 3) == 0 || strstr(name, "/../"))
        return error_set(err, ERR_BAD_MODEL,
                         "'%.200s' lies outside the pipeline's folder; copy or link it in", name);
    *out = path_join(folder, name);
    return path_is_file(out->text) ||
           error_set(err, ERR_BAD_MODEL, "there is no file '%.200s' beside " PIPELINE_FILE, name);
}
