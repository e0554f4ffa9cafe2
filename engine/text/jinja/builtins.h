/* Operators, filters, tests, methods and functions. Each is a row in its subject's table. */
#pragma once

#include "engine/text/jinja/value.h"

enum {
    MOST_ARGUMENTS = 5
};

/* The ways in which a row may be called. */
typedef enum {
    AS_OPERATOR = 1 << 0,
    AS_FILTER = 1 << 1,
    AS_TEST = 1 << 2,
    AS_METHOD = 1 << 3,
    AS_FUNCTION = 1 << 4,
} Usage;

typedef struct {
    const char *name;
    unsigned usages;
    ItemKind owner; /* of a method */

    /* What is filtered, tested or owns the method comes first. Any not given is undefined. */
    Item (*call)(Rendering *r, const Item *in);
    const char *parameters[MOST_ARGUMENTS - 1]; /* the names of those after the first */
} Builtin;

/* Each ends with a zeroed row. */
extern const Builtin jinja_operators[], jinja_strings[], jinja_lists[], jinja_functions[];

/* NULL when there is none. */
const Builtin *builtin_find(Span name, Usage usage);

/* Says that there is none. */
Item builtin_refuse(Rendering *r, Span name, Usage usage);

/* `item[key]`, which is also `item.key`. */
Item item_subscript(Rendering *r, Item item, Item key);

/* An argument that must be an integer, or `otherwise` if it is none or was not given. */
int64_t item_index(Rendering *r, Item item, int64_t otherwise);

/* An argument that must be a string. */
String item_as_string(Rendering *r, Item item);
