#include "api/codec/form.h"

#include <microhttpd.h>
#include <stdio.h>
#include <strings.h>

#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

#define LINE_END "\r\n"

enum {
    MAX_BOUNDARY = 70, /* as RFC 2046 has it */
    MAX_NAMES = 100,
    MAX_FIELDS = 1 << 20,
};

/* Takes what lies before the separator, or all, off the text, and the separator too. */
static Span take_until(Span *text, const char *separator)
{
    const size_t end = span_find(*text, 0, span_of(separator));
    const Span taken = span_slice(*text, 0, end);
    *text = span_from(*text, size_min(end + strlen(separator), text->size));
    return taken;
}

/* Takes spaces and then this word, in any letter case, off the text's start. */
static bool take_word(Span *text, const char *word)
{
    while (text->size > 0 && (*text->data == ' ' || *text->data == '\t'))
        *text = span_from(*text, 1);
    const size_t size = strlen(word);
    if (text->size < size || strncasecmp(text->data, word, size) != 0)
        return false;
    *text = span_from(*text, size);
    return true;
}

/* From a header's `kind; key=value; key="value"`. The key ends with its "=". */
static Span header_parameter(Span header, const char *key)
{
    while (header.size > 0) {
        Span parameter = take_until(&header, ";");
        if (take_word(&parameter, key))
            return take_word(&parameter, "\"") ? take_until(&parameter, "\"")
                                               : take_until(&parameter, " ");
    }
    return header;
}

Form form_open(Span body, const char *content_type)
{
    Form form = {.rest = body};
    Span type = span_of(content_type ? content_type : "");
    if (!take_word(&type, "multipart/form-data"))
        return form;
    const Span boundary = header_parameter(type, "boundary=");
    form.is_broken = boundary.size == 0 || boundary.size > MAX_BOUNDARY;
    snprintf(form.delimiter, sizeof form.delimiter, LINE_END "--%.*s",
             (int)size_min(boundary.size, MAX_BOUNDARY), boundary.data);
    take_until(&form.rest, form.delimiter + strlen(LINE_END));
    return form;
}

/* The rest starts just after a delimiter. */
static bool next_part(Form *form, FormField *out)
{
    if (form->is_broken || span_starts_with(form->rest, span_of("--")))
        return false;
    Span part = take_until(&form->rest, form->delimiter);
    Span headers = take_until(&part, LINE_END LINE_END);
    *out = (FormField){.value = part};
    while (headers.size > 0) {
        Span header = take_until(&headers, LINE_END);
        if (take_word(&header, "Content-Disposition:"))
            out->name = header_parameter(header, "name=");
    }
    form->is_broken = form->rest.size == 0 || out->name.size == 0;
    return !form->is_broken;
}

bool form_next(Form *form, FormField *out)
{
    if (*form->delimiter)
        return next_part(form, out);
    while (form->rest.size > 0) {
        out->value = take_until(&form->rest, "&");
        out->name = take_until(&out->value, "=");
        if (out->name.size > 0)
            return true;
    }
    return false;
}

bool form_check_whole(const Form *form, Error *err)
{
    return !form->is_broken ||
           error_set(err, ERR_INVALID,
                     "the multipart form is cut short, or lacks a part's name or the boundary of "
                     "its Content-Type");
}

bool form_read_text(const Form *form, Span raw, Buffer *out, Error *err)
{
    buffer_free(out);
    buffer_append(out, raw.data, raw.size);
    if (!buffer_check(out, err))
        return false;
    if (!*form->delimiter && raw.size > 0 && !memchr(raw.data, '\0', raw.size)) {
        for (char *plus = out->data; (plus = strchr(plus, '+'));)
            *plus = ' ';
        buffer_resize(out, MHD_http_unescape(out->data));
    }
    const char *text = buffer_text(out);
    return utf8_valid_prefix(text, strlen(text)) == out->size ||
           error_set(err, ERR_INVALID, "it is not UTF-8 text, or holds a NUL");
}

static bool add_field(cJSON *object, const char *name, const char *value)
{
    cJSON *known = cJSON_GetObjectItemCaseSensitive(object, name);
    if (!known)
        return cJSON_AddStringToObject(object, name, value);
    if (!cJSON_IsArray(known)) {
        cJSON *list = cJSON_AddArrayToObject(object, name);
        if (!list)
            return false;
        cJSON_AddItemToArray(list, cJSON_DetachItemViaPointer(object, known));
        known = list;
    }
    return cJSON_AddItemToArray(known, cJSON_CreateString(value));
}

static bool add_fields(Form *form, cJSON *object, Buffer *name, Buffer *value, Error *err)
{
    FormField field;
    for (size_t count = 1; form_next(form, &field); count++) {
        if (!form_read_text(form, field.name, name, err))
            return error_prefix(err, "the name of a form's field");
        if (!form_read_text(form, field.value, value, err))
            return error_prefix(err, "the form's field '%.40s'", name->data);
        if (!add_field(object, name->data, buffer_text(value)))
            return error_set(err, ERR_NO_MEMORY, "out of memory");
        if (count > MAX_FIELDS || cJSON_GetArraySize(object) > MAX_NAMES)
            return error_set(err, ERR_TOO_LARGE, "a form may have %d fields, under %d names",
                             MAX_FIELDS, MAX_NAMES);
    }
    return form_check_whole(form, err);
}

cJSON *form_to_json(Form form, Error *err)
{
    cJSON *object = cJSON_CreateObject();
    Buffer name = {0}, value = {0};
    const bool ok = object ? add_fields(&form, object, &name, &value, err)
                           : error_set(err, ERR_NO_MEMORY, "out of memory");
    buffer_free(&name);
    buffer_free(&value);
    if (ok)
        return object;
    cJSON_Delete(object);
    return NULL;
}
