#pragma once

#include "engine/base/arena.h"

/* A field of a message in protobuf's text format. One that repeats, or has a list, is there once
 * for each value. */
typedef struct TextField {
    const char *name;
    const char *value; /* a string, number or enum as text; NULL for a message */
    const struct TextField *fields;
    const struct TextField *next;
} TextField;

/* Reads a message with no schema, into the arena. Errors name the line. */
bool protobuf_text_parse(const char *text, Arena *arena, const TextField **fields, Error *err);

/* The first of these fields that has the name, or NULL. */
const TextField *text_field_find(const TextField *fields, const char *name);
