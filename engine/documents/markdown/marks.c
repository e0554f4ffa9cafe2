/* Follows the GitHub Flavored Markdown specification, in one pass. */
#include "engine/documents/markdown/marks.h"

#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/html/tokens.h"
#include "engine/documents/markdown/syntax.h"

enum {
    LONGEST_CODE_FENCE = 80
};

/* HTML that is not an element. */
static const struct {
    const char *opener;
    const char *closer;
} asides[] = {{"<!--", "-->"}, {"<?", "?>"}, {"<![CDATA[", "]]>"}, {"<!DOCTYPE", ">"}};

/* A run of *, _ or ~. Matching uses it up from either end. */
typedef struct {
    size_t start;
    size_t end;
    size_t length; /* at first */
    char sign;
    bool opens;
    bool closes;
} Delimiter;

typedef struct {
    size_t at;
    size_t first_delimiter;
    bool is_image;
} Bracket;

typedef struct {
    Span text;
    const Labels *labels;
    Marks *marks;
    Delimiter *delimiters;
    size_t delimiter_count;
    size_t delimiter_capacity;
    Bracket *brackets;
    size_t bracket_count;
    size_t bracket_capacity;
    size_t last_link; /* where it starts; links do not nest, so no earlier bracket opens one */
    Buffer label;

    /* These keep a search that fails from being made again. */
    size_t last_backticks[LONGEST_CODE_FENCE + 1]; /* by the run's length */
    bool lacks_closer[COUNT_OF(asides)];
    size_t mailbox_end;

    bool failed;
    Error *err;
} Scanner;

static void fold_label(Span label, Buffer *out)
{
    buffer_resize(out, 0);
    label = span_trim(label);
    for (size_t at = 0; at < label.size; at = char_end(label, at)) {
        if (is_one_of(label.data[at], BLANKS)) {
            at = md_skip_all(label, at, BLANKS);
            buffer_append_text(out, " ");
        }
        utf8proc_uint8_t bytes[4];
        const int32_t code = utf8proc_tolower(utf8proc_toupper(char_at(label, at)));
        buffer_append(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
    }
}

static int compare_labels(const void *left, const void *right)
{
    return span_compare(*(const Span *)left, *(const Span *)right);
}

bool markdown_index_labels(Labels *labels, Arena *arena, Error *err)
{
    Buffer folded = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < labels->count; i++) {
        fold_label(labels->items[i], &folded);
        labels->items[i] =
            (Span){arena_copy(arena, buffer_text(&folded), folded.size, err), folded.size};
        ok = labels->items[i].data && buffer_check(&folded, err);
    }
    buffer_free(&folded);
    if (ok && labels->count > 0)
        qsort(labels->items, labels->count, sizeof(Span), compare_labels);
    return ok;
}

/* The offsets are those of the label with its brackets. */
static bool is_defined(Scanner *scanner, size_t start, size_t end)
{
    const Labels *labels = scanner->labels;
    fold_label(span_slice(scanner->text, start + 1, end - 1), &scanner->label);
    const Span key = {buffer_text(&scanner->label), scanner->label.size};
    return labels->count > 0 &&
           bsearch(&key, labels->items, labels->count, sizeof key, compare_labels);
}

/* Gives `end`, and adds nothing if that is 0. */
static size_t add_mark(Scanner *scanner, MarkKind kind, size_t start, size_t end)
{
    Marks *marks = scanner->marks;
    if (end && ARRAY_RESERVE(marks->items, marks->capacity, marks->count + 1, scanner->err))
        marks->items[marks->count++] = (Mark){kind, start, end};
    else if (end)
        scanner->failed = true;
    return end;
}

static bool can_pair(const Delimiter *opener, const Delimiter *closer)
{
    if (opener->sign != closer->sign)
        return false;
    if (opener->sign == '~')
        return opener->length == closer->length;
    return !(opener->closes || closer->opens) || (opener->length + closer->length) % 3 != 0 ||
           closer->length % 3 == 0;
}

/* Pairs the delimiters from `first` on, and drops them. Openers are stacked in their place. */
static void match_emphasis(Scanner *scanner, size_t first)
{
    if (first == scanner->delimiter_count)
        return;
    Delimiter *stack = scanner->delimiters + first;
    size_t height = 0;
    size_t floors[3 * 3 * 2] = {0}; /* for each kind of closer, below which it has no opener */
    for (size_t i = first; i < scanner->delimiter_count; i++) {
        Delimiter run = scanner->delimiters[i];
        const size_t sign = run.sign == '*' ? 0 : run.sign == '_' ? 1 : 2;
        size_t *floor = &floors[(sign * 3 + run.length % 3) * 2 + run.opens];
        while (run.closes && run.start < run.end) {
            size_t above = height;
            while (above > *floor && !can_pair(&stack[above - 1], &run))
                above--;
            if (above == *floor) {
                *floor = height;
                break;
            }
            Delimiter *opener = &stack[above - 1];
            const size_t used =
                size_min(2, size_min(opener->end - opener->start, run.end - run.start));
            opener->end -= used;
            add_mark(scanner, MARK_OPEN, opener->end, opener->end + used);
            add_mark(scanner, MARK_CLOSE, run.start, run.start + used);
            run.start += used;
            height = above - (opener->start == opener->end);
            for (size_t k = 0; k < COUNT_OF(floors); k++)
                floors[k] = size_min(floors[k], height);
        }
        if (run.opens && run.start < run.end)
            stack[height++] = run;
    }
    scanner->delimiter_count = first;
}

static size_t scan_delimiter(Scanner *scanner, size_t at)
{
    const Span text = scanner->text;
    const char sign = text.data[at];
    const size_t end = md_run_end(text, at);
    if (sign == '~' && end - at > 2)
        return end;
    /* On GitHub, emphasis looks past tildes for its neighbours. */
    size_t left = at;
    while (byte_at(text, left - 1) == '~')
        left--;
    const Flank before = md_flank_before(text, left);
    const Flank after = md_flank_at(text, md_skip_all(text, end, "~"));
    const bool is_in_word = before == FLANK_WORD && after == FLANK_WORD;
    if (sign == '_' && is_in_word)
        return end;
    if (!ARRAY_RESERVE(scanner->delimiters, scanner->delimiter_capacity,
                       scanner->delimiter_count + 1, scanner->err)) {
        scanner->failed = true;
        return end;
    }
    scanner->delimiters[scanner->delimiter_count++] = (Delimiter){
        .start = at,
        .end = end,
        .length = end - at,
        .sign = sign,
        .opens = after == FLANK_WORD || (after == FLANK_PUNCTUATION && before != FLANK_WORD),
        .closes = before == FLANK_WORD || (before == FLANK_PUNCTUATION && after != FLANK_WORD),
    };
    return end;
}

static size_t open_bracket(Scanner *scanner, size_t at, bool is_image)
{
    const size_t footnote = md_footnote_end(scanner->text, at + is_image);
    if (footnote && !md_link_target_end(scanner->text, footnote))
        return add_mark(scanner, MARK_OPAQUE, at + is_image, footnote);
    if (ARRAY_RESERVE(scanner->brackets, scanner->bracket_capacity, scanner->bracket_count + 1,
                      scanner->err))
        scanner->brackets[scanner->bracket_count++] =
            (Bracket){at + is_image, scanner->delimiter_count, is_image};
    else
        scanner->failed = true;
    return at + is_image + 1;
}

/* The end of a link whose text, with its brackets, has these offsets. */
static size_t link_end(Scanner *scanner, size_t start, size_t end)
{
    const size_t target = md_link_target_end(scanner->text, end);
    if (target)
        return target;
    const size_t label = md_label_end(scanner->text, end);
    if (label > end + 2)
        return is_defined(scanner, end, label) ? label : 0;
    if (md_label_end(scanner->text, start) != end || !is_defined(scanner, start, end))
        return 0;
    return label ? label : end;
}

static size_t close_bracket(Scanner *scanner, size_t at)
{
    if (scanner->bracket_count == 0)
        return 0;
    const Bracket opener = scanner->brackets[--scanner->bracket_count];
    const bool may_open = opener.is_image || opener.at >= scanner->last_link;
    const size_t end = may_open ? link_end(scanner, opener.at, at + 1) : 0;
    if (!end)
        return 0;
    match_emphasis(scanner, opener.first_delimiter);
    if (opener.is_image)
        return add_mark(scanner, MARK_OPAQUE, opener.at - 1, end);
    scanner->last_link = opener.at;
    add_mark(scanner, MARK_OPEN, opener.at, opener.at + 1);
    return add_mark(scanner, MARK_CLOSE, at, end);
}

static size_t next_backticks(Span text, size_t at)
{
    return span_find(text, at, span_of("`"));
}

static size_t scan_code(Scanner *scanner, size_t start)
{
    const Span text = scanner->text;
    const size_t length = md_run_end(text, start) - start;
    if (length > LONGEST_CODE_FENCE || scanner->last_backticks[length] <= start)
        return start + length;
    size_t at = next_backticks(text, start + length);
    while (md_run_end(text, at) - at != length)
        at = next_backticks(text, md_run_end(text, at));
    return add_mark(scanner, MARK_OPAQUE, start, at + length);
}

/* A template's tag or a formula on lines of its own is no part of a sentence. */
static size_t add_insert(Scanner *scanner, size_t start, size_t end)
{
    const Span text = scanner->text;
    const size_t next = end ? md_skip_all(text, end, " \t") : 0;
    const bool is_apart = end && md_starts_line(text, start) &&
                          (next == text.size || is_one_of(text.data[next], "\r\n"));
    return add_mark(scanner, is_apart ? MARK_BREAK : MARK_OPAQUE, start, end);
}

static size_t scan_html(Scanner *scanner, size_t at)
{
    const Span text = scanner->text;
    for (size_t i = 0; i < COUNT_OF(asides); i++) {
        if (scanner->lacks_closer[i] || !md_has_at(text, at, asides[i].opener))
            continue;
        const size_t closer = span_find(text, at + 2, span_of(asides[i].closer));
        if (closer < text.size)
            return add_mark(scanner, MARK_POINT, at, closer + strlen(asides[i].closer));
        scanner->lacks_closer[i] = true;
    }
    return add_mark(scanner, MARK_TAG, at, md_tag_end(text, at));
}

static size_t scan_address(Scanner *scanner, size_t at)
{
    const Span text = scanner->text;
    if (scanner->bracket_count > 0 || !md_is_ascii_alnum(text.data[at]))
        return 0;
    size_t end = is_one_of(text.data[at], "hHfFw") ? md_bare_url_end(text, at) : 0;
    if (!end && at >= scanner->mailbox_end) {
        scanner->mailbox_end = md_mailbox_end(text, at);
        end = md_mail_host_end(text, scanner->mailbox_end);
    }
    return add_mark(scanner, MARK_OPAQUE, at, end);
}

/* A hard break takes in the next line's indentation. */
static size_t scan_break(Scanner *scanner, size_t at, size_t signs_end)
{
    if (!is_one_of(byte_at(scanner->text, signs_end), "\r\n"))
        return 0;
    return add_mark(scanner, MARK_BREAK, at, md_skip_all(scanner->text, signs_end, BLANKS));
}

/* The line that starts an alert, or a callout of a documentation site. */
static size_t scan_callout(Scanner *scanner, size_t at)
{
    const Span text = scanner->text;
    if (md_has_at(text, at, "[!") && at == 0) {
        const size_t end = md_label_end(text, at);
        const bool is_link = is_one_of(byte_at(text, end), "([");
        return add_mark(scanner, MARK_BREAK, at, is_link ? 0 : end);
    }
    const bool is_fence = md_has_at(text, at, ":::") || md_has_at(text, at, "!!! ");
    return is_fence && md_starts_line(text, at)
               ? add_mark(scanner, MARK_BREAK, at, source_line_end(text, at))
               : 0;
}

/* Gives the end of what starts at `at`, or 0 for a byte of text. */
static size_t scan_markdown(Scanner *scanner, size_t at)
{
    const Span text = scanner->text;
    const char next = byte_at(text, at + 1);
    size_t end = is_one_of(text.data[at], "[:!") ? scan_callout(scanner, at) : 0;
    if (end)
        return end;
    switch (text.data[at]) {
    case '\\':
        return md_is_ascii_punctuation(next) ? at + 2 : scan_break(scanner, at, at + 1);
    case ' ':
        end = md_run_end(text, at);
        return next == ' ' ? size_max(end, scan_break(scanner, at, end)) : end;
    case '`':
        return scan_code(scanner, at);
    case '*':
    case '_':
    case '~':
        return scan_delimiter(scanner, at);
    case '!':
        return next == '[' ? open_bracket(scanner, at, true) : 0;
    case '[':
        return open_bracket(scanner, at, false);
    case ']':
        return close_bracket(scanner, at);
    case '<':
        end = add_mark(scanner, MARK_OPAQUE, at, md_autolink_end(text, at));
        return end ? end : scan_html(scanner, at);
    case '{':
        return add_insert(scanner, at, md_template_end(text, at));
    case '$':
        return add_insert(scanner, at, md_maths_end(text, at));
    case ':':
        return add_mark(scanner, MARK_OPAQUE, at, md_emoji_end(text, at));
    default:
        return scan_address(scanner, at);
    }
}

static int compare_marks(const void *left, const void *right)
{
    const Mark *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

bool markdown_find_marks(Span text, const Labels *labels, Marks *marks, Error *err)
{
    Scanner scanner = {.text = text, .labels = labels, .marks = marks, .err = err};
    marks->count = 0;
    for (size_t at = next_backticks(text, 0); at < text.size;) {
        const size_t end = md_run_end(text, at);
        if (end - at <= LONGEST_CODE_FENCE)
            scanner.last_backticks[end - at] = at;
        at = next_backticks(text, end);
    }
    for (size_t at = 0; at < text.size && !scanner.failed;)
        at = size_max(at + 1, scan_markdown(&scanner, at));
    match_emphasis(&scanner, 0);
    if (marks->count > 0)
        qsort(marks->items, marks->count, sizeof(Mark), compare_marks);
    const bool ok = !scanner.failed && buffer_check(&scanner.label, err);
    mem_free(scanner.delimiters);
    mem_free(scanner.brackets);
    buffer_free(&scanner.label);
    return ok;
}

bool markdown_find_html_marks(Span text, Marks *marks, Error *err)
{
    Scanner scanner = {.marks = marks, .err = err};
    HtmlScanner html = {.source = text};
    marks->count = 0;
    while (html.at < text.size) {
        const size_t start = html.at;
        const HtmlTokenKind kind = html_next_token(&html).kind;
        if (kind == HTML_START_TAG || kind == HTML_END_TAG)
            add_mark(&scanner, MARK_TAG, start, html.at);
        else if (kind != HTML_TEXT)
            add_mark(&scanner, MARK_BREAK, start, html.at);
    }
    return !scanner.failed;
}
