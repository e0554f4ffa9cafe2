#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/text/tokenizer/charsmap.h"
#include "engine/text/tokenizer/encoding_chain.h"

enum {
    LONGEST_WHOLE_GRAPHEME = 5,
    LONGEST_DECOMPOSITION = 18,
    DOTTED_CAPITAL_I = 0x130, /* the one letter whose lower case is two characters */
};

static size_t grapheme_end(Span text, size_t at)
{
    utf8proc_int32_t state = 0;
    int32_t previous = char_at(text, at);
    for (at = char_end(text, at); at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        const bool plain = (previous | code) < 0x80 && previous != '\r';
        if (plain || utf8proc_grapheme_break_stateful(previous, code, &state))
            break;
        previous = code;
    }
    return at;
}

/* As the tokenizers library has it: a short grapheme is replaced whole by the rule for its shortest
 * prefix, and any other goes character by character. */
bool normalize_charsmap(const Step *step, Span text, Encoding *encoding)
{
    Buffer *out = step_scratch(step, encoding);
    size_t copied = 0;
    for (size_t at = 0, cluster_end = 0, end; at < text.size; at = end) {
        Span replacement;
        const bool starts_cluster = at == cluster_end;
        if (starts_cluster)
            cluster_end = grapheme_end(text, at);
        const bool whole = starts_cluster && cluster_end - at <= LONGEST_WHOLE_GRAPHEME;
        end = whole ? cluster_end : char_end(text, at);
        if (charsmap_match(step->data, span_slice(text, at, end), MATCH_SHORTEST, &replacement)) {
            buffer_append(out, text.data + copied, at - copied);
            buffer_append(out, replacement.data, replacement.size);
            copied = end;
        } else {
            end = char_end(text, at);
        }
    }
    buffer_append(out, text.data + copied, text.size - copied);
    return step_forward_buffer(step, out, encoding);
}

static uint64_t combining_class(int32_t code)
{
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* A stable sort by combining class. utf8proc's own takes quadratic time. */
static bool sort_marks(int32_t *marks, size_t count, Error *err)
{
    uint64_t *keys = mem_alloc(count, sizeof *keys, err);
    if (!keys)
        return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = combining_class(marks[i]) << 56 | i << 21 | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] & 0x1FFFFF);
    free(keys);
    return true;
}

static bool is_ascii(Span text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] & 0x80)
            return false;
    }
    return true;
}

bool unicode_normalize(Span text, int form, Buffer *out, Error *err)
{
    if (is_ascii(text)) {
        buffer_append(out, text.data, text.size);
        return buffer_check(out, err);
    }
    const utf8proc_option_t options = (utf8proc_option_t)form | UTF8PROC_STABLE;
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        int32_t parts[LONGEST_DECOMPOSITION];
        const utf8proc_ssize_t count = utf8proc_decompose_char(
            char_at(text, at), parts, LONGEST_DECOMPOSITION, options | UTF8PROC_DECOMPOSE, NULL);
        buffer_append(out, parts, (size_t)count * sizeof *parts);
    }
    if (!buffer_check(out, err))
        return false;

    int32_t *codes = (void *)out->data;
    const size_t count = out->size / sizeof *codes;
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(codes[end]) != 0)
            end++;
        if (end - start > 1 && !sort_marks(codes + start, end - start, err))
            return false;
    }
    buffer_resize(out, (size_t)utf8proc_reencode(codes, (utf8proc_ssize_t)count, options));
    return true;
}

bool normalize_unicode(const Step *step, Span text, Encoding *encoding)
{
    if (is_ascii(text))
        return step_forward(step, text, encoding);
    Buffer *out = step_scratch(step, encoding);
    return unicode_normalize(text, step->options, out, encoding->err) &&
           step_forward_buffer(step, out, encoding);
}

bool normalize_replace(const Step *step, Span text, Encoding *encoding)
{
    Buffer *out = step_scratch(step, encoding);
    for (size_t at = 0, start, end; at < text.size; at = end) {
        if (!pattern_find(step->compiled, &encoding->match, text, at, &start, &end, encoding->err))
            return false;
        buffer_append(out, text.data + at, start - at);
        if (start < end)
            buffer_append_text(out, step->content);
    }
    return step_forward_buffer(step, out, encoding);
}

bool normalize_prepend(const Step *step, Span text, Encoding *encoding)
{
    Buffer *out = step_scratch(step, encoding);
    buffer_append_text(out, step->content);
    buffer_append(out, text.data, text.size);
    return step_forward_buffer(step, out, encoding);
}

bool normalize_lowercase(const Step *step, Span text, Encoding *encoding)
{
    Buffer *out = step_scratch(step, encoding);
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        utf8proc_uint8_t bytes[4];
        buffer_append(out, bytes, (size_t)utf8proc_encode_char(utf8proc_tolower(code), bytes));
        if (code == DOTTED_CAPITAL_I)
            buffer_append_text(out, "\u0307");
    }
    return step_forward_buffer(step, out, encoding);
}

bool normalize_strip(const Step *step, Span text, Encoding *encoding)
{
    const size_t start = step->options & STRIP_LEFT ? spaces_end(text, 0) : 0;
    const size_t end =
        step->options & STRIP_RIGHT ? spaces_start(text, start, text.size) : text.size;
    encoding->past_start |= start > 0;
    return step_forward(step, span_slice(text, start, end), encoding);
}
