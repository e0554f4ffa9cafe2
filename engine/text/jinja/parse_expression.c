/* Expressions, with Jinja's order of operators. */
#include <ctype.h>

#include "engine/base/sizes.h"
#include "engine/text/ascii.h"
#include "engine/text/jinja/scanner.h"

static Syntax *call(Scanner *s, Usage usage, Item name, Syntax *arguments)
{
    Syntax *node = scanner_node(s, SYNTAX_CALL, arguments, NULL);
    node->value = name;
    node->usage = usage;
    node->builtin = s->failed ? NULL : builtin_find(name.string.span, usage);
    return node;
}

static Syntax *operation(Scanner *s, const char *sign, Syntax *left, Syntax *right)
{
    left->next = right;
    return call(s, AS_OPERATOR, item_string(string_of(sign)), left);
}

Syntax *parse_chain(Scanner *s, Syntax *parse_element(Scanner *s), const char *closing)
{
    Syntax *first = NULL;
    for (Syntax **end = &first; !s->failed && !scanner_sees(s, closing); end = &(*end)->next) {
        *end = parse_element(s);
        if (!scanner_takes(s, ","))
            break;
    }
    scanner_needs(s, closing);
    return first;
}

static Syntax *parse_pair(Scanner *s)
{
    Syntax *key = parse_expression(s);
    scanner_needs(s, ":");
    return scanner_node(s, SYNTAX_PAIR, key, parse_expression(s));
}

static Syntax *parse_argument(Scanner *s)
{
    Syntax *argument = parse_expression(s);
    if (argument->kind != SYNTAX_NAME || !scanner_takes(s, "="))
        return argument;
    argument->kind = SYNTAX_CONSTANT;
    return scanner_node(s, SYNTAX_PAIR, argument, parse_expression(s));
}

/* An argument of dict() or namespace(), as a dict of its own. */
static Syntax *parse_entries(Scanner *s)
{
    scanner_takes(s, "**");
    Syntax *argument = parse_argument(s);
    return argument->kind == SYNTAX_PAIR ? scanner_node(s, SYNTAX_DICT, argument, NULL) : argument;
}

static Syntax *parse_name(Scanner *s)
{
    static const char *const constants[] = {"false", "False", "true", "True", "none", "None"};
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        if (scanner_takes(s, constants[i]))
            return scanner_constant(s, i < 4 ? item_boolean(i >= 2) : NONE);
    }
    const bool makes_dict = scanner_sees(s, "namespace") || scanner_sees(s, "dict");
    Syntax *name = scan_name(s);
    name->kind = SYNTAX_NAME;
    name->builtin = builtin_find(name->value.string.span, AS_FUNCTION);
    if (!scanner_takes(s, "("))
        return name;
    const Item function = name->value;
    Syntax *arguments = parse_chain(s, makes_dict ? parse_entries : parse_argument, ")");
    if (makes_dict)
        arguments = scanner_node(s, SYNTAX_LIST, arguments, NULL);
    return call(s, AS_FUNCTION, function, arguments);
}

static Syntax *parse_primary(Scanner *s)
{
    const char next = scanner_peek(s);
    if (is_one_of(next, "'\""))
        return scan_string(s);
    if (isdigit((unsigned char)next))
        return scan_number(s);
    if (scanner_takes(s, "["))
        return scanner_node(s, SYNTAX_LIST, parse_chain(s, parse_expression, "]"), NULL);
    if (scanner_takes(s, "{"))
        return scanner_node(s, SYNTAX_DICT, parse_chain(s, parse_pair, "}"), NULL);
    if (!scanner_takes(s, "("))
        return parse_name(s);
    Syntax *inner = scanner_sees(s, ")") ? scanner_node(s, SYNTAX_LIST, NULL, NULL)
                                         : parse_tuple(s, parse_expression);
    scanner_needs(s, ")");
    return inner;
}

static Syntax *parse_bound(Scanner *s)
{
    return is_one_of(scanner_peek(s), ":]") ? scanner_constant(s, NONE) : parse_expression(s);
}

static Syntax *parse_subscript(Scanner *s, Syntax *subject)
{
    Syntax *start = parse_bound(s);
    const bool is_slice = scanner_takes(s, ":");
    if (is_slice) {
        Syntax *stop = parse_bound(s);
        start->next = stop;
        stop->next = scanner_takes(s, ":") ? parse_bound(s) : NULL;
    }
    scanner_needs(s, "]");
    return operation(s, is_slice ? "[:]" : "[]", subject, start);
}

static Syntax *parse_attribute(Scanner *s, Syntax *subject)
{
    if (isdigit((unsigned char)scanner_peek(s)))
        return operation(s, "[]", subject, scan_number(s));
    Syntax *name = scan_name(s);
    if (!scanner_takes(s, "("))
        return operation(s, "[]", subject, name);
    subject->next = parse_chain(s, parse_argument, ")");
    return call(s, AS_METHOD, name->value, subject);
}

static Syntax *parse_postfixes(Scanner *s, Syntax *subject)
{
    for (;;) {
        if (scanner_takes(s, "."))
            subject = parse_attribute(s, subject);
        else if (scanner_takes(s, "["))
            subject = parse_subscript(s, subject);
        else
            return subject;
    }
}

/* A test's one argument needs no brackets, as in `is sameas true`. */
static bool sees_bare_argument(Scanner *s)
{
    const char next = scanner_peek(s);
    return (isalnum((unsigned char)next) || is_one_of(next, "_'\"[{")) && !scanner_sees(s, "and") &&
           !scanner_sees(s, "or") && !scanner_sees(s, "else") && !scanner_sees(s, "if");
}

Syntax *parse_filters(Scanner *s, Syntax *subject)
{
    for (bool is_test; (is_test = scanner_takes(s, "is")) || scanner_takes(s, "|");) {
        const bool is_negated = is_test && scanner_takes(s, "not");
        const Item name = scan_name(s)->value;
        if (scanner_takes(s, "("))
            subject->next = parse_chain(s, parse_argument, ")");
        else if (is_test && sees_bare_argument(s))
            subject->next = parse_postfixes(s, parse_primary(s));
        subject = call(s, is_test ? AS_TEST : AS_FILTER, name, subject);
        if (is_negated)
            subject = scanner_node(s, SYNTAX_NOT, subject, NULL);
    }
    return subject;
}

static Syntax *parse_unary(Scanner *s)
{
    const bool is_negative = scanner_takes(s, "-");
    Syntax *operand = parse_postfixes(s, parse_primary(s));
    return parse_filters(s, is_negative ? operation(s, "negate", operand, NULL) : operand);
}

/* Each level binds tighter than the one before. A sign comes before any that it starts with. */
static const char *const levels[][6] = {{"+", "-"}, {"~"}, {"**", "*", "//", "/", "%"}};

static const char *take_one_of(Scanner *s, const char *const *signs)
{
    while (*signs && !scanner_takes(s, *signs))
        signs++;
    return *signs;
}

static Syntax *parse_arithmetic(Scanner *s, size_t level)
{
    if (level == COUNT_OF(levels))
        return parse_unary(s);
    Syntax *left = parse_arithmetic(s, level + 1);
    for (const char *sign; (sign = take_one_of(s, levels[level]));)
        left = operation(s, sign, left, parse_arithmetic(s, level + 1));
    return left;
}

/* As in Python, `a < b < c` is `a < b and b < c`. */
static Syntax *parse_comparison(Scanner *s)
{
    static const char *const signs[] = {"==", "!=", "<=", ">=", "<", ">", "in", "not", NULL};
    Syntax *left = parse_arithmetic(s, 0);
    Syntax *all = NULL;
    for (const char *sign; (sign = take_one_of(s, signs));) {
        const bool is_negated = strcmp(sign, "not") == 0;
        if (is_negated)
            scanner_needs(s, sign = "in");
        Syntax *right = parse_arithmetic(s, 0);
        Syntax *test = operation(s, sign, left, right);
        if (is_negated)
            test = scanner_node(s, SYNTAX_NOT, test, NULL);
        all = all ? scanner_node(s, SYNTAX_AND, all, test) : test;
        left = scanner_constant(s, NONE);
        *left = *right;
    }
    return all ? all : left;
}

static Syntax *parse_not(Scanner *s)
{
    if (!scanner_enter(s))
        return scanner_constant(s, NONE);
    Syntax *node = scanner_takes(s, "not") ? scanner_node(s, SYNTAX_NOT, parse_not(s), NULL)
                                           : parse_comparison(s);
    s->depth--;
    return node;
}

static Syntax *parse_and(Scanner *s)
{
    Syntax *left = parse_not(s);
    while (scanner_takes(s, "and"))
        left = scanner_node(s, SYNTAX_AND, left, parse_not(s));
    return left;
}

Syntax *parse_or(Scanner *s)
{
    Syntax *left = parse_and(s);
    while (scanner_takes(s, "or"))
        left = scanner_node(s, SYNTAX_OR, left, parse_and(s));
    return left;
}

Syntax *parse_expression(Scanner *s)
{
    Syntax *node = parse_or(s);
    while (scanner_takes(s, "if") && scanner_enter(s)) {
        node = scanner_node(s, SYNTAX_CHOICE, parse_or(s), node);
        node->third = scanner_takes(s, "else") ? parse_expression(s) : NULL;
        s->depth--;
    }
    return node;
}

Syntax *parse_tuple(Scanner *s, Syntax *parse_element(Scanner *s))
{
    Syntax *first = parse_element(s);
    if (!scanner_sees(s, ","))
        return first;
    for (Syntax *last = first; scanner_takes(s, ",") && !scanner_sees(s, ")"); last = last->next)
        last->next = parse_element(s);
    return scanner_node(s, SYNTAX_LIST, first, NULL);
}
