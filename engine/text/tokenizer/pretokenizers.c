#include "engine/text/tokenizer/encoding_chain.h"

bool split_whitespace(const Step *step, Span text, Encoding *encoding)
{
    for (size_t at = spaces_end(text, 0), end; at < text.size; at = spaces_end(text, end)) {
        end = word_end(text, at);
        encoding->past_start |= at > 0;
        if (!step_forward(step, span_slice(text, at, end), encoding))
            return false;
    }
    return true;
}

static bool forward_unless(bool dropped, const Step *step, Span text, Encoding *encoding)
{
    encoding->past_start |= dropped && text.size > 0;
    return dropped || step_forward(step, text, encoding);
}

bool split_pattern(const Step *step, Span text, Encoding *encoding)
{
    const bool drop_gaps = step->options & SPLIT_DROP_GAPS;
    const bool drop_matches = step->options & SPLIT_DROP_MATCHES;
    for (size_t at = 0, start, end; at < text.size; at = end) {
        if (!pattern_find(step->compiled, &encoding->match, text, at, &start, &end,
                          encoding->err) ||
            !forward_unless(drop_gaps, step, span_slice(text, at, start), encoding) ||
            !forward_unless(drop_matches, step, span_slice(text, start, end), encoding))
            return false;
    }
    return true;
}

bool split_metaspace(const Step *step, Span text, Encoding *encoding)
{
    const Span mark = span_of(SPACE_MARK);
    const Rewrite out = rewrite_begin(step, encoding);
    const bool prepends = step->prepend == PREPEND_ALWAYS ||
                          (step->prepend == PREPEND_FIRST && !encoding->past_start);
    if (prepends && text.data[0] != ' ' && !span_starts_with(text, mark))
        rewrite_put(&out, mark, text.data);

    size_t copied = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] != ' ' && !span_starts_with(span_from(text, at), mark))
            continue;
        rewrite_keep(&out, span_slice(text, copied, at));
        copied = char_end(text, at);
        if (step->options & METASPACE_SPLIT && !rewrite_forward(&out))
            return false;
        rewrite_put(&out, mark, text.data + at);
    }
    rewrite_keep(&out, span_from(text, copied));
    return rewrite_forward(&out);
}

bool prefix_space(const Step *step, Span text, Encoding *encoding)
{
    const bool adds = step->prepend != PREPEND_NEVER && text.data[0] != ' ';
    return (adds ? normalize_prepend : step_forward)(step, text, encoding);
}

/* In the byte-level alphabet a byte that prints in Latin-1 is itself. The others, in order, are the
 * characters from U+0100. */
enum {
    SHIFTED_CONTROLS = 0x100,                   /* 0x00 to 0x20 */
    SHIFTED_MIDDLE = SHIFTED_CONTROLS + 0x21,   /* 0x7F to 0xA0 */
    SHIFTED_SOFT_HYPHEN = SHIFTED_MIDDLE + 0x22 /* 0xAD */
};

static int32_t char_of_byte(int byte)
{
    if (byte <= 0x20)
        return SHIFTED_CONTROLS + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return SHIFTED_MIDDLE + byte - 0x7F;
    return byte == 0xAD ? SHIFTED_SOFT_HYPHEN : byte;
}

int byte_of_char(int32_t code)
{
    if (code < SHIFTED_CONTROLS)
        return char_of_byte(code) == code ? code : -1;
    if (code < SHIFTED_MIDDLE)
        return code - SHIFTED_CONTROLS;
    if (code < SHIFTED_SOFT_HYPHEN)
        return code - SHIFTED_MIDDLE + 0x7F;
    return code == SHIFTED_SOFT_HYPHEN ? 0xAD : -1;
}

bool spell_bytes(const Step *step, Span text, Encoding *encoding)
{
    const Rewrite out = rewrite_begin(step, encoding);
    char *spelled = buffer_reserve(out.text, 2 * text.size);
    if (!spelled)
        return buffer_check(out.text, encoding->err);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const int32_t code = char_of_byte((unsigned char)text.data[i]);
        if (code >= 0x80)
            spelled[size++] = (char)(0xC0 | code >> 6);
        spelled[size++] = (char)(code < 0x80 ? code : 0x80 | (code & 0x3F));
        if (out.origins)
            rewrite_trace(&out, code < 0x80 ? 1 : 2, text.data + i);
    }
    buffer_resize(out.text, size);
    return rewrite_forward(&out);
}
