/* Finding builtins, and the functions that Jinja and transformers give a template. */
#include "engine/text/jinja/builtins.h"

#include <stdio.h>
#include <time.h>

#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

const Builtin *builtin_find(Span name, Usage usage)
{
    static const Builtin *const tables[] = {jinja_operators, jinja_strings, jinja_lists,
                                            jinja_functions};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const Builtin *row = tables[i]; row->name; row++) {
            if (row->usages & usage && span_equals(name, span_of(row->name)))
                return row;
        }
    }
    return NULL;
}

Item builtin_refuse(Rendering *r, Span name, Usage usage)
{
    static const char *const nouns[] = {[AS_OPERATOR] = "operator",
                                        [AS_FILTER] = "filter",
                                        [AS_TEST] = "test",
                                        [AS_METHOD] = "method",
                                        [AS_FUNCTION] = "function"};
    return rendering_fail(r, "the %s '%.*s' is not supported", nouns[usage],
                          (int)size_min(name.size, 60), name.data);
}

int64_t item_index(Rendering *r, Item item, int64_t otherwise)
{
    if (item.kind == ITEM_INTEGER || item.kind == ITEM_BOOLEAN)
        return (int64_t)item.number;
    if (item_is_set(item))
        rendering_fail(r, "%s stands where an integer is needed", item_kind_name(item));
    return otherwise;
}

String item_as_string(Rendering *r, Item item)
{
    if (item.kind == ITEM_STRING)
        return item.string;
    rendering_fail(r, "%s stands where a string is needed", item_kind_name(item));
    return EMPTY_STRING;
}

static Item raise_exception(Rendering *r, const Item *in)
{
    const Span message = item_text(r, in[0]).span;
    if (!r->failed)
        error_format(r->err, ERR_INVALID, "%.*s", (int)size_min(message.size, 1000), message.data);
    r->failed = true;
    return UNDEFINED;
}

static Item strftime_now(Rendering *r, const Item *in)
{
    enum {
        CLOCK_COST = 2000
    };
    const Span format = item_as_string(r, in[0]).span;
    char terminated[128];
    char date[256];
    snprintf(terminated, sizeof terminated, "%.*s", (int)size_min(format.size, 127), format.data);
    const time_t now = time(NULL);
    struct tm local;
    if (!rendering_spend(r, CLOCK_COST) || !localtime_r(&now, &local))
        return UNDEFINED;
    const size_t size = utf8_valid_prefix(date, strftime(date, sizeof date, terminated, &local));
    const char *marks = string_marks(item_as_string(r, in[0]));
    String text = EMPTY_STRING;
    string_append_marked(r, &text, (Span){date, size}, marks && memchr(marks, 1, format.size));
    return item_string(text);
}

static Item range(Rendering *r, const Item *in)
{
    const bool has_start = item_is_set(in[1]);
    const int64_t end = item_index(r, in[has_start], 0);
    const int64_t step = item_index(r, in[2], 1);
    Items numbers = {0};
    if (step == 0)
        return rendering_fail(r, "a range has a step of 0");
    for (int64_t at = has_start ? item_index(r, in[0], 0) : 0;
         (step > 0 ? at < end : at > end) && !r->failed; at += step)
        items_push(r, &numbers, item_integer((double)at));
    return item_list(numbers);
}

/* The parser gives these two a list of dicts to merge. */
static Item make_dict(Rendering *r, const Item *in)
{
    const Items parts = item_elements(r, in[0]);
    Item dict = {ITEM_DICT, .list = {0}};
    for (size_t i = 0; i < parts.count; i++) {
        const Item part = parts.items[i];
        if (part.kind != ITEM_DICT)
            return rendering_fail(r, "making a dict of %s is not supported", item_kind_name(part));
        for (size_t at = 0; at + 1 < part.list.count && !r->failed; at += 2)
            dict_put(r, &dict.list, part.list.items[at], part.list.items[at + 1]);
    }
    return dict;
}

static Item make_namespace(Rendering *r, const Item *in)
{
    Items holder = {0};
    items_push(r, &holder, make_dict(r, in));
    return r->failed ? UNDEFINED : (Item){ITEM_NAMESPACE, .fields = &holder.items->list};
}

static Item or_default(Rendering *r, const Item *in)
{
    (void)r;
    if (item_is_true(in[2]) ? item_is_true(in[0]) : in[0].kind != ITEM_UNDEFINED)
        return in[0];
    return in[1].kind == ITEM_UNDEFINED ? item_string(EMPTY_STRING) : in[1];
}

#define TEST(name, condition)                                                                      \
    static Item name(Rendering *r, const Item *in)                                                 \
    {                                                                                              \
        (void)r;                                                                                   \
        return item_boolean(condition);                                                            \
    }

TEST(is_defined, in->kind != ITEM_UNDEFINED)
TEST(is_undefined, in->kind == ITEM_UNDEFINED)
TEST(is_none, in->kind == ITEM_NONE)
TEST(is_boolean, in->kind == ITEM_BOOLEAN)
TEST(is_true, in->kind == ITEM_BOOLEAN && in->number != 0)
TEST(is_false, in->kind == ITEM_BOOLEAN && in->number == 0)
TEST(is_integer, in->kind == ITEM_INTEGER)
TEST(is_float, in->kind == ITEM_FLOAT)
TEST(is_number, item_is_number(*in))
TEST(is_string, in->kind == ITEM_STRING)
TEST(is_mapping, in->kind == ITEM_DICT)
TEST(is_iterable, in->kind == ITEM_UNDEFINED || (in->kind >= ITEM_STRING && in->kind <= ITEM_DICT))
TEST(is_odd, item_index(r, *in, 0) % 2 != 0)
TEST(is_even, item_index(r, *in, 1) % 2 == 0)
TEST(is_same, in[0].kind == in[1].kind && item_equals(r, in[0], in[1]))

const Builtin jinja_functions[] = {
    {"raise_exception", AS_FUNCTION, .call = raise_exception},
    {"strftime_now", AS_FUNCTION, .call = strftime_now},
    {"range", AS_FUNCTION, .call = range, {"stop", "step"}},
    {"dict", AS_FUNCTION, .call = make_dict},
    {"namespace", AS_FUNCTION, .call = make_namespace},
    {"default", AS_FILTER, .call = or_default, {"default_value", "boolean"}},
    {"d", AS_FILTER, .call = or_default, {"default_value", "boolean"}},
    {"defined", AS_TEST, .call = is_defined},
    {"undefined", AS_TEST, .call = is_undefined},
    {"none", AS_TEST, .call = is_none},
    {"boolean", AS_TEST, .call = is_boolean},
    {"true", AS_TEST, .call = is_true},
    {"false", AS_TEST, .call = is_false},
    {"integer", AS_TEST, .call = is_integer},
    {"float", AS_TEST, .call = is_float},
    {"number", AS_TEST, .call = is_number},
    {"string", AS_TEST, .call = is_string},
    {"mapping", AS_TEST, .call = is_mapping},
    {"iterable", AS_TEST, .call = is_iterable},
    {"sequence", AS_TEST, .call = is_iterable},
    {"odd", AS_TEST, .call = is_odd},
    {"even", AS_TEST, .call = is_even},
    {"sameas", AS_TEST, .call = is_same, {"other"}},
    {0},
};
