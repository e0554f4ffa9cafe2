/* A body of named fields, which may come as JSON or as a form. It has a NUL after its end, and
 * `content_type` may be NULL. */
#pragma once

#include "api/codec/request_json.h"
#include "engine/base/buffer.h"

/* A form's fields become strings. Free `out` in either case. */
bool request_fields_parse(Buffer *body, const char *content_type, size_t max_depth,
                          RequestJson *out, Error *err);

/* Finds one short text among the fields, in one pass that builds and checks nothing else. */
bool request_fields_peek(const Buffer *body, const char *content_type, const char *name,
                         Buffer *out);
