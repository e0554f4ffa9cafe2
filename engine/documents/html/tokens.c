#include "engine/documents/html/tokens.h"

#include <ctype.h>

#include "engine/base/sizes.h"
#include "engine/text/ascii.h"

bool html_same_name(Span a, Span b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++) {
        if (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[i]))
            return false;
    }
    return true;
}

/* The first of these bytes, or the first white space, at or after `at`. */
static size_t name_end(Span text, size_t at, const char *stops)
{
    while (at < text.size && !html_is_space(text.data[at]) &&
           !(text.data[at] && strchr(stops, text.data[at])))
        at++;
    return at;
}

bool html_is_listed(Span name, Span list)
{
    size_t start = 0;
    for (size_t end = 0; end <= list.size; end++) {
        if (end < list.size && !html_is_space(list.data[end]))
            continue;
        if (html_same_name(name, span_slice(list, start, end)))
            return true;
        start = end + 1;
    }
    return false;
}

static bool has_at(Span text, size_t at, const char *part)
{
    const Span wanted = span_of(part);
    return at + wanted.size <= text.size &&
           html_same_name(span_slice(text, at, at + wanted.size), wanted);
}

static size_t skip_spaces(Span text, size_t at)
{
    while (html_is_space(byte_at(text, at)))
        at++;
    return at;
}

/* The end of the next `part`, or of the text. */
static size_t skip_past(Span text, size_t at, const char *part)
{
    return size_min(span_find(text, at, span_of(part)) + strlen(part), text.size);
}

static bool names_other_charset(Span markup, const char *key)
{
    for (size_t at = 0; at < markup.size; at++) {
        if (!has_at(markup, at, key))
            continue;
        const size_t equals = skip_spaces(markup, at + strlen(key));
        if (byte_at(markup, equals) != '=')
            continue;
        const size_t value = skip_spaces(markup, equals + 1);
        return !has_at(markup, value, "utf") && !has_at(markup, value + 1, "utf");
    }
    return false;
}

/* Reads what follows an attribute's name, and moves past it. */
static Span read_value(Span source, size_t *at)
{
    const size_t equals = skip_spaces(source, *at);
    if (byte_at(source, equals) != '=')
        return span_of("");
    const size_t start = skip_spaces(source, equals + 1);
    const char quote = byte_at(source, start);
    if (quote != '"' && quote != '\'') {
        *at = name_end(source, start, ">");
        return span_slice(source, start, *at);
    }
    const size_t end = span_find(source, start + 1, (Span){&quote, 1});
    *at = size_min(end + 1, source.size);
    return span_slice(source, start + 1, end);
}

static void note_attribute(HtmlScanner *scanner, HtmlToken *tag, Span name, Span value)
{
    if (html_same_name(name, span_of("class"))) {
        if (html_is_listed(span_of("notranslate"), value))
            tag->translate = TRANSLATE_NO;
    } else if (html_same_name(name, span_of("translate"))) {
        if (html_same_name(value, span_of("no")))
            tag->translate = TRANSLATE_NO;
        else if (tag->translate == TRANSLATE_INHERIT &&
                 (value.size == 0 || html_same_name(value, span_of("yes"))))
            tag->translate = TRANSLATE_YES;
    } else if (html_same_name(name, span_of("xmlns"))) {
        scanner->is_xml |= html_same_name(tag->name, span_of("html"));
    }
}

/* From its name on. Gives its end. */
static size_t read_tag(HtmlScanner *scanner, size_t start, HtmlToken *tag)
{
    const Span source = scanner->source;
    size_t at = name_end(source, start, "/>");
    tag->name = span_slice(source, start, at);
    while (at < source.size) {
        if (source.data[at] == '>')
            return at + 1;
        tag->is_self_closed = source.data[at] == '/';
        if (tag->is_self_closed || html_is_space(source.data[at])) {
            at++;
            continue;
        }
        const Span name = span_slice(source, at, name_end(source, at + 1, "/>="));
        at += name.size;
        note_attribute(scanner, tag, name, read_value(source, &at));
    }
    tag->kind = HTML_OTHER;
    return at;
}

static size_t comment_end(Span source, size_t start)
{
    for (size_t at = start + 2; at < source.size; at++) {
        if (has_at(source, at, "-->"))
            return at + 3;
        if (at >= start + 4 && has_at(source, at, "--!>"))
            return at + 4;
    }
    return source.size;
}

static bool has_tag_at(Span source, size_t at, const char *opening, Span name)
{
    const size_t start = at + strlen(opening);
    const size_t end = start + name.size;
    return end < source.size && has_at(source, at, opening) &&
           html_same_name(span_slice(source, start, end), name) &&
           (html_is_space(source.data[end]) || source.data[end] == '/' || source.data[end] == '>');
}

/* Within a comment, a script may hold the tags of another. */
static size_t raw_text_end(Span source, size_t at, Span name)
{
    if (html_same_name(name, span_of("plaintext")))
        return source.size;
    const bool is_script = html_same_name(name, span_of("script"));
    bool in_comment = false;
    bool in_inner_script = false;
    for (; at < source.size; at++) {
        if (source.data[at] != '<' && source.data[at] != '-')
            continue;
        if (has_tag_at(source, at, "</", name)) {
            if (!in_inner_script)
                break;
            in_inner_script = false;
        } else if (is_script && has_at(source, at, "<!--")) {
            in_comment = true;
        } else if (has_at(source, at, "-->")) {
            in_comment = in_inner_script = false;
        } else if (in_comment && has_tag_at(source, at, "<", name)) {
            in_inner_script = true;
        }
    }
    return at;
}

static bool starts_markup(Span source, size_t at)
{
    const char next = byte_at(source, at + 1);
    return source.data[at] == '<' &&
           (isalpha((unsigned char)next) || next == '/' || next == '!' || next == '?');
}

/* Sets all but the token's markup, and gives its end. */
static size_t read_token(HtmlScanner *scanner, HtmlToken *token)
{
    const Span source = scanner->source;
    size_t at = scanner->at;
    if (scanner->raw_element.size > 0) {
        const Span name = scanner->raw_element;
        scanner->raw_element.size = 0;
        token->kind = html_same_name(name, span_of("title")) ? HTML_TEXT : HTML_OTHER;
        return raw_text_end(source, at, name);
    }
    if (!starts_markup(source, at)) {
        token->kind = HTML_TEXT;
        while (at < source.size && !starts_markup(source, at))
            at++;
        return at;
    }
    const bool is_end = source.data[at + 1] == '/';
    if (isalpha((unsigned char)byte_at(source, at + 1 + is_end))) {
        token->kind = is_end ? HTML_END_TAG : HTML_START_TAG;
        return read_tag(scanner, at + 1 + is_end, token);
    }
    if (has_at(source, at, "<!--")) {
        token->kind = HTML_COMMENT;
        return comment_end(source, at);
    }
    token->kind = HTML_OTHER;
    if (has_at(source, at, "<![CDATA[") && (scanner->is_xml || scanner->is_foreign))
        return skip_past(source, at, "]]>");
    const bool is_php = has_at(source, at, "<?php") || has_at(source, at, "<?=");
    return skip_past(source, at, is_php ? "?>" : ">");
}

static void note_start_tag(HtmlScanner *scanner, HtmlToken *tag)
{
    const Span raw = span_of("script style title textarea xmp iframe noembed noframes plaintext");
    if (html_same_name(tag->name, span_of("meta")))
        scanner->has_other_charset |= names_other_charset(tag->markup, "charset");
    if (!html_is_listed(tag->name, raw))
        return;
    tag->is_self_closed &= scanner->is_xml || scanner->is_foreign;
    if (!tag->is_self_closed)
        scanner->raw_element = tag->name;
}

HtmlToken html_next_token(HtmlScanner *scanner)
{
    HtmlToken token = {.kind = HTML_END_OF_FILE};
    if (scanner->at == scanner->source.size)
        return token;
    const size_t end = read_token(scanner, &token);
    token.markup = span_slice(scanner->source, scanner->at, end);
    scanner->at = end;
    if (token.kind == HTML_START_TAG) {
        note_start_tag(scanner, &token);
    } else if (token.kind == HTML_OTHER && has_at(token.markup, 0, "<?xml ")) {
        scanner->is_xml = true;
        scanner->has_other_charset |= names_other_charset(token.markup, "encoding");
    }
    return token;
}
