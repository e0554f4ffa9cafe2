#include "api/codec/request_json.h"

#include <string.h>

#include "api/codec/json_scan.h"
#include "engine/base/buffer.h"
#include "engine/base/memory.h"

enum {
    MAX_VALUES = 1 << 20, /* in cJSON's tree, where each takes 80 bytes */
    INPUT_DEPTH = 3,      /* of the keys in {"inputs": [{...}]} */
};

static bool is_text(const char *start, const char *end, const char *text)
{
    return (size_t)(end - start) == strlen(text) && memcmp(start, text, strlen(text)) == 0;
}

/* The value after the key that ends at `at`; empty when that is no key, or the value is null. */
static Bytes value_after(const char *at, const char *end)
{
    at = json_skip_space(at, end);
    if (at == end || *at != ':')
        return (Bytes){0};
    const char *start = json_skip_space(at + 1, end);
    const char *stop = start < end ? json_skip_value(start, end) : end;
    if (is_text(start, stop, "null"))
        return (Bytes){0};
    return (Bytes){start, (size_t)(stop - start)};
}

/* Finds the values to lift, and bounds the number and depth of the others. */
static bool find_data(const char *at, const char *end, size_t max_depth, RequestJson *out,
                      Error *err)
{
    ptrdiff_t depth = 0;
    size_t values = 0;
    size_t input = 0;
    bool in_inputs = false;
    while (at < end) {
        if (values > MAX_VALUES)
            return error_set(err, ERR_TOO_LARGE,
                             "the request has more than %d values, tensor data aside; split it",
                             MAX_VALUES);
        if (*at != '"') {
            const bool opens = *at == '[' || *at == '{';
            depth += opens - (*at == ']' || *at == '}');
            if (depth > (ptrdiff_t)max_depth)
                return error_set(err, ERR_INVALID,
                                 "the JSON nests more than %zu deep (--max-json-depth)", max_depth);
            input += in_inputs && depth == INPUT_DEPTH - 1 && *at == ',';
            values += opens || *at == ',';
            at++;
            continue;
        }
        const char *string = at;
        at = json_skip_value(at, end);
        if (depth == 1)
            in_inputs = is_text(string, at, "\"inputs\"");
        if (!in_inputs || depth != INPUT_DEPTH || !is_text(string, at, "\"data\""))
            continue;
        const Bytes data = value_after(at, end);
        if (data.size == 0)
            continue;
        if (!ARRAY_RESERVE(out->lifted, out->lifted_capacity, out->lifted_count + 1, err))
            return false;
        out->lifted[out->lifted_count++] = (LiftedData){input, data};
        values++;
        at = data.data + data.size;
    }
    return true;
}

/* Makes each lifted value a 0 and spaces, so that an error's line and column are the sender's. */
static void blank_lifted(char *text, const RequestJson *request)
{
    for (size_t i = 0; i < request->lifted_count; i++) {
        char *data = text + (request->lifted[i].text.data - text);
        for (size_t at = 0; at < request->lifted[i].text.size; at++)
            data[at] = data[at] == '\n' ? '\n' : ' ';
        data[0] = '0';
    }
}

static cJSON *parse_rest(char *text, size_t size, const RequestJson *request, Error *err)
{
    Buffer rest = {0};
    const char *at = text;
    for (size_t i = 0; i < request->lifted_count; i++) {
        const Bytes *data = &request->lifted[i].text;
        buffer_append(&rest, at, (size_t)(data->data - at));
        buffer_append_text(&rest, "[]");
        at = data->data + data->size;
    }
    buffer_append(&rest, at, (size_t)(text + size - at));
    cJSON *root = buffer_check(&rest, err) ? json_parse(rest.data, rest.size, err) : NULL;
    buffer_free(&rest);
    if (!root && err->code == ERR_INVALID) {
        blank_lifted(text, request);
        cJSON_Delete(json_parse(text, size, err));
    }
    return root;
}

bool request_json_parse(char *text, size_t size, size_t max_depth, RequestJson *out, Error *err)
{
    if (size == 0)
        return error_set(err, ERR_INVALID, "the request has no body; send a JSON object");
    if (!find_data(text, text + size, max_depth, out, err))
        return false;
    out->root = out->lifted_count ? parse_rest(text, size, out, err) : json_parse(text, size, err);
    if (!out->root)
        return false;
    if (!cJSON_IsObject(out->root))
        return error_set(err, ERR_INVALID, "the body must be a JSON object, not %s",
                         json_type_name(out->root));
    return json_check_unique_keys(out->root, err);
}

const Bytes *request_json_data(const RequestJson *request, size_t input)
{
    for (size_t i = 0; i < request->lifted_count; i++) {
        if (request->lifted[i].input == input)
            return &request->lifted[i].text;
    }
    return NULL;
}

void request_json_free(RequestJson *request)
{
    cJSON_Delete(request->root);
    free(request->lifted);
    *request = (RequestJson){0};
}
