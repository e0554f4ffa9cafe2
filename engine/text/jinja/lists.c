/* Subscripts, and the filters and methods of lists and dicts. */
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/text/jinja/builtins.h"

static size_t count_elements(Rendering *r, Item item)
{
    if (item.kind == ITEM_LIST || item.kind == ITEM_DICT)
        return item.list.count / (item.kind == ITEM_DICT ? 2 : 1);
    if (item.kind != ITEM_STRING)
        return item_elements(r, item).count;
    const Span text = item.string.span;
    return rendering_spend(r, text.size / 2) ? utf8_char_count(text.data, text.size) : 0;
}

/* By characters, from `start` up to `end`, which are in order and within the string. */
static Item substring(String string, int64_t start, int64_t end)
{
    size_t from = 0;
    for (int64_t i = 0; i < start; i++)
        from = char_end(string.span, from);
    size_t to = from;
    for (int64_t i = start; i < end; i++)
        to = char_end(string.span, to);
    return item_string(string_slice(string, from, to));
}

Item item_subscript(Rendering *r, Item item, Item key)
{
    if (item.kind == ITEM_UNDEFINED) {
        const Span name = item_text(r, key).span;
        return rendering_fail(r, "'%.*s' is sought in something undefined",
                              (int)size_min(name.size, 60), name.data);
    }
    if (item.kind == ITEM_DICT || item.kind == ITEM_NAMESPACE) {
        const Item *found = dict_find(r, item.kind == ITEM_DICT ? item.list : *item.fields, key);
        return found ? *found : UNDEFINED;
    }
    if (key.kind != ITEM_INTEGER || (item.kind != ITEM_LIST && item.kind != ITEM_STRING))
        return UNDEFINED;
    const int64_t count = (int64_t)count_elements(r, item);
    const int64_t at = (int64_t)key.number + (key.number < 0 ? count : 0);
    if (at < 0 || at >= count)
        return UNDEFINED;
    return item.kind == ITEM_LIST ? item.list.items[at] : substring(item.string, at, at + 1);
}

static Item subscript(Rendering *r, const Item *in)
{
    return item_subscript(r, in[0], in[1]);
}

/* One end of a slice, which for a backward one may be -1. */
static int64_t bound(Rendering *r, Item given, int64_t count, bool is_backward, bool is_low)
{
    const int64_t low = is_backward ? -1 : 0;
    const int64_t high = count + low;
    if (!item_is_set(given))
        return is_low ? low : high;
    int64_t at = item_index(r, given, 0);
    at += at < 0 ? count : 0;
    if (at < low)
        return low;
    return at > high ? high : at;
}

static Item slice(Rendering *r, const Item *in)
{
    const bool is_string = in[0].kind == ITEM_STRING;
    const int64_t step = item_index(r, in[3], 1);
    if (step == 0 || (!is_string && in[0].kind != ITEM_LIST))
        return rendering_fail(r, "%s cannot be sliced so", item_kind_name(in[0]));
    const int64_t count = (int64_t)count_elements(r, in[0]);
    const int64_t start = bound(r, in[1], count, step<0, step> 0);
    const int64_t end = bound(r, in[2], count, step < 0, step < 0);
    if (step == 1 && is_string)
        return substring(in[0].string, start, end);
    if (step == 1 && start < end)
        return item_list(
            (Items){.items = in[0].list.items + start, .count = (size_t)(end - start)});

    const Items elements = item_elements(r, in[0]);
    Item part = is_string ? item_string(EMPTY_STRING) : item_list((Items){0});
    for (int64_t at = start; (step > 0 ? at < end : at > end) && !r->failed; at += step) {
        if (is_string)
            string_append(r, &part.string, elements.items[at].string);
        else
            items_push(r, &part.list, elements.items[at]);
    }
    return part;
}

static Item length(Rendering *r, const Item *in)
{
    return item_integer((double)count_elements(r, in[0]));
}

static Item to_list(Rendering *r, const Item *in)
{
    return item_list(item_elements(r, in[0]));
}

static Item first(Rendering *r, const Item *in)
{
    return item_subscript(r, to_list(r, in), item_integer(0));
}

static Item last(Rendering *r, const Item *in)
{
    return item_subscript(r, to_list(r, in), item_integer(-1));
}

static Item reverse(Rendering *r, const Item *in)
{
    const Item whole = in[0].kind == ITEM_STRING ? in[0] : to_list(r, in);
    return slice(r, (Item[]){whole, NONE, NONE, item_integer(-1)});
}

static Item get(Rendering *r, const Item *in)
{
    const Item *found = dict_find(r, in[0].list, in[1]);
    if (found)
        return *found;
    return in[2].kind == ITEM_UNDEFINED ? NONE : in[2];
}

static Item pairs(Rendering *r, const Item *in)
{
    if (in[0].kind != ITEM_DICT && in[0].kind != ITEM_UNDEFINED)
        return rendering_fail(r, "%s has no items", item_kind_name(in[0]));
    Items all = {0};
    for (size_t i = 0; i < count_elements(r, in[0]) && !r->failed; i++)
        items_push(r, &all, item_list((Items){.items = in[0].list.items + 2 * i, .count = 2}));
    return item_list(all);
}

static Item values(Rendering *r, const Item *in)
{
    Items all = {0};
    for (size_t i = 1; i < in[0].list.count && !r->failed; i += 2)
        items_push(r, &all, in[0].list.items[i]);
    return item_list(all);
}

/* Follows a path such as "function.name". */
static Item attribute(Rendering *r, Item item, Item path)
{
    if (path.kind != ITEM_STRING)
        return item_is_set(path) ? item_subscript(r, item, path) : item;
    const Span names = path.string.span;
    for (size_t start = 0, end; start <= names.size && rendering_spend(r, names.size);
         start = end + 1) {
        end = span_find(names, start, span_of("."));
        item = item_subscript(r, item, item_string(string_slice(path.string, start, end)));
    }
    return item;
}

/* Calls a filter or a test that a string names. */
static Item call_named(Rendering *r, Item name, Usage usage, Item subject, Item argument)
{
    enum {
        FINDING_COST = 200
    };
    const Span text = item_as_string(r, name).span;
    const Builtin *builtin = builtin_find(text, usage);
    if (!builtin)
        return builtin_refuse(r, text, usage);
    if (!rendering_spend(r, FINDING_COST) || !rendering_enter(r))
        return UNDEFINED;
    const Item result = builtin->call(r, (Item[MOST_ARGUMENTS]){subject, argument});
    r->depth--;
    return result;
}

/* Those elements for which `test`, a name and an argument, gives `wanted`. */
static Item choose(Rendering *r, Item from, Item path, const Item *test, bool wanted)
{
    const Items elements = item_is_true(from) ? item_elements(r, from) : (Items){0};
    Items kept = {0};
    for (size_t i = 0; i < elements.count && !r->failed; i++) {
        Item verdict = attribute(r, elements.items[i], path);
        if (item_is_set(test[0]))
            verdict = call_named(r, test[0], AS_TEST, verdict, test[1]);
        if (item_is_true(verdict) == wanted)
            items_push(r, &kept, elements.items[i]);
    }
    return item_list(kept);
}

static Item select_elements(Rendering *r, const Item *in)
{
    return choose(r, in[0], NONE, in + 1, true);
}

static Item reject_elements(Rendering *r, const Item *in)
{
    return choose(r, in[0], NONE, in + 1, false);
}

static Item select_by_attribute(Rendering *r, const Item *in)
{
    return choose(r, in[0], in[1], in + 2, true);
}

static Item reject_by_attribute(Rendering *r, const Item *in)
{
    return choose(r, in[0], in[1], in + 2, false);
}

static Item map(Rendering *r, const Item *in)
{
    const Items elements = item_is_true(in[0]) ? item_elements(r, in[0]) : (Items){0};
    Items mapped = {0};
    for (size_t i = 0; i < elements.count && !r->failed; i++) {
        const Item element = elements.items[i];
        const Item result = item_is_set(in[1]) ? call_named(r, in[1], AS_FILTER, element, in[2])
                                               : attribute(r, element, in[3]);
        items_push(r, &mapped, result.kind == ITEM_UNDEFINED ? in[4] : result);
    }
    return item_list(mapped);
}

static Item sorting_key(Rendering *r, Item pair)
{
    const Item key = pair.list.items[0];
    const Item lower = item_string(string_of("lower"));
    return key.kind == ITEM_STRING ? call_named(r, lower, AS_FILTER, key, UNDEFINED) : key;
}

static Item sorted_pairs(Rendering *r, const Item *in)
{
    const Item sorted = pairs(r, in);
    const Item less = item_string(string_of("<"));
    Item *all = sorted.list.items;
    for (size_t i = 1; !r->failed && i < sorted.list.count; i++) {
        const Item pair = all[i];
        const Item key = sorting_key(r, pair);
        size_t at = i;
        while (at > 0 &&
               item_is_true(call_named(r, less, AS_TEST, key, sorting_key(r, all[at - 1])))) {
            all[at] = all[at - 1];
            at--;
        }
        all[at] = pair;
    }
    return sorted;
}

const Builtin jinja_lists[] = {
    {"[]", AS_OPERATOR, .call = subscript, {"key"}},
    {"[:]", AS_OPERATOR, .call = slice, {"start", "stop", "step"}},
    {"length", AS_FILTER, .call = length},
    {"count", AS_FILTER, .call = length},
    {"list", AS_FILTER, .call = to_list},
    {"first", AS_FILTER, .call = first},
    {"last", AS_FILTER, .call = last},
    {"reverse", AS_FILTER, .call = reverse},
    {"select", AS_FILTER, .call = select_elements, {"test", "argument"}},
    {"reject", AS_FILTER, .call = reject_elements, {"test", "argument"}},
    {"selectattr", AS_FILTER, .call = select_by_attribute, {"attribute", "test", "argument"}},
    {"rejectattr", AS_FILTER, .call = reject_by_attribute, {"attribute", "test", "argument"}},
    {"map", AS_FILTER, .call = map, {"filter", "argument", "attribute", "default"}},
    {"get", AS_METHOD, .call = get, {"key", "default"}, .owner = ITEM_DICT},
    {"items", AS_FILTER | AS_METHOD, .call = pairs, .owner = ITEM_DICT},
    {"dictsort", AS_FILTER, .call = sorted_pairs},
    {"keys", AS_METHOD, .call = to_list, .owner = ITEM_DICT},
    {"values", AS_METHOD, .call = values, .owner = ITEM_DICT},
    {0},
};
