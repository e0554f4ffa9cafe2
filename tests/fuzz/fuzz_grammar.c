/* Compiles a first line as a JSON Schema or else as a pattern, and follows the rest as its text. */
#include "engine/base/utf8.h"
#include "engine/text/grammar/json_prefix.h"
#include "engine/text/grammar/regex_prefix.h"
#include "tests/fuzz/fuzz.h"

static void follow_schema(const cJSON *schema, Span text)
{
    Error err;
    Arena arena = {0};
    const JsonShape *shape = json_schema_compile(schema, &arena, &err);
    if (shape) {
        JsonPrefix prefix;
        json_prefix_start(&prefix, shape);
        if (json_prefix_read(&prefix, text) && json_prefix_is_whole(&prefix)) {
            cJSON *value = cJSON_ParseWithLength(text.data, text.size);
            promise(value && utf8_valid_prefix(text.data, text.size) == text.size,
                    "a whole text is JSON");
            cJSON_Delete(value);
        }
    }
    arena_free(&arena);
}

static void follow_pattern(const char *pattern, Span text)
{
    Error err;
    WholeRegex regex = {0};
    RegexPrefix prefix = {0};
    bool fits = whole_regex_compile(&regex, pattern, &err);
    for (size_t at = 0; fits && at < text.size; at++)
        fits = regex_prefix_read(&regex, &prefix, span_slice(text, at, at + 1));
    if (fits && regex_prefix_is_whole(&regex, &prefix))
        promise(utf8_valid_prefix(text.data, text.size) == text.size, "a whole text is UTF-8");
    regex_prefix_free(&prefix);
    whole_regex_free(&regex);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = memchr(data, '\n', size);
    if (!end)
        return 0;
    char *line = strndup((const char *)data, (size_t)(end - data));
    const Span text = {(const char *)end + 1, size - (size_t)(end + 1 - data)};
    Error err;
    cJSON *schema = json_parse(line, strlen(line), &err);
    if (schema)
        follow_schema(schema, text);
    else
        follow_pattern(line, text);
    cJSON_Delete(schema);
    free(line);
    return 0;
}
