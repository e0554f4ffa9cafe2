/* Arithmetic and comparisons, by Python's rules. */
#include <math.h>
#include <stdlib.h>

#include "engine/base/sizes.h"
#include "engine/text/jinja/builtins.h"

static Item refuse(Rendering *r, const char *sign, const Item *in)
{
    return rendering_fail(r, "'%s' cannot take %s and %s", sign, item_kind_name(in[0]),
                          item_kind_name(in[1]));
}

static bool are_numbers(const Item *in)
{
    return item_is_number(in[0]) && item_is_number(in[1]);
}

static bool are_both(const Item *in, ItemKind kind)
{
    return in[0].kind == kind && in[1].kind == kind;
}

/* Integers are held in doubles, so they must stay where those are exact. */
static Item number(Rendering *r, bool is_float, double value)
{
    if (is_float ? !isfinite(value) : !(fabs(value) <= 0x1p53))
        return rendering_fail(r, "a number is too large, or was divided by 0");
    return (Item){is_float ? ITEM_FLOAT : ITEM_INTEGER, .number = value};
}

static Item arithmetic(Rendering *r, const char *sign, const Item *in)
{
    if (!are_numbers(in))
        return refuse(r, sign, in);
    const double a = in[0].number;
    const double b = in[1].number;
    const bool is_float = in[0].kind == ITEM_FLOAT || in[1].kind == ITEM_FLOAT;
    switch (sign[0]) {
    case '+':
        return number(r, is_float, a + b);
    case '-':
        return number(r, is_float, a - b);
    case '*':
        return number(r, is_float, a * b);
    case '%':
        return number(r, is_float, a - floor(a / b) * b);
    default:
        return sign[1] ? number(r, is_float, floor(a / b)) : number(r, true, a / b);
    }
}

static Item concatenate(Rendering *r, const Item *in)
{
    String joined = item_text(r, in[0]);
    string_append(r, &joined, item_text(r, in[1]));
    return item_string(joined);
}

static Item add(Rendering *r, const Item *in)
{
    if (are_both(in, ITEM_STRING))
        return concatenate(r, in);
    if (!are_both(in, ITEM_LIST))
        return arithmetic(r, "+", in);
    Items joined = {0};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < in[side].list.count && !r->failed; i++)
            items_push(r, &joined, in[side].list.items[i]);
    }
    return item_list(joined);
}

static Item multiply(Rendering *r, const Item *in)
{
    if (in[0].kind != ITEM_STRING || in[1].kind != ITEM_INTEGER)
        return arithmetic(r, "*", in);
    String repeated = EMPTY_STRING;
    for (int64_t left = item_index(r, in[1], 0); left > 0 && rendering_spend(r, 4); left--)
        string_append(r, &repeated, in[0].string);
    return item_string(repeated);
}

static Item negate(Rendering *r, const Item *in)
{
    return arithmetic(r, "-", (Item[]){item_integer(0), in[0]});
}

/* Below, at or above zero. UTF-8 sorts as code points do. */
static int compare(Rendering *r, const char *sign, const Item *in)
{
    if (are_numbers(in))
        return (in[0].number > in[1].number) - (in[0].number < in[1].number);
    if (!are_both(in, ITEM_STRING)) {
        refuse(r, sign, in);
        return 0;
    }
    const Span a = in[0].string.span;
    const Span b = in[1].string.span;
    const size_t shared = size_min(a.size, b.size);
    const int order = rendering_spend(r, shared / 16) ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool contains(Rendering *r, Item container, Item wanted)
{
    if (container.kind == ITEM_DICT)
        return dict_find(r, container.list, wanted) != NULL;
    if (container.kind == ITEM_STRING) {
        const Span text = container.string.span;
        const Span part = item_as_string(r, wanted).span;
        return part.size == 0 ||
               (rendering_spend(r, text.size / 2) && span_find(text, 0, part) < text.size);
    }
    const Items elements = item_elements(r, container);
    for (size_t i = 0; i < elements.count && !r->failed; i++) {
        if (item_equals(r, elements.items[i], wanted))
            return true;
    }
    return false;
}

/* What a number or a string stands for; else the filter's default. */
static Item convert(Rendering *r, const Item *in, bool to_float)
{
    if (item_is_number(in[0]))
        return number(r, to_float, to_float ? in[0].number : trunc(in[0].number));
    const Span text = in[0].kind == ITEM_STRING ? span_trim(in[0].string.span) : span_of("");
    char digits[64] = "";
    if (in[0].kind == ITEM_STRING && rendering_spend(r, in[0].string.span.size) &&
        text.size < sizeof digits)
        memcpy(digits, text.data, text.size);
    char *end;
    const double value = strtod(digits, &end);
    if (end > digits && !*end && isfinite(value))
        return number(r, to_float, to_float ? value : trunc(value));
    return in[1].kind == ITEM_UNDEFINED ? number(r, to_float, 0) : in[1];
}

#define OPERATOR(name, result)                                                                     \
    static Item name(Rendering *r, const Item *in)                                                 \
    {                                                                                              \
        return result;                                                                             \
    }

OPERATOR(subtract, arithmetic(r, "-", in))
OPERATOR(divide, arithmetic(r, "/", in))
OPERATOR(divide_down, arithmetic(r, "//", in))
OPERATOR(modulo, arithmetic(r, "%", in))
OPERATOR(equal, item_boolean(item_equals(r, in[0], in[1])))
OPERATOR(unequal, item_boolean(!item_equals(r, in[0], in[1])))
OPERATOR(less, item_boolean(compare(r, "<", in) < 0))
OPERATOR(at_most, item_boolean(compare(r, "<=", in) <= 0))
OPERATOR(greater, item_boolean(compare(r, ">", in) > 0))
OPERATOR(at_least, item_boolean(compare(r, ">=", in) >= 0))
OPERATOR(is_in, item_boolean(contains(r, in[1], in[0])))
OPERATOR(to_integer, convert(r, in, false))
OPERATOR(to_float, convert(r, in, true))

const Builtin jinja_operators[] = {
    {"+", AS_OPERATOR, .call = add, {"other"}},
    {"-", AS_OPERATOR, .call = subtract, {"other"}},
    {"*", AS_OPERATOR, .call = multiply, {"other"}},
    {"/", AS_OPERATOR, .call = divide, {"other"}},
    {"//", AS_OPERATOR, .call = divide_down, {"other"}},
    {"%", AS_OPERATOR, .call = modulo, {"other"}},
    {"~", AS_OPERATOR, .call = concatenate, {"other"}},
    {"negate", AS_OPERATOR, .call = negate},
    {"==", AS_OPERATOR | AS_TEST, .call = equal, {"other"}},
    {"!=", AS_OPERATOR | AS_TEST, .call = unequal, {"other"}},
    {"<", AS_OPERATOR | AS_TEST, .call = less, {"other"}},
    {"<=", AS_OPERATOR | AS_TEST, .call = at_most, {"other"}},
    {">", AS_OPERATOR | AS_TEST, .call = greater, {"other"}},
    {">=", AS_OPERATOR | AS_TEST, .call = at_least, {"other"}},
    {"in", AS_OPERATOR | AS_TEST, .call = is_in, {"seq"}},
    {"eq", AS_TEST, .call = equal, {"other"}},
    {"equalto", AS_TEST, .call = equal, {"other"}},
    {"ne", AS_TEST, .call = unequal, {"other"}},
    {"int", AS_FILTER, .call = to_integer, {"default"}},
    {"float", AS_FILTER, .call = to_float, {"default"}},
    {0},
};
