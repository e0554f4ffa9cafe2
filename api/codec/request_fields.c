#include "api/codec/request_fields.h"

#include "api/codec/form.h"
#include "api/codec/json_scan.h"
#include "engine/base/utf8.h"

enum {
    MAX_PEEKED_BYTES = 4096
};

/* The body after any byte order mark and spaces. */
static Span content_of(const Buffer *body)
{
    const char *text = buffer_text(body), *end = text + body->size;
    const char *start = json_skip_space(text + utf8_bom_size(text, body->size), end);
    return (Span){start, (size_t)(end - start)};
}

/* curl calls whatever it sends a form, unless it is told otherwise. */
static bool is_json(Span content, const char *content_type)
{
    return span_starts_with(content, span_of("{")) ||
           (content.size > 0 && content_type && strcasestr(content_type, "/json"));
}

bool request_fields_parse(Buffer *body, const char *content_type, size_t max_depth,
                          RequestJson *out, Error *err)
{
    const Span content = content_of(body);
    if (is_json(content, content_type))
        return request_json_parse(body->data, body->size, max_depth, out, err);
    out->root = form_to_json(form_open(content, content_type), err);
    return out->root != NULL;
}

/* Takes a sign, such as a comma, and the value after it off the text. */
static Span take_value(Span *text)
{
    const char *end = text->data + text->size;
    const char *start = json_skip_space(text->data + (text->size > 0), end);
    const char *stop = start < end ? json_skip_value(start, end) : end;
    *text = span_from(*text, (size_t)(json_skip_space(stop, end) - text->data));
    return (Span){start, (size_t)(stop - start)};
}

static bool peek_json(Span text, Span name, Buffer *out)
{
    while (text.size > 0) {
        const Span key = take_value(&text), value = take_value(&text);
        if (key.size != name.size + 2 || !span_starts_with(span_from(key, 1), name))
            continue;
        if (value.size > MAX_PEEKED_BYTES || !span_starts_with(value, span_of("\"")))
            return false;
        cJSON *string = json_parse(value.data, value.size, &(Error){0});
        if (string)
            buffer_append_text(out, string->valuestring);
        cJSON_Delete(string);
        return out->size > 0;
    }
    return false;
}

bool request_fields_peek(const Buffer *body, const char *content_type, const char *name,
                         Buffer *out)
{
    const Span content = content_of(body);
    if (is_json(content, content_type))
        return peek_json(content, span_of(name), out);
    Form form = form_open(content, content_type);
    for (FormField field; form_next(&form, &field);) {
        if (span_equals(field.name, span_of(name)))
            return field.value.size <= MAX_PEEKED_BYTES &&
                   form_read_text(&form, field.value, out, &(Error){0});
    }
    return false;
}
