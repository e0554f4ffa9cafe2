/* Reads any bytes as a form. An input is a Content-Type, a line break and the body. */
#include "api/codec/form.h"
#include "tests/fuzz/fuzz.h"

static bool lies_in(Span part, Span body)
{
    return part.size == 0 ||
           (part.data >= body.data && part.data + part.size <= body.data + body.size);
}

static void check_fields(Form form, Span body)
{
    Buffer text = {0};
    Error err;
    size_t count = 0;
    for (FormField field; form_next(&form, &field);) {
        promise(++count <= body.size, "each field takes some of the body");
        promise(lies_in(field.name, body) && lies_in(field.value, body), "fields are borrowed");
        promise(!form_read_text(&form, field.value, &text, &err) ||
                    utf8_valid_prefix(text.data, strlen(buffer_text(&text))) == text.size,
                "a field's text is UTF-8, with no NUL");
    }
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data, *gap = memchr(data, '\n', size);
    if (!gap)
        return 0;
    limit_time();
    char *type = strndup(text, (size_t)(gap - text));
    const Span body = {gap + 1, size - (size_t)(gap + 1 - text)};
    Error err;
    check_fields(form_open(body, type), body);
    cJSON_Delete(form_to_json(form_open(body, type), &err));
    free(type);
    return 0;
}
