#include "engine/text/chat/messages.h"

#include <string.h>
#include <strings.h>

#include "engine/base/buffer.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

static bool has_role(const cJSON *message, const char *role)
{
    const char *given = cJSON_GetStringValue(json_get(message, "role"));
    return given && strcasecmp(given, role) == 0;
}

static bool calls_tools(const cJSON *message)
{
    return has_role(message, "tool") || has_role(message, "function") ||
           json_get(message, "function_call") ||
           cJSON_GetArraySize(json_get(message, "tool_calls")) > 0;
}

/* Templates spell control tokens with a role, so it is always one of these words. */
static const char *read_role(const cJSON *message, Error *err)
{
    static const char *const roles[] = {"user", "assistant", "system"};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (has_role(message, roles[i]))
            return roles[i];
    }
    if (has_role(message, "developer"))
        return "system";
    error_format(err, ERR_INVALID,
                 "'role' must be \"system\", \"developer\", \"user\" or \"assistant\"");
    return NULL;
}

static bool append_text(const cJSON *item, const char *key, Buffer *out, Error *err)
{
    if (!item || !cJSON_IsString(item))
        return error_set(err, ERR_INVALID, "'%s' must be a string, not %s", key,
                         item ? json_type_name(item) : "null or absent");
    const size_t size = strlen(item->valuestring);
    const size_t valid = utf8_valid_prefix(item->valuestring, size);
    if (valid < size)
        return error_set(err, ERR_INVALID, "'%s' is not UTF-8, from byte %zu", key, valid);
    buffer_append_text(out, item->valuestring + utf8_bom_size(item->valuestring, size));
    return buffer_check(out, err);
}

/* Parts go on lines of their own, as in vLLM. */
static bool read_content(const cJSON *message, Buffer *out, Error *err)
{
    const cJSON *content = json_get(message, "content");
    if (!cJSON_IsArray(content))
        return (!content && has_role(message, "assistant")) ||
               append_text(content, "content", out, err);
    const cJSON *part;
    cJSON_ArrayForEach (part, content) {
        const char *type = cJSON_GetStringValue(json_get(part, "type"));
        if (type && strcmp(type, "text") != 0)
            return error_set(err, ERR_UNSUPPORTED,
                             "content of the type '%.60s' is not supported; send only text", type);
        buffer_append_text(out, part == content->child ? "" : "\n");
        if (!append_text(cJSON_IsString(part) ? part : json_get(part, "text"), "text", out, err))
            return false;
    }
    return true;
}

static bool add_message(const cJSON *message, const char *role, const char *content, cJSON *out,
                        Error *err)
{
    static const char *const kept_keys[] = {"name", "reasoning_content"};
    cJSON *copy = cJSON_CreateObject();
    bool ok = cJSON_AddItemToArray(out, copy) && cJSON_AddRawToObject(copy, "role", role) &&
              cJSON_AddStringToObject(copy, "content", content);
    for (size_t i = 0; ok && i < COUNT_OF(kept_keys); i++) {
        const char *text = cJSON_GetStringValue(json_get(message, kept_keys[i]));
        ok = !text || cJSON_AddStringToObject(copy, kept_keys[i], text);
    }
    return ok || error_set(err, ERR_NO_MEMORY, "out of memory");
}

static bool read_message(const cJSON *message, cJSON *out, Error *err)
{
    if (!cJSON_IsObject(message))
        return error_set(err, ERR_INVALID, "it must be an object with 'role' and 'content', not %s",
                         json_type_name(message));
    if (calls_tools(message))
        return error_set(err, ERR_UNSUPPORTED, "tools are not supported");
    const char *role = read_role(message, err);
    Buffer content = {0};
    const bool ok = role && read_content(message, &content, err) &&
                    add_message(message, role, buffer_text(&content), out, err);
    buffer_free(&content);
    return ok;
}

bool messages_read(const cJSON *messages, size_t dropped, cJSON *out, Error *err)
{
    if (!cJSON_IsArray(messages) || !messages->child)
        return error_set(err, ERR_INVALID,
                         "'messages' must be a list of at least one, such as "
                         "[{\"role\": \"user\", \"content\": \"Hello\"}]");
    size_t index = 0;
    size_t turn = 0;
    for (const cJSON *message = messages->child; message; message = message->next, index++) {
        turn += has_role(message, "user");
        if ((turn == 0 || turn > dropped) && !read_message(message, out, err))
            return error_prefix(err, "message %zu", index);
    }
    return true;
}

size_t messages_count_turns(const cJSON *messages)
{
    size_t count = 0;
    const cJSON *message;
    cJSON_ArrayForEach (message, messages)
        count += has_role(message, "user");
    return count;
}
