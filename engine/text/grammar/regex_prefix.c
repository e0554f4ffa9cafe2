#include "engine/text/grammar/regex_prefix.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

enum {
    MOST_SOURCE_BYTES = 16384,
    /* A text that takes more counts as one that cannot match, as it mostly is. */
    MOST_BACKTRACKS = 50000,
    MOST_HEAP_KIB = 4096,
};

static pcre2_code *compile(const char *source, Error *err)
{
    const uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY |
                             PCRE2_ALT_BSUX | PCRE2_NEVER_BACKSLASH_C;
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, options, &problem, &offset, NULL);
    if (code)
        return code;
    PCRE2_UCHAR reason[160];
    pcre2_get_error_message(problem, reason, sizeof reason);
    error_format(err, problem == PCRE2_ERROR_HEAP_FAILED ? ERR_NO_MEMORY : ERR_INVALID,
                 "%s at byte %zu", (const char *)reason, offset);
    return NULL;
}

static void list_letters(Span source, Buffer *out)
{
    for (size_t at = 0; at < source.size; at = char_end(source, at)) {
        const char *text = source.data + at;
        int32_t code = char_at(source, at);
        const size_t digits = code != '\\' ? 0 : text[1] == 'u' ? 4 : text[1] == 'x' ? 2 : 0;
        if (digits > 0 && strspn(text + 2, "0123456789abcdefABCDEF") >= digits) {
            char hex[5] = {0};
            code = (int32_t)strtol(memcpy(hex, text + 2, digits), NULL, 16);
        }
        utf8proc_uint8_t bytes[4];
        if (code >= 0x80 && utf8proc_codepoint_valid(code))
            buffer_append(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
    }
}

bool whole_regex_compile(WholeRegex *out, const char *source, Error *err)
{
    if (strlen(source) > MOST_SOURCE_BYTES)
        return error_set(err, ERR_INVALID, "it has %zu bytes, and the limit is %d", strlen(source),
                         MOST_SOURCE_BYTES);
    /* PCRE2 would read the first as text, and the second could end a match early. */
    if (strstr(source, "{,") && !strstr(source, "\\{,"))
        return error_set(err, ERR_UNSUPPORTED, "write {0,n} for {,n}");
    if (strstr(source, "(*ACCEPT"))
        return error_set(err, ERR_UNSUPPORTED, "(*ACCEPT) is not supported");

    /* Alone first, so that its own brackets must balance. */
    pcre2_code *alone = compile(source, err);
    char *whole = alone ? mem_printf(err, "(?:%s)\\z", source) : NULL;
    out->code = whole ? compile(whole, err) : NULL;
    pcre2_code_free(alone);
    free(whole);
    if (!out->code)
        return false;
    out->limits = pcre2_match_context_create(NULL);
    if (!out->limits)
        return error_set(err, ERR_NO_MEMORY, "out of memory");
    pcre2_set_match_limit(out->limits, MOST_BACKTRACKS);
    pcre2_set_heap_limit(out->limits, MOST_HEAP_KIB);
    list_letters(span_of(source), &out->letters);
    return buffer_check(&out->letters, err);
}

void whole_regex_free(WholeRegex *regex)
{
    pcre2_code_free(regex->code);
    pcre2_match_context_free(regex->limits);
    buffer_free(&regex->letters);
}

/* Of a text that is valid UTF-8. */
static bool matches(const WholeRegex *regex, RegexPrefix *prefix, uint32_t options)
{
    if (!prefix->scratch)
        prefix->scratch = pcre2_match_data_create(1, NULL);
    Buffer *text = &prefix->text;
    const int result =
        prefix->scratch ? pcre2_match(regex->code, (PCRE2_SPTR)buffer_text(text), text->size, 0,
                                      options | PCRE2_NO_UTF_CHECK, prefix->scratch, regex->limits)
                        : PCRE2_ERROR_NOMEMORY;
    text->failed |= result == PCRE2_ERROR_NOMEMORY;
    return result >= 0 || result == PCRE2_ERROR_PARTIAL;
}

/* Whether the text can match if its last character, which starts at `start`, ends with `rest`. */
static bool matches_with(const WholeRegex *regex, RegexPrefix *prefix, size_t start, Span rest)
{
    Buffer *text = &prefix->text;
    const size_t size = text->size;
    buffer_append(text, rest.data, rest.size);
    const size_t added = text->size - start;
    const bool ok = !text->failed && utf8_valid_prefix(text->data + start, added) == added &&
                    matches(regex, prefix, PCRE2_PARTIAL_HARD);
    buffer_resize(text, size);
    return ok;
}

/* An unfinished character is tried with a few endings, and as each that the pattern names. One that
 * passes is tried again after its next byte, so it leads to no dead end. */
static bool can_finish_character(const WholeRegex *regex, RegexPrefix *prefix, size_t start)
{
    static const char *const endings[] = {"\xA0\xA0\xA0", "\x81\x81\x81", "\x98\x98\x98"};
    const unsigned char lead = (unsigned char)prefix->text.data[start];
    const size_t size = 2 + (lead >= 0xE0) + (lead >= 0xF0);
    const size_t known = prefix->text.size - start;
    if (lead < 0xC2 || known >= size)
        return false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (matches_with(regex, prefix, start, (Span){endings[i], size - known}))
            return true;
    }
    const Span letters = {regex->letters.data, regex->letters.size};
    for (size_t at = 0; at < letters.size; at = char_end(letters, at)) {
        if (span_starts_with(span_from(letters, at), (Span){prefix->text.data + start, known}) &&
            matches_with(regex, prefix, start, span_slice(letters, at + known, at + size)))
            return true;
    }
    return false;
}

bool regex_prefix_read(const WholeRegex *regex, RegexPrefix *prefix, Span bytes)
{
    if (bytes.size == 0 || prefix->is_dead)
        return !prefix->is_dead;
    Buffer *text = &prefix->text;
    buffer_append(text, bytes.data, bytes.size);
    prefix->is_dead = text->failed;
    /* No one means other control characters by a class, and engines differ on them. */
    for (size_t i = 0; i < bytes.size; i++) {
        const unsigned char byte = (unsigned char)bytes.data[i];
        prefix->is_dead |= byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
    }
    if (prefix->is_dead)
        return false;
    prefix->valid_size +=
        utf8_valid_prefix(text->data + prefix->valid_size, text->size - prefix->valid_size);
    prefix->is_dead = prefix->valid_size == text->size
                          ? !matches(regex, prefix, PCRE2_PARTIAL_HARD)
                          : !can_finish_character(regex, prefix, prefix->valid_size);
    return !prefix->is_dead;
}

bool regex_prefix_is_whole(const WholeRegex *regex, RegexPrefix *prefix)
{
    return !prefix->is_dead && prefix->valid_size == prefix->text.size && matches(regex, prefix, 0);
}

void regex_prefix_copy(RegexPrefix *to, const RegexPrefix *from)
{
    buffer_resize(&to->text, 0);
    buffer_append(&to->text, buffer_text(&from->text), from->text.size);
    to->valid_size = to->text.failed ? 0 : from->valid_size;
    to->is_dead = from->is_dead || to->text.failed;
}

void regex_prefix_free(RegexPrefix *prefix)
{
    buffer_free(&prefix->text);
    pcre2_match_data_free(prefix->scratch);
}
