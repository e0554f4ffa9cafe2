/* A JSON Schema, as the shapes of the values that may be written for it. Every such value fits the
 * schema. Not every value that fits is one: an object has its listed properties alone, in order. */
#pragma once

#include <stdint.h>

#include "engine/base/arena.h"
#include "engine/base/json.h"
#include "engine/text/span.h"

typedef enum {
    SHAPE_UNION,
    SHAPE_LITERALS, /* sorted by their bytes */
    SHAPE_STRING,
    SHAPE_NUMBER,
    SHAPE_ARRAY,
    SHAPE_RECORD, /* an object with listed properties */
    SHAPE_MAP,    /* an object with any keys */
} JsonShapeKind;

typedef struct JsonShape JsonShape;

/* A literal's JSON; or a property's key with its quotes and colon; or one of a union. */
typedef struct {
    Span text;
    JsonShape *shape;
    bool is_required;
} JsonMember;

struct JsonShape {
    JsonShapeKind kind;
    JsonMember *members;
    size_t member_count;
    JsonShape *element; /* of an array or a map */
    size_t least_size;  /* of a string or an array */
    size_t most_size;
    double least; /* of a number; both are allowed */
    double most;
    bool is_integer;

    bool is_possible; /* some finite value has it */
    size_t visit;     /* for walks */
};

/* Refuses by name each keyword that it cannot enforce. In the result, and in the shapes of its
 * elements and properties, the members are possible and are not unions themselves. */
const JsonShape *json_schema_compile(const cJSON *schema, Arena *arena, Error *err);

/* The union that holds any string. */
extern const JsonShape json_any_string;
