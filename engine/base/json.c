#include "engine/base/json.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/base/string_map.h"
#include "engine/base/utf8.h"

/* cJSON does not tell a failed allocation from bad syntax. */
static _Thread_local bool allocation_failed;

static void *allocate(size_t bytes)
{
    Error unreported;
    void *memory = mem_alloc(bytes, 1, &unreported);
    allocation_failed |= !memory;
    return memory;
}

/* The hooks are global, so they are set before any thread starts. */
__attribute__((constructor)) static void use_our_allocator(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, mem_free});
}

static cJSON *refuse_at(const char *text, size_t offset, const char *what, Error *err)
{
    size_t line = 1;
    size_t line_start = 0;
    for (size_t i = 0; i < offset; i++) {
        if (text[i] == '\n') {
            line++;
            line_start = i + 1;
        }
    }
    error_format(err, ERR_INVALID, "invalid JSON at line %zu, column %zu: %s", line,
                 offset - line_start + 1, what);
    return NULL;
}

static bool is_usable_code_unit(const char *digits, size_t available)
{
    if (available < 4 || memcmp(digits, "0000", 4) == 0)
        return false;
    for (size_t i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)digits[i]))
            return false;
    }
    return true;
}

/* The offset of the first \u escape at which cJSON would silently cut a string, or `size`. */
static size_t find_cutting_escape(const char *text, size_t size)
{
    size_t at = 0;
    while (at + 1 < size) {
        const char *slash = memchr(text + at, '\\', size - 1 - at);
        if (!slash)
            break;
        at = (size_t)(slash - text);
        if (text[at + 1] == 'u' && !is_usable_code_unit(text + at + 2, size - at - 2))
            return at;
        at += 2;
    }
    return size;
}

static size_t skip_space(const char *text, size_t size, size_t at)
{
    while (at < size && isspace((unsigned char)text[at]))
        at++;
    return at;
}

/* The likely mistake, from the character at which parsing stopped. */
static const char *syntax_hint(char stop)
{
    if (stop == '/' || stop == '#')
        return "JSON has no comments";
    if (stop == '\\')
        return "this escape is unknown, or half of a surrogate pair, as where text was cut";
    if (isalpha((unsigned char)stop) || stop == '\'' || stop == '`')
        return "strings need double quotes, and the only bare words are true, false and null";
    return "look for a missing or extra quote, comma or bracket";
}

cJSON *json_parse(const char *text, size_t size, Error *err)
{
    const size_t bom = utf8_bom_size(text, size);
    if (skip_space(text, size, bom) == size)
        return refuse_at(text, size, "it is empty", err);
    text += bom;
    size -= bom;

    const size_t valid = utf8_valid_prefix(text, strnlen(text, size));
    if (valid < size)
        return refuse_at(text, valid, "this is not UTF-8 text; save or send it as UTF-8", err);
    const size_t escape = find_cutting_escape(text, size);
    if (escape < size)
        return refuse_at(text, escape, "\\u needs four hex digits, other than 0000", err);

    /* cJSON also records failures in a global, which nothing here reads. */
    const char *end = text;
    allocation_failed = false;
    cJSON *root = cJSON_ParseWithLengthOpts(text, size, &end, false);
    const size_t stop = (size_t)(end - text);
    if (!root && allocation_failed)
        return mem_exhausted(size, err);
    if (!root)
        return refuse_at(text, stop, syntax_hint(stop + 1 < size ? text[stop] : ' '), err);
    if (skip_space(text, size, stop) < size) {
        cJSON_Delete(root);
        return refuse_at(text, skip_space(text, size, stop), "text follows the document", err);
    }
    return root;
}

static bool starts_with(const char *at, const char *end, const char *word)
{
    return (size_t)(end - at) >= strlen(word) && memcmp(at, word, strlen(word)) == 0;
}

/* Copies the text, with strict JSON in place of what only Python reads. */
static void respell_python(const char *text, size_t size, Buffer *out)
{
    const char *const end = text + size, *copied = text;
    bool in_string = false;
    for (const char *at = text; at < end; at++) {
        in_string ^= *at == '"';
        const char *word = in_string ? "\\u0000" : *at == 'N' ? "NaN" : "Infinity";
        if (*at == *word && starts_with(at, end, word)) {
            buffer_append(out, copied, (size_t)(at - copied));
            buffer_append_text(out, in_string ? JSON_NUL : "1e999");
            copied = at + strlen(word);
        }
        at += *at == '\\' && at + 1 < end;
    }
    buffer_append(out, copied, (size_t)(end - copied));
}

static bool keep_last_of_each_key(cJSON *item, Error *err)
{
    StringMap last = {0};
    bool ok = true;
    int32_t index = 0;
    for (cJSON *child = item->child; ok && child; child = child->next)
        ok = keep_last_of_each_key(child, err) &&
             (!child->string ||
              string_map_put(&last, child->string, strlen(child->string), index++, err));
    const bool has_repeats = ok && last.count < (size_t)index;
    index = 0;
    for (cJSON *child = item->child, *next; has_repeats && child; child = next) {
        next = child->next;
        if (child->string && string_map_get(&last, child->string, strlen(child->string)) != index++)
            cJSON_Delete(cJSON_DetachItemViaPointer(item, child));
    }
    string_map_free(&last);
    return ok;
}

static cJSON *parse_python(const char *text, size_t size, Error *err)
{
    Buffer strict = {0};
    respell_python(text, size, &strict);
    cJSON *root =
        buffer_check(&strict, err) ? json_parse(buffer_text(&strict), strict.size, err) : NULL;
    buffer_free(&strict);
    if (!root || keep_last_of_each_key(root, err))
        return root;
    cJSON_Delete(root);
    return NULL;
}

static cJSON *read_object(const char *path, cJSON *(*parse)(const char *, size_t, Error *),
                          Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return NULL;
    cJSON *root = parse(file.data, file.size, err);
    file_bytes_free(&file);
    if (cJSON_IsObject(root))
        return root;
    if (root)
        error_format(err, ERR_INVALID, "expected a JSON object, got %s", json_type_name(root));
    cJSON_Delete(root);
    error_format_prefix(err, "%s", path_basename(path));
    return NULL;
}

cJSON *json_read_file(const char *path, Error *err)
{
    return read_object(path, json_parse, err);
}

cJSON *json_read_python_file(const char *path, Error *err)
{
    return read_object(path, parse_python, err);
}

size_t json_restore_nuls(char *text)
{
    size_t size = 0;
    for (const char *at = text; *at;) {
        const bool is_nul = *at == *JSON_NUL && strncmp(at, JSON_NUL, strlen(JSON_NUL)) == 0;
        text[size++] = (char)(is_nul ? '\0' : *at);
        at += is_nul ? strlen(JSON_NUL) : 1;
    }
    text[size] = '\0';
    return size;
}

const cJSON *json_get(const cJSON *object, const char *key)
{
    const cJSON *item =
        cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
    return cJSON_IsNull(item) ? NULL : item;
}

bool json_is_text(const cJSON *item, const char *expected)
{
    return cJSON_IsString(item) && strcmp(item->valuestring, expected) == 0;
}

const char *json_type_name(const cJSON *item)
{
    if (cJSON_IsBool(item))
        return "a boolean";
    if (cJSON_IsNumber(item))
        return "a number";
    if (cJSON_IsString(item))
        return "a string";
    if (cJSON_IsArray(item))
        return "a list";
    return cJSON_IsObject(item) ? "an object" : "null";
}

bool json_is_integer(const cJSON *item)
{
    return cJSON_IsNumber(item) && fabs(item->valuedouble) <= 0x1p53 &&
           item->valuedouble == floor(item->valuedouble);
}

static const char *key_of(const cJSON *item)
{
    return item->string ? item->string : "element";
}

static bool wrong_type(const cJSON *item, const char *expected, Error *err)
{
    return error_set(err, ERR_INVALID, "'%s' must be %s, not %s", key_of(item), expected,
                     json_type_name(item));
}

bool json_read_bool(const cJSON *item, bool *out, Error *err)
{
    if (!item)
        return true;
    if (!cJSON_IsBool(item))
        return wrong_type(item, "true or false", err);
    *out = cJSON_IsTrue(item);
    return true;
}

bool json_read_number(const cJSON *item, double *out, Error *err)
{
    if (!item)
        return true;
    if (!cJSON_IsNumber(item))
        return wrong_type(item, "a number", err);
    if (!isfinite(item->valuedouble))
        return error_set(err, ERR_INVALID, "'%s' is too large a number", key_of(item));
    *out = item->valuedouble;
    return true;
}

bool json_read_integer(const cJSON *item, int64_t least, int64_t most, int64_t *out, Error *err)
{
    if (!item)
        return true;
    if (!cJSON_IsNumber(item))
        return wrong_type(item, "an integer", err);
    const double value = item->valuedouble;
    if (!json_is_integer(item) || value < (double)least || value > (double)most)
        return error_set(err, ERR_INVALID,
                         "'%s' must be an integer from %" PRId64 " to %" PRId64 ", not %.15g",
                         key_of(item), least, most, value);
    *out = (int64_t)value;
    return true;
}

bool json_read_size(const cJSON *item, size_t least, size_t most, size_t *out, Error *err)
{
    int64_t value = (int64_t)*out;
    if (!json_read_integer(item, (int64_t)least, most > INT64_MAX ? INT64_MAX : (int64_t)most,
                           &value, err))
        return false;
    *out = (size_t)value;
    return true;
}

bool json_read_string(const cJSON *item, const char **out, Error *err)
{
    if (!item)
        return true;
    if (!cJSON_IsString(item))
        return wrong_type(item, "a string", err);
    *out = item->valuestring;
    return true;
}

bool json_check_unique_keys(const cJSON *item, Error *err)
{
    StringMap seen = {0};
    bool ok = true;
    for (const cJSON *child = item->child; ok && child; child = child->next) {
        const size_t before = seen.count;
        if (child->string) {
            ok = string_map_put(&seen, child->string, strlen(child->string), 0, err);
            if (ok && seen.count == before)
                ok = error_set(err, ERR_INVALID, "'%s' appears twice; keep one", child->string);
        }
        ok = ok && json_check_unique_keys(child, err);
    }
    string_map_free(&seen);
    return ok;
}

bool json_check_keys(const cJSON *object, const char *const *known, Error *err)
{
    if (!cJSON_IsObject(object))
        return error_set(err, ERR_INVALID, "expected an object, not %s", json_type_name(object));
    for (const cJSON *child = object->child; child; child = child->next) {
        const char *const *key = known;
        while (*key && strcmp(*key, child->string) != 0)
            key++;
        if (*key)
            continue;
        Buffer list = {0};
        for (key = known; *key; key++)
            buffer_printf(&list, "%s%s", key == known ? "" : ", ", *key);
        error_format(err, ERR_INVALID, "unknown key '%.200s'; the keys are %s", child->string,
                     buffer_text(&list));
        buffer_free(&list);
        return false;
    }
    return true;
}

/* cJSON_AddItemReferenceToObject leaks the reference when it cannot copy the name. */
bool json_add_reference(cJSON *object, const char *name, const cJSON *item)
{
    if (!object || !cJSON_AddItemReferenceToArray(object, (cJSON *)item))
        return false;
    cJSON *reference = cJSON_DetachItemViaPointer(object, object->child->prev);
    return cJSON_AddItemToObjectCS(object, name, reference);
}
