#include "engine/jobs/translate/wording/protect.h"

#include <ctype.h>
#include <pthread.h>

/* No repetition is both unbounded and tried again from within itself, so time is linear. */
// clang-format off
#define ALNUM "A-Za-z0-9"
#define WIDTH "(?:[0-9]++|\\*(?:[0-9]++\\$)?)"
#define BRACES(inner) "\\{(?:[^{}]++" inner ")*+\\}"

#define PLACEHOLDER                                                                                \
    "%%|%[A-Z_]{2,40}+%"                                                                           \
    "|%(?:[0-9]++\\$|\\([^\\s()]{1,60}+\\))?[-+#0']{0,5}" WIDTH "?(?:\\." WIDTH "?(?=[a-zEG<]))?"  \
        "(?:(?:hh|ll|[hlLqjztI])(?=[diouxXeEfFgGcsn]))?(?:[A-Za-z@]|<PRI\\w{1,12}+>)"              \
    "|(?<![0-9])(?<![0-9]\\s)%\\ [0-9.]{0,6}+l{0,2}[dieEfgG](?!\\w)"                               \
    "|%[0-9]{1,2}+"                                                                                \
    "|[$%#]?" BRACES("|" BRACES("|" BRACES("")))                                                   \
    "|\\$(?:\\([^()]{1,100}+\\)|[A-Za-z_][" ALNUM "_]*+|[0-9](?![.,]?[0-9]))"

/* The rest of an address or a name, without the punctuation that follows it in a sentence. */
#define SOLID "[^\\s<>\"'`()\\[\\].,;:!?«»\\x{2000}-\\x{206F}\\x{2E80}-\\x{FFEF}]"
#define REST                                                                                       \
    "(?:" SOLID "++|\\([^\\s()]{0,100}+\\)|\\[[^\\s\\[\\]]{0,100}+\\]"                             \
    "|[.,;:!?']{1,3}+(?=" SOLID "))*+"

#define ADDRESS                                                                                    \
    "(?<![" ALNUM "])(?:[A-Za-z][" ALNUM "+]{1,20}+://|www\\.|mailto:|[A-Za-z]:[\\\\/])" REST      \
    "|(?<![" ALNUM "._+-])[" ALNUM "._+-]{1,64}+@(?=\\w)" REST                                     \
    "|(?<![\\w/.])(?:~|\\.{1,2})?/(?=[" ALNUM "_.*$])" REST                                        \
    "|(?<![\\w&])[@#][A-Za-z][" ALNUM "_]*+"

#define CODE                                                                                       \
    "`[^`'\\s][^`']{0,100}+[`']"                                                                   \
    "|(?<![\\w-])(?:--[" ALNUM "][" ALNUM "_-]*+(?:=" REST ")?|-[A-Za-z][" ALNUM "_-]*+)"          \
    "|(?<![" ALNUM "_\\\\])(?=[" ALNUM "_\\\\.])(?="                                               \
        "[a-z]{1,30}+[A-Z]|\\.(?<![^\\s(\"'“].)[a-z]{2}|(?:[" ALNUM "_-]{1,40}+[/.]){0,8}?[" ALNUM "_-]{0,40}?"  \
        "(?:[" ALNUM "_]_[" ALNUM "_]|\\\\\\S|[" ALNUM "]{2}\\.[a-z]|\\w::\\w|\\w\\(\\)"           \
        "|[A-Za-z]=\\S|[0-9]\\.[0-9]{1,4}+\\.[0-9]))" REST                                         \
    "|(?<![" ALNUM "])[" ALNUM "]{40,}+"

/* A tag, an entity, or what a model could take for a control token or a stand-in. */
#define MARKUP                                                                                     \
    "</?[A-Za-z|][^\\s<>]{0,100}+(?:\\ [^<>=]{1,30}+=[^<>]{0,200}+)?>|&#?[" ALNUM "]{2,10}+;"      \
    "|>>\\w{1,20}+<<|\\[[A-Z]{3,12}+\\]|(?<![" ALNUM "])[Xx][0-9][" ALNUM "]*+"

#define BULLET "\\A(?:[-*+•#>]{1,6}+|\\(?(?:[0-9]{1,3}+(?:\\.[0-9]{1,3}+){0,4}+|[a-z])[.)])(?=\\s)"
// clang-format on

/* Compiled at their first use, and kept: that takes longer than reading a page. */
typedef struct {
    const char *source;
    pcre2_code *compiled;
} Pattern;

static Pattern any_protected = {.source = PLACEHOLDER "|" ADDRESS "|" CODE "|" MARKUP};
static Pattern placeholder = {.source = PLACEHOLDER};
static Pattern bullet = {.source = BULLET};

typedef struct {
    size_t start;
    size_t end;
} Range;

static bool find(Protector *protector, Pattern *pattern, Span text, size_t from, Range *out,
                 Error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!pattern->compiled)
        pattern->compiled = pattern_compile(pattern->source, false, err);
    const pcre2_code *compiled = pattern->compiled;
    pthread_mutex_unlock(&lock);
    return compiled &&
           pattern_find(compiled, &protector->match, text, from, &out->start, &out->end, err);
}

AtomKind protected_kind(Span text)
{
    if (span_starts_with(text, span_of("{}")) || span_starts_with(text, span_of("{:")) ||
        span_starts_with(text, span_of("{!")))
        return ATOM_ARGUMENT;
    if (text.size < 2 || text.data[0] != '%')
        return ATOM_KEPT;
    const unsigned char last = (unsigned char)text.data[text.size - 1];
    const bool is_named = memchr(text.data, '$', text.size) || text.data[1] == '(';
    return !is_named && (isalpha(last) || last == '@' || last == '>') ? ATOM_ARGUMENT : ATOM_KEPT;
}

/* A term gives way to a protected span that it is only a part of. */
static Atom protected_at(const Protector *protector, Span text, size_t at, Range next)
{
    uint32_t number = 0;
    const size_t end = at + terms_match(&protector->terms, text, at, &number);
    if (end > at && (end <= next.start || end >= next.end))
        return (Atom){span_slice(text, at, end), number, .kind = ATOM_TERM};
    const Span found = span_slice(text, at, at == next.start ? next.end : at);
    return (Atom){found, .kind = protected_kind(found)};
}

bool protect_text(Protector *protector, Span text, Buffer *atoms, Error *err)
{
    Range next = {0};
    size_t done = 0;
    if (atoms->size == 0 && !find(protector, &bullet, text, 0, &next, err))
        return false;
    if (next.start < next.end) {
        done = next.end;
        wording_add(atoms, (Atom){{text.data, done}, .kind = ATOM_SIGN});
    }
    next.end = 0;
    for (size_t at = done; at < text.size;) {
        if (next.end <= at && !find(protector, &any_protected, text, at, &next, err))
            return false;
        const Atom atom = protected_at(protector, text, at, next);
        if (atom.text.size == 0) {
            at = char_end(text, at);
            continue;
        }
        wording_add_text(atoms, span_slice(text, done, at));
        wording_add(atoms, atom);
        done = at += atom.text.size;
    }
    wording_add_text(atoms, span_from(text, done));
    return true;
}

bool protector_finds_placeholder(Protector *protector, Span text, bool *out, Error *err)
{
    Range found = {0};
    const bool ok = find(protector, &placeholder, text, 0, &found, err);
    *out = found.start < found.end;
    return ok;
}

void protector_free(Protector *protector)
{
    pcre2_match_data_free(protector->match);
}
