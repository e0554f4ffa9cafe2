/* Reads a Python pickle as inert data. A call is recorded, never made. */
#pragma once

#include "engine/base/arena.h"
#include "engine/tensor/dtype.h"

typedef enum {
    PICKLE_NONE,
    PICKLE_INTEGER, /* or a boolean */
    PICKLE_NUMBER,  /* a float, or an integer past 64 bits; its value is not kept */
    PICKLE_STRING,
    PICKLE_LIST,       /* or a tuple */
    PICKLE_DICT,       /* keys and values alternate in `items` */
    PICKLE_GLOBAL,     /* `text` is "module.name" */
    PICKLE_CALL,       /* of the global in `text`, with `argument`; it may be filled as a dict is */
    PICKLE_PERSISTENT, /* a reference to outside data, described by `argument` */
} PickleKind;

typedef struct Pickle Pickle;

/* Values may be shared, and may hold themselves. */
struct Pickle {
    PickleKind kind;
    int64_t integer;
    Bytes text;
    const Pickle *argument;
    const Pickle **items;
    size_t count;
    size_t capacity;
};

/* Reads one pickle from the front of *input, which it advances. The values lie in the arena and the
 * input. It fails at the first global that `is_allowed` turns down. */
const Pickle *pickle_read(Bytes *input, bool (*is_allowed)(const char *global), Arena *arena,
                          Error *err);

/* An item of a list; a None when there is no such item. */
const Pickle *pickle_item(const Pickle *list, size_t index);

/* Whether the value has this kind and this text. */
bool pickle_is(const Pickle *value, PickleKind kind, const char *text);
