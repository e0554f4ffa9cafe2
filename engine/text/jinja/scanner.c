#include "engine/text/jinja/scanner.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/ascii.h"

enum {
    MOST_NESTING = 100
};

static size_t current_line(Scanner *s)
{
    for (; s->counted < s->at; s->counted++)
        s->line += s->source.data[s->counted] == '\n';
    return s->line;
}

static void give_up(Scanner *s)
{
    s->failed = true;
    s->at = s->source.size;
}

void scanner_fail(Scanner *s, const char *format, ...)
{
    if (s->failed)
        return;
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    error_format(s->err, ERR_UNSUPPORTED, "line %zu: %s", current_line(s), reason);
    give_up(s);
}

void scanner_expected(Scanner *s, const char *what)
{
    const size_t size = size_min(word_end(s->source, s->at) - s->at, 30);
    if (size == 0)
        scanner_fail(s, "%s is missing", what);
    else
        scanner_fail(s, "'%.*s' stands where %s should", (int)size, s->source.data + s->at, what);
}

bool scanner_enter(Scanner *s)
{
    if (s->depth == MOST_NESTING)
        scanner_fail(s, "it nests more than %d levels deep", MOST_NESTING);
    s->depth += !s->failed;
    return !s->failed;
}

static void *allocate(Scanner *s, size_t size)
{
    void *memory = s->failed ? NULL : arena_alloc(s->arena, 1, size, s->err);
    if (!memory)
        give_up(s);
    return memory;
}

Syntax *scanner_node(Scanner *s, SyntaxKind kind, Syntax *first, Syntax *second)
{
    Syntax *node = allocate(s, sizeof *node);
    if (!node)
        node = &s->spare;
    *node = (Syntax){kind, current_line(s), item_string(EMPTY_STRING), .first = first,
                     .second = second};
    return node;
}

Syntax *scanner_constant(Scanner *s, Item value)
{
    Syntax *node = scanner_node(s, SYNTAX_CONSTANT, NULL, NULL);
    node->value = value;
    return node;
}

static char ahead(const Scanner *s, size_t distance)
{
    return byte_at(s->source, s->at + distance);
}

static void skip_spaces(Scanner *s)
{
    s->at = spaces_end(s->source, s->at);
}

/* Where text ends that a block's tag follows: before the tag's indentation, if it starts a line. */
static size_t before_indentation(Span source, size_t start, size_t tag)
{
    size_t at = tag;
    while (at > start && source.data[at - 1] != '\n' &&
           python_is_space(char_at(source, char_start(source, at))))
        at = char_start(source, at);
    return at == 0 || source.data[at - 1] == '\n' ? at : tag;
}

char scan_text(Scanner *s, Span *text)
{
    const size_t start = s->at;
    while (s->at < s->source.size && !(ahead(s, 0) == '{' && is_one_of(ahead(s, 1), "{%#")))
        s->at++;
    const char kind = ahead(s, 1);
    const char sign = ahead(s, 2);
    size_t end = s->at;
    if (sign == '-')
        end = spaces_start(s->source, start, end);
    else if (kind && kind != '{' && sign != '+')
        end = before_indentation(s->source, start, end);
    *text = span_slice(s->source, start, end);
    s->at += kind ? 2 + is_one_of(sign, "-+") : 0;
    return kind;
}

void scan_closing(Scanner *s, const char *closing)
{
    skip_spaces(s);
    const char sign = ahead(s, 0);
    const size_t skipped = is_one_of(sign, "-+");
    if (ahead(s, skipped) != closing[0] || ahead(s, skipped + 1) != closing[1]) {
        scanner_expected(s, closing);
        return;
    }
    s->at += skipped + 2;
    if (sign == '-')
        skip_spaces(s);
    else if (sign != '+' && closing[0] != '}' && ahead(s, 0) == '\n')
        s->at++;
}

void scan_comment(Scanner *s)
{
    const size_t end = span_find(s->source, s->at, span_of("#}"));
    s->at = end - (end > s->at && is_one_of(s->source.data[end - 1], "-+"));
    scan_closing(s, "#}");
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

char scanner_peek(Scanner *s)
{
    skip_spaces(s);
    const size_t sign = is_one_of(ahead(s, 0), "-+");
    /* A plain "}}" may end two dicts, and nothing that starts with it goes on an expression. */
    const bool closes = is_one_of(ahead(s, sign), sign ? "%}" : "%") && ahead(s, sign + 1) == '}';
    return closes ? (char)'\0' : ahead(s, 0);
}

bool scanner_sees(Scanner *s, const char *token)
{
    const Span wanted = span_of(token);
    return scanner_peek(s) == token[0] && span_starts_with(span_from(s->source, s->at), wanted) &&
           !(is_in_name(token[0]) && is_in_name(ahead(s, wanted.size)));
}

bool scanner_takes(Scanner *s, const char *token)
{
    const bool is_there = scanner_sees(s, token);
    s->at += is_there ? strlen(token) : 0;
    return is_there;
}

void scanner_needs(Scanner *s, const char *token)
{
    if (!scanner_takes(s, token))
        scanner_expected(s, token);
}

Syntax *scan_name(Scanner *s)
{
    if (!is_in_name(scanner_peek(s)))
        scanner_expected(s, "a name");
    const size_t start = s->at;
    while (is_in_name(ahead(s, 0)))
        s->at++;
    return scanner_constant(s, item_string((String){span_slice(s->source, start, s->at), NULL}));
}

Syntax *scan_number(Scanner *s)
{
    const char *start = s->source.data + s->at;
    const char *digits_end = start + strspn(start, "0123456789");
    char *end;
    const double number = strtod(start, &end);
    /* As in `list.0.role`, a point may be an attribute's. */
    const bool is_float = end > digits_end && !(*digits_end == '.' && !isdigit(digits_end[1]));
    s->at += (size_t)((is_float ? end : digits_end) - start);
    if (number > 0x1p53)
        scanner_fail(s, "a number is too large");
    return scanner_constant(s, (Item){is_float ? ITEM_FLOAT : ITEM_INTEGER, .number = number});
}

/* Reads `count` hexadecimal digits, or up to as many octal ones. */
static int32_t scan_code(Scanner *s, size_t count, int base)
{
    char digits[9] = "";
    size_t size = 0;
    while (size < count &&
           is_one_of(ahead(s, 0), base == 8 ? "01234567" : "0123456789abcdefABCDEF"))
        digits[size++] = s->source.data[s->at++];
    const long code = strtol(digits, NULL, base);
    if ((base == 16 && size < count) || code > 0x10FFFF || !utf8proc_codepoint_valid((int32_t)code))
        scanner_fail(s, "a string has an escape that is no character");
    return s->failed ? 0 : (int32_t)code;
}

/* Writes what follows a backslash, as Python reads it, and gives the size of that. */
static size_t scan_escape(Scanner *s, char *out)
{
    static const char letters[] = "\\'\"abfnrtv";
    const char letter = ahead(s, 0);
    int32_t code = '\\';
    if (is_one_of(letter, "01234567")) {
        code = scan_code(s, 3, 8);
    } else if (is_one_of(letter, "xuU")) {
        s->at++;
        code = scan_code(s, letter == 'x' ? 2 : 4 + 4 * (letter == 'U'), 16);
    } else if (is_one_of(letter, letters)) {
        s->at++;
        code = (unsigned char)"\\'\"\a\b\f\n\r\t\v"[strchr(letters, letter) - letters];
    } else if (letter == '\n') {
        s->at++;
        return 0;
    }
    return (size_t)utf8proc_encode_char(code, (uint8_t *)out);
}

/* The offset after the last of the literals that stand side by side here. */
static size_t strings_end(Scanner *s)
{
    size_t at = s->at;
    for (char quote; is_one_of(quote = byte_at(s->source, at), "'\"");) {
        for (at++; at < s->source.size && s->source.data[at] != quote; at++)
            at += s->source.data[at] == '\\';
        if (at >= s->source.size) {
            scanner_fail(s, "a string has no end");
            return s->at;
        }
        at = spaces_end(s->source, at + 1);
    }
    return at;
}

Syntax *scan_string(Scanner *s)
{
    const size_t end = strings_end(s);
    char *text = allocate(s, end - s->at + 1);
    size_t size = 0;
    for (; text && s->at < end; skip_spaces(s)) {
        const char quote = s->source.data[s->at++];
        for (char c; s->at < end && (c = s->source.data[s->at++]) != quote;) {
            if (c == '\\')
                size += scan_escape(s, text + size);
            else
                text[size++] = c;
        }
    }
    return scanner_constant(s, item_string(text ? (String){{text, size}, NULL} : EMPTY_STRING));
}
