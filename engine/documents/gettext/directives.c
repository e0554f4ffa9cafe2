#include "engine/documents/gettext/directives.h"

#include <ctype.h>

#include "engine/base/sizes.h"
#include "engine/text/ascii.h"

enum {
    LONGEST_DIRECTIVE = 80,
    MAX_DIRECTIVES = 128,
};

typedef struct {
    const char *languages; /* as in flags, each between spaces */
    const char *specials;  /* characters that mean something */
    const char *doubled;   /* those that mean themselves when written twice */
    size_t (*size)(Span text);
    bool needs_all; /* arguments that have no name or number */
} Syntax;

static size_t skip(Span text, size_t at, const char *set)
{
    while (at < size_min(text.size, LONGEST_DIRECTIVE) && is_one_of(text.data[at], set))
        at++;
    return at;
}

/* The end of the brackets that open at `at`, or `at`. */
static size_t brackets_end(Span text, size_t at, char opener, char closer)
{
    size_t depth = 0;
    for (size_t end = at; end < size_min(text.size, LONGEST_DIRECTIVE); end++) {
        depth += text.data[end] == opener;
        if (depth == 0)
            break;
        if (text.data[end] == closer && --depth == 0)
            return end + 1;
    }
    return at;
}

static size_t printf_size(Span text)
{
    size_t at = skip(text, brackets_end(text, 1, '(', ')'), "0123456789$#+-' I.*");
    at = skip(text, at, "hlLqjzt");
    const size_t macro_end = brackets_end(text, at, '<', '>'); /* %<PRIu64> */
    return macro_end > at || at == text.size ? macro_end : char_end(text, at);
}

static size_t brace_size(Span text)
{
    return size_max(1, brackets_end(text, 0, '{', '}'));
}

static size_t number_size(Span text)
{
    return skip(text, skip(text, 1, "L"), "0123456789");
}

static size_t variable_size(Span text)
{
    size_t at = 1;
    while (at < text.size && (isalnum((unsigned char)text.data[at]) || text.data[at] == '_'))
        at++;
    return at > 1 ? at : brackets_end(text, 1, '{', '}');
}

static size_t tilde_size(Span text)
{
    const size_t at = skip(text, 1, "0123456789,:@#vV");
    return at < text.size ? char_end(text, at) : at;
}

/* The first is also for every language that is not named. */
static const Syntax syntaxes_known[] = {
    {" c ", "%", "%", printf_size, false},
    {" python ruby ", "%", "%", printf_size, true},
    {" python-brace csharp ", "{}", "{}", brace_size, false},
    {" java ", "{}'", "'", brace_size, false},
    {" perl-brace ", "{", "", brace_size, false},
    {" qt qt-plural kde kde-kuit smalltalk ycp ", "%", "", number_size, false},
    {" sh ", "$", "", variable_size, false},
    {" lisp scheme ", "~", "~", tilde_size, false},
};

Syntaxes syntaxes_of_flag(Span flag)
{
    const Span ending = span_of("-format"), possible = span_of("possible-");
    if (flag.size <= ending.size || span_starts_with(flag, span_of("no-")) ||
        !span_equals(span_from(flag, flag.size - ending.size), ending))
        return 0;
    flag.size -= ending.size;
    if (span_starts_with(flag, possible))
        flag = span_from(flag, possible.size);
    for (size_t i = 0; i < COUNT_OF(syntaxes_known); i++) {
        const Span names = span_of(syntaxes_known[i].languages);
        for (size_t at = 1; at < names.size; at = word_end(names, at) + 1) {
            if (span_equals(span_slice(names, at, word_end(names, at)), flag))
                return 1u << i;
        }
    }
    return 1;
}

size_t directive_size(Span text)
{
    return text.data[0] == '%' ? printf_size(text) : brackets_end(text, 0, '{', '}');
}

typedef struct {
    Span items[MAX_DIRECTIVES];
    size_t count;
} Directives;

static bool is_escape(const Syntax *syntax, Span text)
{
    return text.size > 1 && text.data[0] == text.data[1] &&
           is_one_of(text.data[0], syntax->doubled);
}

static bool list_directives(const Syntax *syntax, Span text, Directives *out)
{
    out->count = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        const Span rest = span_from(text, at);
        size = is_escape(syntax, rest) ? 2 : 1;
        if (size == 2 || rest.data[0] == '\'' || !is_one_of(rest.data[0], syntax->specials))
            continue;
        if (out->count == MAX_DIRECTIVES)
            return false;
        size = syntax->size(rest);
        out->items[out->count++] = span_slice(rest, 0, size);
    }
    return true;
}

/* Whether it takes the next argument, having no name or number. */
static bool is_ordered(Span directive)
{
    const char second = directive.size > 1 ? directive.data[1] : '\0';
    if (directive.data[0] == '{')
        return is_one_of(second, "}:!");
    return second != '(' && second != 'm' && !memchr(directive.data, '$', directive.size) &&
           !isdigit((unsigned char)directive.data[directive.size - 1]);
}

/* Removes the directive from the list, if it may come next. */
static bool take(Directives *list, Span directive)
{
    for (size_t i = 0; i < list->count; i++) {
        if (span_equals(list->items[i], directive)) {
            memmove(&list->items[i], &list->items[i + 1], (--list->count - i) * sizeof(Span));
            return true;
        }
        if (is_ordered(list->items[i]) && is_ordered(directive))
            break;
    }
    return false;
}

static bool mend(const Syntax *syntax, Span source, Span text, Buffer *out)
{
    Directives wanted;
    if (!list_directives(syntax, source, &wanted))
        return false;
    for (size_t at = 0, size; at < text.size; at += size) {
        const Span rest = span_from(text, at);
        size = is_escape(syntax, rest) ? 2 : 1;
        if (size == 1 && is_one_of(rest.data[0], syntax->specials)) {
            if (take(&wanted, span_slice(rest, 0, syntax->size(rest))))
                size = syntax->size(rest);
            else if (is_one_of(rest.data[0], syntax->doubled))
                buffer_append(out, rest.data, 1);
            else
                return false;
        }
        buffer_append(out, rest.data, size);
    }
    return wanted.count == 0;
}

bool directives_mend(Syntaxes syntaxes, Span source, Buffer *text)
{
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(syntaxes_known); i++) {
        if (!(syntaxes & 1u << i))
            continue;
        Buffer mended = {.failed = text->failed};
        ok = mend(&syntaxes_known[i], source, (Span){text->data, text->size}, &mended);
        buffer_free(text);
        *text = mended;
    }
    return ok;
}

static bool agree(const Syntax *syntax, Span source, Span text, bool is_rare)
{
    Directives wanted, given;
    if (!list_directives(syntax, source, &wanted) || !list_directives(syntax, text, &given))
        return false;
    for (size_t i = 0; i < given.count; i++) {
        if (!take(&wanted, given.items[i]))
            return false;
    }
    return wanted.count == 0 || (is_rare && !(syntax->needs_all && is_ordered(wanted.items[0])));
}

bool directives_agree(Syntaxes syntaxes, Span source, Span text, bool is_rare)
{
    for (size_t i = 0; i < COUNT_OF(syntaxes_known); i++) {
        if (syntaxes & 1u << i && !agree(&syntaxes_known[i], source, text, is_rare))
            return false;
    }
    return true;
}
