/* What a template computes with, and the bounds on that. Values live in the rendering's arena.
 *
 * A rendering keeps its first error. After that every function here returns at once with something
 * empty, so only loops need to check. */
#pragma once

#include "engine/text/jinja/jinja.h"

typedef struct {
    Arena *arena;
    size_t allowance; /* what is left of it */
    size_t depth;
    size_t line;
    bool failed;
    Error *err;
} Rendering;

/* Bytes that strings share, each marked as quoted or not. */
typedef struct Store Store;

typedef struct {
    Span span;
    Store *store; /* NULL for the template's own words */
} String;

typedef struct Item Item;

typedef struct {
    Item *items;
    size_t count;
    size_t capacity;
} Items;

typedef enum {
    ITEM_UNDEFINED,
    ITEM_NONE,
    ITEM_BOOLEAN,
    ITEM_INTEGER,
    ITEM_FLOAT,
    ITEM_STRING,
    ITEM_LIST, /* or a tuple */
    ITEM_DICT,
    ITEM_NAMESPACE,
    ITEM_MACRO,
} ItemKind;

struct Item {
    ItemKind kind;
    union {
        double number; /* of a boolean too */
        String string;
        Items list;    /* of a dict: each key, then its value */
        Items *fields; /* a namespace's dict, the one thing that can change */
        const Jinja *macro;
    };
};

#define UNDEFINED ((Item){ITEM_UNDEFINED, {0}})
#define NONE ((Item){ITEM_NONE, {0}})
#define EMPTY_STRING ((String){{"", 0}, NULL})

static inline Item item_boolean(bool value)
{
    return (Item){ITEM_BOOLEAN, .number = value};
}

static inline Item item_integer(double value)
{
    return (Item){ITEM_INTEGER, .number = value};
}

static inline Item item_string(String string)
{
    return (Item){ITEM_STRING, .string = string};
}

static inline Item item_list(Items list)
{
    return (Item){ITEM_LIST, .list = list};
}

static inline bool item_is_number(Item item)
{
    return item.kind >= ITEM_BOOLEAN && item.kind <= ITEM_FLOAT;
}

static inline bool item_is_set(Item item)
{
    return item.kind > ITEM_NONE;
}

static inline String string_of(const char *words)
{
    return (String){span_of(words), NULL};
}

static inline String string_slice(String string, size_t start, size_t end)
{
    return (String){span_slice(string.span, start, end), string.store};
}

/* Fails with ERR_UNSUPPORTED at the current line, and gives an undefined item. */
Item rendering_fail(Rendering *r, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Pays for work, in units of a byte read or kept. These two say whether to go on. */
bool rendering_spend(Rendering *r, size_t cost);

/* Pays for one step, and goes a level deeper. If it succeeds, lower `depth` afterwards. */
bool rendering_enter(Rendering *r);

/* Takes constant time for each byte added, and changes no other string. */
void string_append(Rendering *r, String *string, String more);
void string_append_marked(Rendering *r, String *string, Span more, bool quoted);

/* Its bytes' marks, or NULL if it has no store. */
const char *string_marks(String string);

void items_push(Rendering *r, Items *list, Item item);

/* NULL when the dict has no such key. */
Item *dict_find(Rendering *r, Items dict, Item key);
void dict_put(Rendering *r, Items *dict, Item key, Item value);

Item item_from_json(Rendering *r, const cJSON *json);

/* "a string", "a list" and so on. */
const char *item_kind_name(Item item);

/* Python's bool(), == and list(). */
bool item_is_true(Item item);
bool item_equals(Rendering *r, Item a, Item b);
Items item_elements(Rendering *r, Item item);

/* Python's str(), for all but containers. */
String item_text(Rendering *r, Item item);

/* Python's white space. */
static inline bool python_is_space(int32_t code)
{
    return char_is_space(code) || (code >= 0x1C && code <= 0x1F);
}
