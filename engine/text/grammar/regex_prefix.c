#include "engine/text/grammar/regex_prefix.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

enum {
    MOST_SOURCE_BYTES = 16384,
    /* A text that takes more steps than it may counts as one that cannot match, as it mostly is. */
    MOST_STEPS = 1000000,
    FIRST_STEPS = 64,
    CODE_BYTES_IN_A_STEP = 4,
    MOST_HEAP_KIB = 4096,
};

/* What a pattern has that PCRE2 can read in two ways. */
typedef struct {
    bool has_u_escape;    /* \u20ac, which needs PCRE2_ALT_BSUX */
    bool has_long_escape; /* \x{20ac} or \U000020ac, which that would read as plain letters */
    bool has_open_count;  /* {,3}, which only some versions read as a count */
} Survey;

static const char hex_digits[] = "0123456789abcdefABCDEF";

static pcre2_code *compile(const char *source, const Survey *survey, Error *err)
{
    const uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY |
                             PCRE2_NEVER_BACKSLASH_C | (survey->has_u_escape ? PCRE2_ALT_BSUX : 0);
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

/* The character that an escape names by its number, or 0. `text` follows the backslash. */
static int32_t read_escape(const char *text, Survey *survey)
{
    const bool is_braced = text[0] == 'x' && text[1] == '{';
    survey->has_u_escape |= text[0] == 'u';
    survey->has_long_escape |= is_braced || text[0] == 'U';
    if (text[0] != 'u' && text[0] != 'x')
        return 0;
    const char *digits = text + 1 + is_braced;
    char hex[7] = {0};
    const size_t most = is_braced ? sizeof hex - 1 : text[0] == 'u' ? 4 : 2;
    memcpy(hex, digits, size_min(strspn(digits, hex_digits), most));
    return (int32_t)strtol(hex, NULL, 16);
}

/* Also lists the characters past ASCII that it names. */
static Survey survey_pattern(Span source, Buffer *letters)
{
    Survey survey = {0};
    for (size_t at = 0; at < source.size; at = char_end(source, at)) {
        const char *text = source.data + at;
        int32_t code = char_at(source, at);
        if (code == '\\') {
            code = read_escape(text + 1, &survey);
            at += text[1] == '\\' || text[1] == '{';
        } else if (code == '{' && text[1] == ',') {
            const size_t digits = strspn(text + 2, "0123456789");
            survey.has_open_count |= digits > 0 && text[2 + digits] == '}';
        }
        utf8proc_uint8_t bytes[4];
        if (code >= 0x80 && utf8proc_codepoint_valid(code))
            buffer_append(letters, bytes, (size_t)utf8proc_encode_char(code, bytes));
    }
    return survey;
}

bool whole_regex_compile(WholeRegex *out, const char *source, Error *err)
{
    if (strlen(source) > MOST_SOURCE_BYTES)
        return error_set(err, ERR_INVALID, "it has %zu bytes, and the limit is %d", strlen(source),
                         MOST_SOURCE_BYTES);
    if (utf8_valid_prefix(source, strlen(source)) < strlen(source))
        return error_set(err, ERR_INVALID, "it is not UTF-8");
    const Survey survey = survey_pattern(span_of(source), &out->letters);
    if (survey.has_open_count)
        return error_set(err, ERR_UNSUPPORTED, "write {0,n} for {,n}");
    if (survey.has_u_escape && survey.has_long_escape)
        return error_set(err, ERR_UNSUPPORTED, "write each character's number as \\x{20ac}");
    if (strstr(source, "(*ACCEPT")) /* which could end a match early */
        return error_set(err, ERR_UNSUPPORTED, "(*ACCEPT) is not supported");

    /* Alone first, so that its own brackets must balance. */
    pcre2_code *alone = compile(source, &survey, err);
    char *whole = alone ? mem_printf(err, "(?:%s)\\z", source) : NULL;
    out->code = whole ? compile(whole, &survey, err) : NULL;
    pcre2_code_free(alone);
    free(whole);
    if (!out->code)
        return false;
    size_t code_bytes = 0;
    pcre2_pattern_info(out->code, PCRE2_INFO_SIZE, &code_bytes);
    out->steps_per_byte = code_bytes / CODE_BYTES_IN_A_STEP;
    return buffer_check(&out->letters, err);
}

void whole_regex_free(WholeRegex *regex)
{
    pcre2_code_free(regex->code);
    buffer_free(&regex->letters);
}

static int match_within_steps(const WholeRegex *regex, RegexPrefix *prefix, uint32_t options)
{
    if (!prefix->scratch)
        prefix->scratch = pcre2_match_data_create(1, NULL);
    if (!prefix->limits)
        prefix->limits = pcre2_match_context_create(NULL);
    if (!prefix->scratch || !prefix->limits)
        return PCRE2_ERROR_NOMEMORY;
    pcre2_set_heap_limit(prefix->limits, MOST_HEAP_KIB);
    pcre2_set_match_limit(prefix->limits, (uint32_t)prefix->steps);
    prefix->work += prefix->steps;
    return pcre2_match(regex->code, (PCRE2_SPTR)buffer_text(&prefix->text), prefix->text.size, 0,
                       options | PCRE2_NO_UTF_CHECK, prefix->scratch, prefix->limits);
}

/* Of a text that is valid UTF-8. PCRE2 does not say how many steps it took, so they are measured
 * by allowing more and more. Partial matches are many, and so are given up sooner. */
static bool matches(const WholeRegex *regex, RegexPrefix *prefix, uint32_t options)
{
    const size_t linear = regex->steps_per_byte * (prefix->text.size + 1) + FIRST_STEPS;
    const size_t most = options & PCRE2_PARTIAL_HARD ? size_min(linear, MOST_STEPS) : MOST_STEPS;
    prefix->steps = size_min(size_max(prefix->steps, FIRST_STEPS), most);
    int result = match_within_steps(regex, prefix, options);
    while (result == PCRE2_ERROR_MATCHLIMIT && prefix->steps < most) {
        prefix->steps = size_min(2 * prefix->steps, most);
        result = match_within_steps(regex, prefix, options);
    }
    prefix->text.failed |= result == PCRE2_ERROR_NOMEMORY;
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
    to->steps = from->steps;
    to->is_dead = from->is_dead || to->text.failed;
}

void regex_prefix_free(RegexPrefix *prefix)
{
    buffer_free(&prefix->text);
    pcre2_match_data_free(prefix->scratch);
    pcre2_match_context_free(prefix->limits);
}
