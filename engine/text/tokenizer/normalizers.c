#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/text/ascii.h"
#include "engine/text/tokenizer/charsmap.h"
#include "engine/text/tokenizer/encoding_chain.h"

enum {
    LONGEST_WHOLE_GRAPHEME = 5,
    LONGEST_DECOMPOSITION = 18,
    DOTTED_CAPITAL_I = 0x130, /* the one letter whose lower case is two characters */
    COMBINING_DOT = 0x307,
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

/* The new characters stand for the old ones in turn, and any more for the last. */
static void replace_characters(const Rewrite *out, Span old, Span new)
{
    size_t source = 0;
    for (size_t at = 0; at < new.size; at = char_end(new, at)) {
        rewrite_put(out, span_slice(new, at, char_end(new, at)), old.data + source);
        if (char_end(old, source) < old.size)
            source = char_end(old, source);
    }
}

/* As the tokenizers library has it: a short grapheme is replaced whole by the rule for its shortest
 * prefix, and any other goes character by character. */
bool normalize_charsmap(const Step *step, Span text, Encoding *encoding)
{
    const Rewrite out = rewrite_begin(step, encoding);
    size_t copied = 0;
    for (size_t at = 0, cluster_end = 0, end; at < text.size; at = end) {
        Span replacement;
        const bool starts_cluster = at == cluster_end;
        if (starts_cluster)
            cluster_end = grapheme_end(text, at);
        const bool whole = starts_cluster && cluster_end - at <= LONGEST_WHOLE_GRAPHEME;
        end = whole ? cluster_end : char_end(text, at);
        if (charsmap_match(step->data, span_slice(text, at, end), MATCH_SHORTEST, &replacement)) {
            rewrite_keep(&out, span_slice(text, copied, at));
            replace_characters(&out, span_slice(text, at, end), replacement);
            copied = end;
        } else {
            end = char_end(text, at);
        }
    }
    rewrite_keep(&out, span_from(text, copied));
    return rewrite_forward(&out);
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

static size_t decompose(int32_t code, int form, int32_t parts[LONGEST_DECOMPOSITION])
{
    const utf8proc_option_t options =
        (utf8proc_option_t)form | UTF8PROC_STABLE | UTF8PROC_DECOMPOSE;
    return (size_t)utf8proc_decompose_char(code, parts, LONGEST_DECOMPOSITION, options, NULL);
}

bool unicode_normalize(Span text, int form, Buffer *out, Error *err)
{
    if (span_is_ascii(text)) {
        buffer_append(out, text.data, text.size);
        return buffer_check(out, err);
    }
    const utf8proc_option_t options = (utf8proc_option_t)form | UTF8PROC_STABLE;
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        int32_t parts[LONGEST_DECOMPOSITION];
        buffer_append(out, parts, decompose(char_at(text, at), form, parts) * sizeof *parts);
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

/* Both texts decompose into as many parts. A new character comes from where its first part does. */
static void trace_normal_form(const Rewrite *out, Span old, int form)
{
    const Span new = {out->text->data, out->text->size};
    int32_t parts[LONGEST_DECOMPOSITION];
    size_t source = 0, next = 0, old_parts = 0, new_parts = 0;
    for (size_t at = 0; at < new.size; at = char_end(new, at)) {
        for (; old_parts <= new_parts && next < old.size; next = char_end(old, next)) {
            source = next;
            old_parts += decompose(char_at(old, source), form, parts);
        }
        rewrite_trace(out, char_end(new, at) - at, old.data + source);
        new_parts += decompose(char_at(new, at), form, parts);
    }
}

bool normalize_unicode(const Step *step, Span text, Encoding *encoding)
{
    if (span_is_ascii(text))
        return step_forward(step, text, encoding);
    const Rewrite out = rewrite_begin(step, encoding);
    if (!unicode_normalize(text, step->options, out.text, encoding->err))
        return false;
    if (out.origins)
        trace_normal_form(&out, text, step->options);
    return rewrite_forward(&out);
}

bool normalize_replace(const Step *step, Span text, Encoding *encoding)
{
    const Rewrite out = rewrite_begin(step, encoding);
    for (size_t at = 0, start, end; at < text.size; at = end) {
        if (!pattern_find(step->compiled, &encoding->match, text, at, &start, &end, encoding->err))
            return false;
        rewrite_keep(&out, span_slice(text, at, start));
        if (start < end)
            rewrite_put(&out, span_of(step->content), text.data + end - 1);
    }
    return rewrite_forward(&out);
}

bool normalize_prepend(const Step *step, Span text, Encoding *encoding)
{
    const Rewrite out = rewrite_begin(step, encoding);
    rewrite_put(&out, span_of(step->content), text.data);
    rewrite_keep(&out, text);
    return rewrite_forward(&out);
}

/* What a normalizer makes of one character. */
typedef struct {
    int32_t codes[3];
    size_t count;
} Mapped;

static void put_mapped(const Rewrite *out, Mapped mapped, const char *old)
{
    for (size_t i = 0; i < mapped.count; i++) {
        utf8proc_uint8_t bytes[4];
        const size_t size = (size_t)utf8proc_encode_char(mapped.codes[i], bytes);
        rewrite_put(out, (Span){(const char *)bytes, size}, old);
    }
}

static inline bool map_characters(const Step *step, Span text, Encoding *encoding,
                                  Mapped (*map)(int32_t code, int options))
{
    const Rewrite out = rewrite_begin(step, encoding);
    size_t copied = 0;
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        const Mapped mapped = map(code, step->options);
        if (mapped.count == 1 && mapped.codes[0] == code)
            continue;
        rewrite_keep(&out, span_slice(text, copied, at));
        put_mapped(&out, mapped, text.data + at);
        copied = char_end(text, at);
    }
    if (copied == 0)
        return step_forward(step, text, encoding);
    rewrite_keep(&out, span_from(text, copied));
    return rewrite_forward(&out);
}

static Mapped lowercase(int32_t code, int options)
{
    (void)options;
    if (code < 0x80)
        return (Mapped){{code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code}, 1};
    return (Mapped){{utf8proc_tolower(code), COMBINING_DOT}, code == DOTTED_CAPITAL_I ? 2 : 1};
}

bool normalize_lowercase(const Step *step, Span text, Encoding *encoding)
{
    return map_characters(step, text, encoding, lowercase);
}

void unicode_lowercase(Span text, Buffer *out)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at))
        put_mapped(&(Rewrite){.text = out}, lowercase(char_at(text, at), 0), text.data + at);
}

static Mapped unless_mark(int32_t code, int options)
{
    (void)options;
    return (Mapped){{code}, code < 0x80 || utf8proc_category(code) != UTF8PROC_CATEGORY_MN};
}

bool normalize_unmarked(const Step *step, Span text, Encoding *encoding)
{
    return map_characters(step, text, encoding, unless_mark);
}

static bool is_ideograph(int32_t code)
{
    static const int32_t blocks[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                        {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                        {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < COUNT_OF(blocks) && code >= blocks[i][0]; i++) {
        if (code <= blocks[i][1])
            return true;
    }
    return false;
}

static bool is_unprintable(int32_t code)
{
    if (code == '\t' || code == '\n' || code == '\r')
        return false;
    const utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_CO || code == 0xFFFD;
}

static Mapped as_bert_reads(int32_t code, int options)
{
    if (code >= ' ' && code <= '~')
        return (Mapped){{code}, 1};
    if (options & BERT_IDEOGRAPHS && is_ideograph(code))
        return (Mapped){{' ', code, ' '}, 3};
    if (options & BERT_CLEAN)
        return (Mapped){{char_is_space(code) ? ' ' : code}, !is_unprintable(code)};
    return (Mapped){{code}, 1};
}

bool normalize_bert(const Step *step, Span text, Encoding *encoding)
{
    return map_characters(step, text, encoding, as_bert_reads);
}

bool normalize_strip(const Step *step, Span text, Encoding *encoding)
{
    const size_t start = step->options & STRIP_LEFT ? spaces_end(text, 0) : 0;
    const size_t end =
        step->options & STRIP_RIGHT ? spaces_start(text, start, text.size) : text.size;
    encoding->past_start |= start > 0;
    return step_forward(step, span_slice(text, start, end), encoding);
}
