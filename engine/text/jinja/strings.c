/* Filters and methods that make or read strings. Each byte keeps its mark through them. */
#include <stdio.h>
#include <utf8proc.h>

#include "engine/text/ascii.h"
#include "engine/text/jinja/builtins.h"

static Item to_string(Rendering *r, const Item *in)
{
    return item_string(item_text(r, in[0]));
}

/* Whether the character at `at` is one of `set`, or with no set white space. */
static bool is_among(Rendering *r, Span text, size_t at, Item set)
{
    if (!item_is_set(set))
        return rendering_spend(r, 1) && python_is_space(char_at(text, at));
    const Span characters = item_as_string(r, set).span;
    return rendering_spend(r, 2 + characters.size) &&
           span_find(characters, 0, span_slice(text, at, char_end(text, at))) < characters.size;
}

static Item strip_start(Rendering *r, const Item *in)
{
    const String text = item_text(r, in[0]);
    size_t start = 0;
    while (start < text.span.size && is_among(r, text.span, start, in[1]))
        start = char_end(text.span, start);
    return item_string(string_slice(text, start, text.span.size));
}

static Item strip_end(Rendering *r, const Item *in)
{
    const String text = item_text(r, in[0]);
    size_t end = text.span.size;
    while (end > 0 && is_among(r, text.span, char_start(text.span, end), in[1]))
        end = char_start(text.span, end);
    return item_string(string_slice(text, 0, end));
}

static Item strip(Rendering *r, const Item *in)
{
    return strip_end(r, (Item[]){strip_start(r, in), in[1]});
}

/* in[1] is a string, or a tuple of them. */
static Item has_affix(Rendering *r, const Item *in, bool at_end)
{
    const Span text = in[0].string.span;
    const bool is_list = in[1].kind == ITEM_LIST;
    for (size_t i = 0; i < (is_list ? in[1].list.count : 1); i++) {
        const Span affix = item_as_string(r, is_list ? in[1].list.items[i] : in[1]).span;
        if (rendering_spend(r, 1 + affix.size) && affix.size <= text.size &&
            span_starts_with(span_from(text, at_end ? text.size - affix.size : 0), affix))
            return item_boolean(true);
    }
    return item_boolean(false);
}

static Item starts_with(Rendering *r, const Item *in)
{
    return has_affix(r, in, false);
}

static Item ends_with(Rendering *r, const Item *in)
{
    return has_affix(r, in, true);
}

/* With a negative `most`, at every separator. */
static Items split_at(Rendering *r, String text, Span separator, int64_t most)
{
    Items parts = {0};
    if (separator.size == 0)
        rendering_fail(r, "an empty separator is not supported");
    size_t start = 0;
    for (size_t end; most != 0 && !r->failed; most--, start = end + separator.size) {
        end = span_find(text.span, start, separator);
        if (!rendering_spend(r, (end - start + separator.size) / 2) || end == text.span.size)
            break;
        items_push(r, &parts, item_string(string_slice(text, start, end)));
    }
    items_push(r, &parts, item_string(string_slice(text, start, text.span.size)));
    return parts;
}

static Items split_words(Rendering *r, String text, int64_t most)
{
    Items words = {0};
    for (; !r->failed; most--) {
        text = strip_start(r, (Item[]){item_string(text), NONE}).string;
        if (text.span.size == 0)
            break;
        size_t end = most == 0 ? text.span.size : 0;
        while (end < text.span.size && !is_among(r, text.span, end, NONE))
            end = char_end(text.span, end);
        items_push(r, &words, item_string(string_slice(text, 0, end)));
        text = string_slice(text, end, text.span.size);
    }
    return words;
}

static Item split(Rendering *r, const Item *in)
{
    const int64_t most = item_index(r, in[2], -1);
    if (!item_is_set(in[1]))
        return item_list(split_words(r, in[0].string, most));
    return item_list(split_at(r, in[0].string, item_as_string(r, in[1]).span, most));
}

static Item join(Rendering *r, const Item *in)
{
    const Items parts = item_elements(r, in[0]);
    const String separator = item_text(r, in[1]);
    String joined = EMPTY_STRING;
    for (size_t i = 0; i < parts.count && !r->failed; i++) {
        const Item part = parts.items[i];
        string_append(r, &joined, i > 0 ? separator : EMPTY_STRING);
        string_append(r, &joined,
                      item_text(r, item_is_set(in[2]) ? item_subscript(r, part, in[2]) : part));
    }
    return item_string(joined);
}

static Item join_with(Rendering *r, const Item *in)
{
    return join(r, (Item[]){in[1], in[0], NONE});
}

static Item replace(Rendering *r, const Item *in)
{
    const Items parts =
        split_at(r, item_text(r, in[0]), item_text(r, in[1]).span, item_index(r, in[3], -1));
    return join(r, (Item[]){item_list(parts), in[2], NONE});
}

/* Appends what takes the place of the character at `at`. */
static void put_instead(Rendering *r, String *out, String text, size_t at, Span replacement)
{
    string_append_marked(r, out, replacement, text.store && string_marks(text)[at]);
}

typedef enum {
    CAPITALS_NONE,
    CAPITALS_FIRST,
    CAPITALS_WORDS,
    CAPITALS_ALL,
} Capitals;

static Item set_case(Rendering *r, Item item, Capitals capitals)
{
    const String text = item_text(r, item);
    String out = EMPTY_STRING;
    bool is_capital = capitals != CAPITALS_NONE;
    for (size_t at = 0; at < text.span.size && rendering_spend(r, 8);
         at = char_end(text.span, at)) {
        const int32_t code = char_at(text.span, at);
        uint8_t bytes[4];
        const size_t size = (size_t)utf8proc_encode_char(
            is_capital ? utf8proc_toupper(code) : utf8proc_tolower(code), bytes);
        put_instead(r, &out, text, at, (Span){(const char *)bytes, size});
        const bool ends_word = python_is_space(code) || is_one_of(code, "-({[<");
        is_capital = capitals == CAPITALS_ALL || (capitals == CAPITALS_WORDS && ends_word);
    }
    return item_string(out);
}

static Item lower(Rendering *r, const Item *in)
{
    return set_case(r, in[0], CAPITALS_NONE);
}

static Item capitalize(Rendering *r, const Item *in)
{
    return set_case(r, in[0], CAPITALS_FIRST);
}

static Item title(Rendering *r, const Item *in)
{
    return set_case(r, in[0], CAPITALS_WORDS);
}

static Item upper(Rendering *r, const Item *in)
{
    return set_case(r, in[0], CAPITALS_ALL);
}

/* json.dumps, as transformers calls it. */
typedef struct {
    Rendering *r;
    String out;
    bool ensures_ascii;
    int64_t indent; /* below zero for one line */
} Dump;

static void dump_words(Dump *dump, const char *words)
{
    string_append(dump->r, &dump->out, string_of(words));
}

static void dump_string(Dump *dump, String text)
{
    static const char escaped[] = "\"\\\b\f\n\r\t";
    dump_words(dump, "\"");
    for (size_t at = 0; at < text.span.size && rendering_spend(dump->r, 8);
         at = char_end(text.span, at)) {
        const int32_t code = char_at(text.span, at);
        char escape[24] = "";
        if (is_one_of(code, escaped))
            snprintf(escape, sizeof escape, "\\%c", "\"\\bfnrt"[strchr(escaped, code) - escaped]);
        else if (dump->ensures_ascii && code > 0xFFFF)
            snprintf(escape, sizeof escape, "\\u%04x\\u%04x", 0xD7C0 + (code >> 10),
                     0xDC00 + (code & 0x3FF));
        else if (code < ' ' || (dump->ensures_ascii && code > '~'))
            snprintf(escape, sizeof escape, "\\u%04x", code);
        put_instead(dump->r, &dump->out, text, at,
                    *escape ? span_of(escape) : span_slice(text.span, at, char_end(text.span, at)));
    }
    dump_words(dump, "\"");
}

static void dump_line_break(Dump *dump, int64_t level)
{
    dump_words(dump, dump->indent >= 0 ? "\n" : "");
    for (int64_t i = 0; i < level * dump->indent && !dump->r->failed; i++)
        dump_words(dump, " ");
}

static void dump_item(Dump *dump, Item item, int64_t level);

static void dump_container(Dump *dump, Item item, int64_t level)
{
    const bool is_dict = item.kind == ITEM_DICT;
    dump_words(dump, is_dict ? "{" : "[");
    for (size_t i = 0; i + is_dict < item.list.count && !dump->r->failed; i++) {
        if (i > 0)
            dump_words(dump, dump->indent >= 0 ? "," : ", ");
        dump_line_break(dump, level + 1);
        if (is_dict) {
            dump_string(dump, item_text(dump->r, item.list.items[i++]));
            dump_words(dump, ": ");
        }
        dump_item(dump, item.list.items[i], level + 1);
    }
    if (item.list.count > 0)
        dump_line_break(dump, level);
    dump_words(dump, is_dict ? "}" : "]");
}

static void dump_item(Dump *dump, Item item, int64_t level)
{
    if (!rendering_enter(dump->r))
        return;
    if (item.kind == ITEM_NONE)
        dump_words(dump, "null");
    else if (item.kind == ITEM_BOOLEAN)
        dump_words(dump, item_is_true(item) ? "true" : "false");
    else if (item_is_number(item))
        string_append(dump->r, &dump->out, item_text(dump->r, item));
    else if (item.kind == ITEM_STRING)
        dump_string(dump, item.string);
    else if (item.kind == ITEM_LIST || item.kind == ITEM_DICT)
        dump_container(dump, item, level);
    else
        rendering_fail(dump->r, "%s cannot be written as JSON", item_kind_name(item));
    dump->r->depth--;
}

static Item to_json(Rendering *r, const Item *in)
{
    Dump dump = {r, EMPTY_STRING, item_is_true(in[1]), item_index(r, in[2], -1)};
    dump_item(&dump, in[0], 0);
    return item_string(dump.out);
}

const Builtin jinja_strings[] = {
    {"string", AS_FILTER, .call = to_string},
    {"safe", AS_FILTER, .call = to_string},
    {"trim", AS_FILTER, .call = strip, {"chars"}},
    {"strip", AS_METHOD, .call = strip, {"chars"}, .owner = ITEM_STRING},
    {"lstrip", AS_METHOD, .call = strip_start, {"chars"}, .owner = ITEM_STRING},
    {"rstrip", AS_METHOD, .call = strip_end, {"chars"}, .owner = ITEM_STRING},
    {"startswith", AS_METHOD, .call = starts_with, {"prefix"}, .owner = ITEM_STRING},
    {"endswith", AS_METHOD, .call = ends_with, {"suffix"}, .owner = ITEM_STRING},
    {"split", AS_METHOD, .call = split, {"sep", "maxsplit"}, .owner = ITEM_STRING},
    {"join", AS_FILTER, .call = join, {"d", "attribute"}},
    {"join", AS_METHOD, .call = join_with, {"iterable"}, .owner = ITEM_STRING},
    {"replace",
     AS_FILTER | AS_METHOD,
     .call = replace,
     {"old", "new", "count"},
     .owner = ITEM_STRING},
    {"lower", AS_FILTER | AS_METHOD, .call = lower, .owner = ITEM_STRING},
    {"upper", AS_FILTER | AS_METHOD, .call = upper, .owner = ITEM_STRING},
    {"capitalize", AS_FILTER | AS_METHOD, .call = capitalize, .owner = ITEM_STRING},
    {"title", AS_FILTER | AS_METHOD, .call = title, .owner = ITEM_STRING},
    {"tojson", AS_FILTER, .call = to_json, {"ensure_ascii", "indent"}},
    {0},
};
