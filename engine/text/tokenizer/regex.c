#include "engine/text/tokenizer/regex.h"

#include "engine/base/buffer.h"
#include "engine/base/memory.h"

typedef struct {
    PCRE2_UCHAR text[160];
} Reason;

static Reason reason_for(int code)
{
    Reason reason;
    pcre2_get_error_message(code, reason.text, sizeof reason.text);
    return reason;
}

/* PCRE2's \s also takes U+180E, which the tokenizers library's does not. */
static void spell_out_spaces(const char *source, Buffer *out)
{
    for (const char *at = source; *at;) {
        const size_t size = at[0] == '\\' && at[1] ? 2 : 1;
        if (size == 2 && (at[1] == 's' || at[1] == 'S'))
            buffer_append_text(out, at[1] == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
        else
            buffer_append(out, at, size);
        at += size;
    }
}

pcre2_code *pattern_compile(const char *source, bool literal, Error *err)
{
    Buffer spelled = {0};
    if (literal)
        buffer_append_text(&spelled, source);
    else
        spell_out_spaces(source, &spelled);

    pcre2_code *pattern = NULL;
    if (buffer_check(&spelled, err)) {
        const uint32_t options =
            literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
        int code;
        PCRE2_SIZE offset;
        pattern = pcre2_compile((PCRE2_SPTR)buffer_text(&spelled), spelled.size,
                                PCRE2_UTF | options, &code, &offset, NULL);
        if (pattern)
            pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE); /* if refused, PCRE2 interprets */
        else
            error_format(err, ERR_UNSUPPORTED, "pattern '%s': %s", source, reason_for(code).text);
    }
    buffer_free(&spelled);
    return pattern;
}

bool pattern_find(const pcre2_code *pattern, pcre2_match_data **scratch, Span text, size_t from,
                  size_t *start, size_t *end, Error *err)
{
    if (!*scratch)
        *scratch = pcre2_match_data_create(1, NULL);
    if (!*scratch)
        return error_set(err, ERR_NO_MEMORY, "out of memory");

    const int code = pcre2_match(pattern, (PCRE2_SPTR)text.data, text.size, from,
                                 PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, *scratch, NULL);
    if (code < 0 && code != PCRE2_ERROR_NOMATCH)
        return error_set(err, ERR_INVALID, "the tokenizer's pattern cannot split this text: %s",
                         reason_for(code).text);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(*scratch);
    *start = code < 0 ? text.size : bounds[0];
    *end = code < 0 ? text.size : bounds[1];
    return true;
}
