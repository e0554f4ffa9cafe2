/* Statements, and a whole template. */
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/text/ascii.h"
#include "engine/text/jinja/scanner.h"

enum {
    MOST_SOURCE_BYTES = 1 << 20
};

static Syntax *parse_statements(Scanner *s);

/* From the closing of one tag, up to the name of a tag that ends or divides the block. */
static Syntax *parse_body(Scanner *s)
{
    scanner_takes(s, ":");
    scan_closing(s, "%}");
    return parse_statements(s);
}

static Syntax *parse_if(Scanner *s)
{
    Syntax *first = NULL;
    Syntax **otherwise = &first;
    do {
        Syntax *branch = scanner_node(s, SYNTAX_IF, parse_expression(s), NULL);
        branch->second = parse_body(s);
        *otherwise = branch;
        otherwise = &branch->third;
    } while (scanner_takes(s, "elif"));
    if (scanner_takes(s, "else"))
        *otherwise = parse_body(s);
    scanner_needs(s, "endif");
    return first;
}

static Syntax *parse_target(Scanner *s)
{
    if (scanner_takes(s, "(")) {
        Syntax *names = parse_tuple(s, scan_name);
        scanner_needs(s, ")");
        return names;
    }
    Syntax *name = scan_name(s);
    if (!scanner_takes(s, "."))
        return name;
    name->kind = SYNTAX_NAME;
    Syntax *field = scan_name(s);
    field->kind = SYNTAX_FIELD;
    field->first = name;
    return field;
}

static Syntax *parse_for(Scanner *s)
{
    Syntax *each = scanner_node(s, SYNTAX_EACH, parse_tuple(s, parse_target), NULL);
    scanner_needs(s, "in");
    each->second = parse_tuple(s, parse_or);
    each->third = scanner_takes(s, "if") ? parse_expression(s) : NULL;
    Syntax *loop = scanner_node(s, SYNTAX_FOR, each, NULL);
    loop->second = parse_body(s);
    loop->third = scanner_takes(s, "else") ? parse_body(s) : NULL;
    scanner_needs(s, "endfor");
    return loop;
}

/* A block's output, through any filters that its tag names. */
static Syntax *parse_capture(Scanner *s, const char *end)
{
    Syntax *capture = scanner_node(s, SYNTAX_CAPTURE, NULL, NULL);
    Syntax *filtered = parse_filters(s, capture);
    capture->first = parse_body(s);
    scanner_needs(s, end);
    return filtered;
}

static Syntax *parse_set(Scanner *s)
{
    Syntax *set = scanner_node(s, SYNTAX_SET, parse_tuple(s, parse_target), NULL);
    set->second =
        scanner_takes(s, "=") ? parse_tuple(s, parse_expression) : parse_capture(s, "endset");
    return set;
}

static Syntax *parse_parameter(Scanner *s)
{
    Syntax *name = scan_name(s);
    return scanner_node(s, SYNTAX_PAIR, name, scanner_takes(s, "=") ? parse_expression(s) : NULL);
}

static Syntax *parse_macro(Scanner *s)
{
    Syntax *macro = scan_name(s);
    macro->kind = SYNTAX_MACRO;
    scanner_needs(s, "(");
    macro->first = parse_chain(s, parse_parameter, ")");
    macro->second = parse_body(s);
    scanner_needs(s, "endmacro");
    return macro;
}

static Syntax *parse_tag(Scanner *s)
{
    if (scanner_takes(s, "if"))
        return parse_if(s);
    if (scanner_takes(s, "for"))
        return parse_for(s);
    if (scanner_takes(s, "set"))
        return parse_set(s);
    if (scanner_takes(s, "macro"))
        return parse_macro(s);
    if (scanner_takes(s, "break"))
        return scanner_node(s, SYNTAX_BREAK, NULL, NULL);
    if (scanner_takes(s, "continue"))
        return scanner_node(s, SYNTAX_CONTINUE, NULL, NULL);
    /* transformers' own tag, which marks the text to train on. */
    if (scanner_takes(s, "generation"))
        return scanner_node(s, SYNTAX_PRINT, parse_capture(s, "endgeneration"), NULL);
    Syntax *name = scan_name(s);
    const Span tag = name->value.string.span;
    scanner_fail(s, "the tag '%.*s' is not supported", (int)size_min(tag.size, 60), tag.data);
    return name;
}

static bool sees_end_of_block(Scanner *s)
{
    return scanner_sees(s, "else") || scanner_sees(s, "elif") ||
           span_starts_with(span_from(s->source, s->at), span_of("end"));
}

static Syntax **append(Syntax **end, Syntax *statement)
{
    *end = statement;
    return &statement->next;
}

static Syntax *parse_statements(Scanner *s)
{
    Syntax *first = NULL;
    Syntax **end = &first;
    if (!scanner_enter(s))
        return NULL;
    for (;;) {
        Span text;
        const char kind = scan_text(s, &text);
        if (text.size > 0) {
            Syntax *words = scanner_constant(s, item_string((String){text, NULL}));
            end = append(end, scanner_node(s, SYNTAX_PRINT, words, NULL));
        }
        if (kind == '#') {
            scan_comment(s);
        } else if (kind == '{') {
            end = append(end, scanner_node(s, SYNTAX_PRINT, parse_expression(s), NULL));
            scan_closing(s, "}}");
        } else if (kind == '%' && !sees_end_of_block(s)) {
            end = append(end, parse_tag(s));
            scan_closing(s, "%}");
        } else {
            break;
        }
    }
    s->depth--;
    return first;
}

/* Every kind of line end becomes \n, and one at the very end is dropped. */
static Span copy_lines(Span source, char *copy)
{
    size_t size = 0;
    for (size_t at = utf8_bom_size(source.data, source.size); at < source.size; at++) {
        if (source.data[at] != '\r')
            copy[size++] = source.data[at];
        else if (byte_at(source, at + 1) != '\n')
            copy[size++] = '\n';
    }
    return (Span){copy, size - (size > 0 && copy[size - 1] == '\n')};
}

static bool check_source(Span source, Error *err)
{
    if (source.size > MOST_SOURCE_BYTES)
        return error_set(err, ERR_UNSUPPORTED, "it has %zu bytes, and the limit is %d", source.size,
                         MOST_SOURCE_BYTES);
    const size_t valid = utf8_valid_prefix(source.data, source.size);
    return valid == source.size ||
           error_set(err, ERR_UNSUPPORTED, "it is not UTF-8, from byte %zu", valid);
}

const Jinja *jinja_parse(Span source, Arena *arena, Error *err)
{
    char *copy = check_source(source, err) ? arena_alloc(arena, source.size + 1, 1, err) : NULL;
    if (!copy)
        return NULL;
    Scanner s = {.source = copy_lines(source, copy), .line = 1, .arena = arena, .err = err};
    const Syntax *whole = scanner_node(&s, SYNTAX_CAPTURE, parse_statements(&s), NULL);
    if (s.at < s.source.size)
        scanner_expected(&s, "a tag that begins a block");
    return s.failed ? NULL : whole;
}
