/* A body in either of HTML's encodings of a form. It is read whole and off the loop, which
 * libmicrohttpd's post processor, being tied to a connection, cannot do. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/json.h"
#include "engine/text/span.h"

/* These spans lie in the body, and may hold any bytes. */
typedef struct {
    Span name;
    Span value; /* still escaped, unless the form is multipart */
} FormField;

typedef struct {
    Span rest;
    char delimiter[80]; /* empty unless it is multipart */
    bool is_broken;
} Form;

/* It is urlencoded unless `content_type`, which may be NULL, says multipart. */
Form form_open(Span body, const char *content_type);

/* Gives false at the end, or once the form is broken. Allocates nothing. */
bool form_next(Form *form, FormField *out);

/* For after its last field. */
bool form_check_whole(const Form *form, Error *err);

/* Replaces `out` with a field's name or value, unescaped. Fails unless that is UTF-8 text. */
bool form_read_text(const Form *form, Span raw, Buffer *out, Error *err);

/* An object of the fields as strings. One that is repeated becomes a list. */
cJSON *form_to_json(Form form, Error *err);
