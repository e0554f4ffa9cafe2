#include "engine/documents/html/text.h"

#include <ctype.h>
#include <gumbo.h>
#include <stdalign.h>
#include <stdio.h>

#include "engine/base/sizes.h"
#include "engine/documents/html/tokens.h"

enum {
    LONGEST_NAME = 32, /* of an entity */
    LONGEST_CODE = 1024,
    SOFT_HYPHEN = 0xAD,
    PAST_UNICODE = 0x110000,
};

/* gumbo cannot survive a failed allocation. One reference takes under a quarter of this. */
typedef struct {
    alignas(max_align_t) char bytes[16384];
    size_t used;
} Scratch;

static void *take(void *context, size_t size)
{
    Scratch *scratch = context;
    void *memory = scratch->bytes + scratch->used;
    scratch->used += round_up(size, alignof(max_align_t));
    return scratch->used <= sizeof scratch->bytes ? memory : NULL;
}

static void leave(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

/* What a short reference with no markup in it stands for. That lasts as long as `scratch`. */
static Span look_up(Span reference, Scratch *scratch)
{
    /* After a letter, even white space is text. */
    char page[LONGEST_NAME + 8];
    const int size = snprintf(page, sizeof page, "x%.*s", (int)reference.size, reference.data);
    GumboOptions options = kGumboDefaultOptions;
    options.allocator = take;
    options.deallocator = leave;
    options.userdata = scratch;
    options.max_errors = 0;
    scratch->used = 0;
    const GumboNode *root = gumbo_parse_with_options(&options, page, (size_t)size)->root;
    const GumboNode *body = root->v.element.children.data[1];
    const GumboNode *text = body->v.element.children.data[0];
    return span_of(text->v.text.text + 1);
}

/* Gives the size of the name or number that starts the text, with its "&" and any ";"; 0 if there
 * is none. A number is written anew, as gumbo lets long ones overflow. */
static size_t read_reference(Span text, Scratch *scratch, Span *meaning)
{
    const bool is_number = span_starts_with(text, span_of("&#"));
    const bool is_hex = is_number && text.size > 2 && tolower((unsigned char)text.data[2]) == 'x';
    const size_t start = 1 + (size_t)is_number + (size_t)is_hex;
    size_t end = start;
    size_t code = 0;
    for (; end < text.size; end++) {
        const int c = tolower((unsigned char)text.data[end]);
        if (is_number ? !(is_hex ? isxdigit(c) : isdigit(c)) : !isalnum(c) || end > LONGEST_NAME)
            break;
        const size_t digit = (size_t)(isdigit(c) ? c - '0' : c - 'a' + 10);
        code = size_min(code * (is_hex ? 16 : 10) + digit, PAST_UNICODE);
    }
    if (end == start)
        return 0;
    end += end < text.size && text.data[end] == ';';
    char number[32];
    snprintf(number, sizeof number, "&#%zu;", code);
    *meaning = look_up(is_number ? span_of(number) : span_slice(text, 0, end), scratch);
    return end;
}

static HtmlCode template_code(Span text)
{
    static const struct {
        const char *opening;
        const char *closing;
        bool is_statement;
    } kinds[] = {
        {"{{{", "}}}", false}, {"{{#", "}}", true},    {"{{/", "}}", true},
        {"{{^", "}}", true},   {"{{else", "}}", true}, {"{{", "}}", false},
        {"{%", "%}", true},    {"<%=", "%>", false},   {"<%", "%>", true},
    };
    text.size = size_min(text.size, LONGEST_CODE);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!span_starts_with(text, span_of(kinds[i].opening)))
            continue;
        const Span closing = span_of(kinds[i].closing);
        const size_t end = span_find(text, strlen(kinds[i].opening), closing) + closing.size;
        if (end <= text.size)
            return (HtmlCode){span_slice(text, 0, end), kinds[i].is_statement};
    }
    return (HtmlCode){0};
}

HtmlCode html_decode(Span text, Buffer *out)
{
    Scratch scratch;
    bool after_space = false;
    while (text.size > 0) {
        size_t size = char_end(text, 0);
        Span seen = span_slice(text, 0, size);
        if (text.data[0] == '{' || text.data[0] == '<') {
            const HtmlCode code = template_code(text);
            if (code.markup.size > 0)
                return code;
        } else if (text.data[0] == '&') {
            size = size_max(read_reference(text, &scratch, &seen), 1);
            if (text.data[size - 1] == ';' && span_equals(seen, span_slice(text, 0, size)))
                return (HtmlCode){.markup = span_slice(text, 0, size)};
        }
        text = span_from(text, size);
        if (seen.size == 0 || seen.data[0] == '\0' || char_at(seen, 0) == SOFT_HYPHEN)
            continue;
        const bool is_space = html_is_space(seen.data[0]);
        if (!is_space || !after_space)
            buffer_append(out, is_space ? " " : seen.data, seen.size);
        after_space = is_space;
    }
    return (HtmlCode){.markup = text};
}

/* A brace at the end may meet another. */
static bool may_open_code(Span text, size_t at)
{
    return text.data[at] == '{' &&
           (at + 1 == text.size || text.data[at + 1] == '{' || text.data[at + 1] == '%');
}

void html_escape(Span text, bool ascii_only, Buffer *out)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        if (code == '&')
            buffer_append_text(out, "&amp;");
        else if (code == '<')
            buffer_append_text(out, "&lt;");
        else if (code == '>')
            buffer_append_text(out, "&gt;");
        else if (may_open_code(text, at) || (ascii_only && code >= 0xA0))
            buffer_printf(out, "&#%d;", code);
        else if (code < ' ' && code != '\n' && code != '\t') /* XML allows no other */
            buffer_append_text(out, " ");
        else
            buffer_append(out, text.data + at, char_end(text, at) - at);
    }
}
