#include "engine/ops/text/pattern.h"

#include "engine/base/sizes.h"

typedef struct {
    PCRE2_UCHAR text[160];
} Reason;

static Reason reason_for(int code)
{
    Reason reason;
    pcre2_get_error_message(code, reason.text, sizeof reason.text);
    return reason;
}

static void *take_from_arena(size_t size, void *arena)
{
    return arena_alloc(arena, 1, size, &(Error){0});
}

static void *take_from_matcher(size_t size, void *context)
{
    Matcher *matcher = context;
    const size_t start = round_up(matcher->used, alignof(max_align_t));
    if (size > sizeof matcher->memory - start)
        return NULL;
    matcher->used = start + size;
    return matcher->memory + start;
}

static void keep(void *memory, void *context)
{
    (void)memory, (void)context;
}

const pcre2_code *text_pattern_compile(Bytes source, Arena *arena, Error *err)
{
    pcre2_general_context *memory = pcre2_general_context_create(take_from_arena, keep, arena);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int code = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    const pcre2_code *pattern =
        context ? pcre2_compile((PCRE2_SPTR)source.data, source.size,
                                PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C, &code,
                                &offset, context)
                : NULL;
    uint32_t references = 0;
    if (pattern)
        pcre2_pattern_info(pattern, PCRE2_INFO_BACKREFMAX, &references);
    if (pattern && references == 0)
        return pattern;
    const bool lacks_memory = !context || code == PCRE2_ERROR_HEAP_FAILED;
    error_format(err, lacks_memory ? ERR_NO_MEMORY : ERR_UNSUPPORTED, "pattern '%.200s': %s",
                 source.data,
                 pattern ? "back references are unsupported" : (char *)reason_for(code).text);
    return NULL;
}

void matcher_init(Matcher *matcher)
{
    matcher->used = 0;
    matcher->match =
        pcre2_match_data_create(1, pcre2_general_context_create(take_from_matcher, keep, matcher));
}

bool matcher_find(Matcher *matcher, const pcre2_code *pattern, Bytes text, size_t from,
                  uint32_t options, Bytes *found, Error *err)
{
    const char *data = text.size > 0 ? text.data : "";
    const int code =
        pcre2_dfa_match(pattern, (PCRE2_SPTR)data, text.size, from, options | PCRE2_NO_UTF_CHECK,
                        matcher->match, NULL, matcher->states, COUNT_OF(matcher->states));
    *found = (Bytes){0};
    if (code < 0)
        return code == PCRE2_ERROR_NOMATCH ||
               error_set(err, ERR_INVALID, "its pattern cannot be matched: %s",
                         reason_for(code).text);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->match);
    *found = (Bytes){data + bounds[0], bounds[1] - bounds[0]};
    return true;
}
