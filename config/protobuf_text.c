#include "config/protobuf_text.h"

#include <ctype.h>
#include <string.h>

#include "engine/base/buffer.h"

enum {
    MOST_DEPTH = 32
};

typedef struct {
    const char *start;
    const char *at;
    Arena *arena;
    Error *err;
} Parser;

static bool expected(const Parser *parser, const char *what)
{
    size_t line = 1;
    for (const char *at = parser->start; at < parser->at; at++)
        line += *at == '\n';
    return error_set(parser->err, ERR_INVALID, "line %zu: expected %s", line, what);
}

/* The next character that is no space and in no comment. */
static char peek(Parser *parser)
{
    while (isspace((unsigned char)*parser->at) || *parser->at == '#')
        parser->at += *parser->at == '#' ? strcspn(parser->at, "\r\n") : 1;
    return *parser->at;
}

static bool take(Parser *parser, char wanted)
{
    const bool is_there = peek(parser) == wanted;
    parser->at += is_there;
    return is_there;
}

static const char *read_word(Parser *parser, const char *what)
{
    peek(parser);
    const char *start = parser->at;
    while (isalnum((unsigned char)*parser->at) || (*parser->at && strchr("_.+-", *parser->at)))
        parser->at++;
    if (parser->at > start)
        return arena_copy(parser->arena, start, (size_t)(parser->at - start), parser->err);
    expected(parser, what);
    return NULL;
}

/* After a backslash. protobuf writes each byte outside ASCII as three octal digits. */
static char read_escape(Parser *parser)
{
    unsigned code = 0;
    size_t digits = 0;
    for (; digits < 3 && *parser->at >= '0' && *parser->at <= '7'; digits++)
        code = code * 8 + (unsigned)(*parser->at++ - '0');
    if (digits > 0)
        return (char)code;
    const char letter = *parser->at++;
    return (char)(letter == 'n' ? '\n' : letter == 't' ? '\t' : letter);
}

/* Strings side by side are one. */
static const char *read_string(Parser *parser)
{
    Buffer text = {0};
    bool ok = true;
    while (ok && (peek(parser) == '"' || peek(parser) == '\'')) {
        const char quote = *parser->at++;
        while (*parser->at && *parser->at != quote && *parser->at != '\n') {
            char c = *parser->at++;
            if (c == '\\' && *parser->at)
                c = read_escape(parser);
            buffer_append(&text, &c, 1);
        }
        ok = *parser->at == quote || expected(parser, "a closing quotation mark");
        parser->at += ok;
    }
    const char *kept = ok && buffer_check(&text, parser->err)
                           ? arena_copy(parser->arena, buffer_text(&text), text.size, parser->err)
                           : NULL;
    buffer_free(&text);
    return kept;
}

static bool read_fields(Parser *parser, char closing, int depth, const TextField **out);

static bool read_value(Parser *parser, int depth, TextField *field)
{
    if (take(parser, '{'))
        return read_fields(parser, '}', depth + 1, &field->fields);
    if (take(parser, '<'))
        return read_fields(parser, '>', depth + 1, &field->fields);
    const bool is_string = peek(parser) == '"' || peek(parser) == '\'';
    field->value = is_string ? read_string(parser) : read_word(parser, "a value");
    return field->value != NULL;
}

static bool read_fields(Parser *parser, char closing, int depth, const TextField **out)
{
    if (depth > MOST_DEPTH)
        return expected(parser, "fewer messages within each other");
    while (peek(parser) != closing) {
        const char *name = read_word(parser, closing ? "a field or a closing brace" : "a field");
        if (!name)
            return false;
        take(parser, ':');
        const bool is_list = take(parser, '[');
        for (bool has_more = !is_list || peek(parser) != ']'; has_more;) {
            TextField *field = arena_alloc(parser->arena, 1, sizeof *field, parser->err);
            if (!field || !read_value(parser, depth, field))
                return false;
            field->name = name;
            *out = field;
            out = &field->next;
            has_more = is_list && take(parser, ',') && peek(parser) != ']';
        }
        if (is_list && !take(parser, ']'))
            return expected(parser, "',' or ']'");
        if (!take(parser, ','))
            take(parser, ';');
    }
    parser->at += closing != '\0';
    return true;
}

bool protobuf_text_parse(const char *text, Arena *arena, const TextField **fields, Error *err)
{
    *fields = NULL;
    return read_fields(&(Parser){text, text, arena, err}, '\0', 0, fields);
}

const TextField *text_field_find(const TextField *fields, const char *name)
{
    while (fields && strcmp(fields->name, name) != 0)
        fields = fields->next;
    return fields;
}
