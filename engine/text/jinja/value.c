#include "engine/text/jinja/value.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/sizes.h"

enum {
    STEP_COST = 8,
    MOST_DEPTH = 400,
    ALLOWANCE_PER_BYTE = 64, /* of the variables */
};

struct Store {
    size_t used;
    size_t capacity;
    char bytes[]; /* and then as many marks */
};

Item rendering_fail(Rendering *r, const char *format, ...)
{
    if (r->failed)
        return UNDEFINED;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_format(r->err, ERR_UNSUPPORTED, "line %zu: %s", r->line, reason);
    r->failed = true;
    return UNDEFINED;
}

bool rendering_spend(Rendering *r, size_t cost)
{
    if (cost > r->allowance)
        rendering_fail(r, "it takes too much time or memory");
    else
        r->allowance -= cost;
    return !r->failed;
}

bool rendering_enter(Rendering *r)
{
    if (r->depth == MOST_DEPTH)
        rendering_fail(r, "it goes more than %d levels deep", MOST_DEPTH);
    if (!rendering_spend(r, STEP_COST))
        return false;
    r->depth++;
    return true;
}

static void *allocate(Rendering *r, size_t bytes)
{
    void *memory = rendering_spend(r, bytes) ? arena_alloc(r->arena, 1, bytes, r->err) : NULL;
    r->failed = !memory;
    return memory;
}

const char *string_marks(String string)
{
    return string.store ? string.span.data + string.store->capacity : NULL;
}

/* Copies to the end of a string that ends where its store does, and has room. */
static void copy_in(String *string, String more)
{
    Store *store = string->store;
    memcpy(store->bytes + store->used, more.span.data, more.span.size);
    if (more.store)
        memcpy(store->bytes + store->capacity + store->used, string_marks(more), more.span.size);
    store->used += more.span.size;
    string->span.size += more.span.size;
}

static bool make_room(Rendering *r, String *string, size_t size)
{
    const String old = *string;
    if (old.store && old.span.data + old.span.size == old.store->bytes + old.store->used &&
        size <= old.store->capacity - old.store->used)
        return rendering_spend(r, 1);
    const size_t capacity = 2 * old.span.size + size;
    Store *store = allocate(r, sizeof *store + 2 * capacity);
    if (!store)
        return false;
    store->capacity = capacity;
    *string = (String){{store->bytes, 0}, store};
    copy_in(string, old);
    return true;
}

void string_append(Rendering *r, String *string, String more)
{
    if (more.span.size > 0 && make_room(r, string, more.span.size))
        copy_in(string, more);
}

void string_append_marked(Rendering *r, String *string, Span more, bool quoted)
{
    if (more.size == 0 || !make_room(r, string, more.size))
        return;
    Store *store = string->store;
    memset(store->bytes + store->capacity + store->used, quoted, more.size);
    copy_in(string, (String){more, NULL});
}

void items_push(Rendering *r, Items *list, Item item)
{
    if (list->count == list->capacity) {
        const size_t capacity = size_max(4, 2 * list->count);
        Item *items = allocate(r, capacity * sizeof *items);
        if (!items)
            return;
        if (list->count > 0)
            memcpy(items, list->items, list->count * sizeof *items);
        *list = (Items){items, list->count, capacity};
    }
    list->items[list->count++] = item;
}

Item *dict_find(Rendering *r, Items dict, Item key)
{
    for (size_t i = 0; i + 1 < dict.count && !r->failed; i += 2) {
        if (item_equals(r, dict.items[i], key))
            return &dict.items[i + 1];
    }
    return NULL;
}

void dict_put(Rendering *r, Items *dict, Item key, Item value)
{
    Item *found = dict_find(r, *dict, key);
    if (found) {
        *found = value;
        return;
    }
    items_push(r, dict, key);
    items_push(r, dict, value);
}

static Item string_from_json(Rendering *r, const char *text, bool quoted)
{
    const Span span = span_of(text);
    String string = EMPTY_STRING;
    r->allowance += ALLOWANCE_PER_BYTE * span.size;
    string_append_marked(r, &string, span, quoted);
    return item_string(string);
}

Item item_from_json(Rendering *r, const cJSON *json)
{
    if (cJSON_IsString(json) || cJSON_IsRaw(json))
        return string_from_json(r, json->valuestring, cJSON_IsString(json));
    if (cJSON_IsBool(json))
        return item_boolean(cJSON_IsTrue(json));
    if (cJSON_IsNumber(json))
        return (Item){json_is_integer(json) ? ITEM_INTEGER : ITEM_FLOAT,
                      .number = json->valuedouble};
    if (cJSON_IsNull(json) || !rendering_enter(r))
        return NONE;
    Item container = {cJSON_IsObject(json) ? ITEM_DICT : ITEM_LIST, .list = {0}};
    for (const cJSON *child = json->child; child && !r->failed; child = child->next) {
        if (container.kind == ITEM_DICT)
            items_push(r, &container.list, string_from_json(r, child->string, true));
        items_push(r, &container.list, item_from_json(r, child));
    }
    r->depth--;
    return container;
}

const char *item_kind_name(Item item)
{
    static const char *const names[] = {[ITEM_UNDEFINED] = "something undefined",
                                        [ITEM_NONE] = "none",
                                        [ITEM_BOOLEAN] = "a boolean",
                                        [ITEM_INTEGER] = "an integer",
                                        [ITEM_FLOAT] = "a float",
                                        [ITEM_STRING] = "a string",
                                        [ITEM_LIST] = "a list",
                                        [ITEM_DICT] = "a dict",
                                        [ITEM_NAMESPACE] = "a namespace",
                                        [ITEM_MACRO] = "a macro"};
    return names[item.kind];
}

bool item_is_true(Item item)
{
    if (item_is_number(item))
        return item.number != 0;
    if (item.kind == ITEM_STRING)
        return item.string.span.size > 0;
    return item.kind == ITEM_LIST || item.kind == ITEM_DICT ? item.list.count > 0
                                                            : item_is_set(item);
}

static bool containers_equal(Rendering *r, Item a, Item b)
{
    if (a.list.count != b.list.count || !rendering_enter(r))
        return false;
    const size_t stride = a.kind == ITEM_DICT ? 2 : 1;
    bool equal = true;
    for (size_t i = stride - 1; equal && i < a.list.count; i += stride) {
        const Item *other =
            a.kind == ITEM_DICT ? dict_find(r, b.list, a.list.items[i - 1]) : &b.list.items[i];
        equal = other && item_equals(r, a.list.items[i], *other);
    }
    r->depth--;
    return equal;
}

bool item_equals(Rendering *r, Item a, Item b)
{
    if (!rendering_spend(r, 1))
        return false;
    if (item_is_number(a) && item_is_number(b))
        return a.number == b.number;
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case ITEM_STRING:
        return a.string.span.size == b.string.span.size &&
               rendering_spend(r, a.string.span.size / 16) &&
               span_equals(a.string.span, b.string.span);
    case ITEM_LIST:
    case ITEM_DICT:
        return containers_equal(r, a, b);
    case ITEM_NAMESPACE:
        return a.fields == b.fields;
    default:
        return a.kind != ITEM_MACRO || a.macro == b.macro;
    }
}

Items item_elements(Rendering *r, Item item)
{
    Items elements = {0};
    if (item.kind == ITEM_LIST) {
        elements = item.list;
    } else if (item.kind == ITEM_DICT) {
        for (size_t i = 0; i < item.list.count && !r->failed; i += 2)
            items_push(r, &elements, item.list.items[i]);
    } else if (item.kind == ITEM_STRING) {
        const Span span = item.string.span;
        for (size_t at = 0; at < span.size && !r->failed; at = char_end(span, at))
            items_push(r, &elements,
                       item_string(string_slice(item.string, at, char_end(span, at))));
    } else if (item.kind != ITEM_UNDEFINED) {
        rendering_fail(r, "%s has no elements", item_kind_name(item));
    }
    return rendering_spend(r, elements.count) ? elements : (Items){0};
}

/* The shortest decimal that reads back as the number, laid out as Python does. */
static void format_float(char *out, size_t room, double number)
{
    int decimals = 0;
    while (snprintf(out, room, "%.*e", decimals, number) > 0 && decimals < 16 &&
           strtod(out, NULL) != number)
        decimals++;
    const char *mark = strchr(out, 'e');
    const int exponent = mark ? (int)strtol(mark + 1, NULL, 10) : 0;
    if (exponent >= -4 && exponent < 16)
        snprintf(out, room, "%.*f", decimals > exponent ? decimals - exponent : 1, number);
}

static String number_text(Rendering *r, Item item)
{
    enum {
        FORMAT_COST = 1000
    };
    char digits[48];
    if (item.kind == ITEM_INTEGER)
        snprintf(digits, sizeof digits, "%.0f", item.number + 0.0); /* which is never -0 */
    else
        format_float(digits, sizeof digits, item.number);
    String text = EMPTY_STRING;
    if (rendering_spend(r, FORMAT_COST))
        string_append(r, &text, string_of(digits));
    return text;
}

String item_text(Rendering *r, Item item)
{
    switch (item.kind) {
    case ITEM_STRING:
        return item.string;
    case ITEM_NONE:
        return string_of("None");
    case ITEM_BOOLEAN:
        return string_of(item.number != 0 ? "True" : "False");
    case ITEM_INTEGER:
    case ITEM_FLOAT:
        return number_text(r, item);
    case ITEM_UNDEFINED:
        return EMPTY_STRING;
    default:
        rendering_fail(r, "writing %s as text is not supported", item_kind_name(item));
        return EMPTY_STRING;
    }
}
