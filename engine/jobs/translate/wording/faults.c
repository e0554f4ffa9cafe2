#include "engine/jobs/translate/wording/faults.h"

#include <strings.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"

enum {
    MOST_REMEDIES = 5,
    SLACK_LETTERS = 8, /* short texts vary more */
};

static const struct {
    const char *reason;
    Remedy remedies[MOST_REMEDIES];
} faults[] = {
    [FAULT_UNREADABLE] = {"the model cannot read it", {REMEDY_HIDE_TERMS, REMEDY_AROUND}},
    [FAULT_OVERSIZED] = {"it is too long for the model", {REMEDY_NONE}},
    [FAULT_UNSPELLED] = {"the model could not spell its translation",
                         {REMEDY_BAN_UNKNOWN, REMEDY_RUNNERS_UP, REMEDY_CLAUSES}},
    [FAULT_LOOP] = {"the model repeated itself",
                    {REMEDY_CLAUSES, REMEDY_RECASE, REMEDY_NO_REPEATS}},
    [FAULT_CUT] = {"its translation reached the length limit",
                   {REMEDY_CLAUSES, REMEDY_RECASE, REMEDY_NO_REPEATS}},
    [FAULT_SHORT] = {"its translation was too short to be whole",
                     {REMEDY_CLAUSES, REMEDY_RECASE, REMEDY_RUNNERS_UP, REMEDY_AROUND}},
    [FAULT_LONG] = {"its translation was far longer than it",
                    {REMEDY_CLAUSES, REMEDY_RECASE, REMEDY_NO_REPEATS, REMEDY_RUNNERS_UP}},
    [FAULT_COPIED] = {"the model left it as it was",
                      {REMEDY_RECASE, REMEDY_RUNNERS_UP, REMEDY_CLAUSES, REMEDY_AROUND}},
    [FAULT_INVENTED] = {"the model added what is not in it",
                        {REMEDY_RECASE, REMEDY_RUNNERS_UP, REMEDY_CLAUSES, REMEDY_AROUND}},
    [FAULT_SPAN] = {"the model lost or repeated a protected span",
                    {REMEDY_HIDE_TERMS, REMEDY_RUNNERS_UP, REMEDY_CLAUSES, REMEDY_FORCE,
                     REMEDY_AROUND}},
    [FAULT_ORDER] = {"the model changed the order of its placeholders",
                     {REMEDY_RUNNERS_UP, REMEDY_CLAUSES, REMEDY_ARGUMENTS}},
};

Remedy fault_remedy(Fault fault, unsigned tried)
{
    for (size_t i = 0; i < MOST_REMEDIES; i++) {
        if (!(faults[fault].remedies[i] & tried))
            return faults[fault].remedies[i];
    }
    return REMEDY_NONE;
}

const char *fault_reason(Fault fault)
{
    return faults[fault].reason;
}

/* The most times that a run of tokens follows itself. */
static size_t most_repeats(const Token *tokens, size_t count)
{
    enum {
        LONGEST_RUN = 24
    };
    size_t most = 0;
    for (size_t period = 1; period <= LONGEST_RUN; period++) {
        for (size_t i = period, same = 0; i < count; i++) {
            same = tokens[i] == tokens[i - period] ? same + 1 : 0;
            most = size_max(most, same / period);
        }
    }
    return most;
}

bool has_loop(const TokenList *source, const Token *target, size_t count)
{
    const size_t given = most_repeats(source->ids, source->count);
    return most_repeats(target, count) > given + given / 4 + 2;
}

static bool is_digit_at(Span text, size_t at)
{
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '9';
}

/* Whether they are among the text's digits, in their order and in any script. */
static bool has_digits(Span text, Span digits)
{
    size_t found = 0;
    for (size_t at = 0; at < text.size && found < digits.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        found += code == digits.data[found] ||
                 (code > 0x7F && utf8proc_category(code) == UTF8PROC_CATEGORY_ND);
    }
    return found == digits.size;
}

bool loses_number(Span source, Span target)
{
    for (size_t at = 0, end; at < source.size; at = end + 1) {
        for (end = at; is_digit_at(source, end);)
            end++;
        if (end - at > 1 && !has_digits(target, span_slice(source, at, end)))
            return true;
    }
    return false;
}

/* About the letters that a text would take in an alphabet. */
static size_t length_of(Span text)
{
    size_t length = 0;
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        const bool is_han = code >= 0x3400 && code <= 0x9FFF;
        length += is_han ? 3 : size_max(1, (size_t)utf8proc_charwidth(code));
    }
    return length;
}

/* Names and titles are often the same in two languages, but prose is not. */
static bool is_prose(Span text)
{
    enum {
        LEAST_WORDS = 3
    };
    size_t words = 0;
    for (size_t at = 0, end; at < text.size; at = spaces_end(text, end)) {
        end = word_end(text, at);
        const bool is_repeat = at > end - at && !memcmp(text.data, text.data + at, end - at);
        words += end - at > 1 && utf8proc_islower(char_at(text, at)) && !is_repeat;
    }
    return words >= LEAST_WORDS;
}

Fault fault_in_text(Span source, Span target, bool is_strict)
{
    const size_t given = length_of(source), written = length_of(target);
    const size_t least_percent = is_strict ? 75 : 50;
    if (written == 0 || 100 * (written + SLACK_LETTERS) < least_percent * given)
        return FAULT_SHORT;
    if (written > 2 * (given + SLACK_LETTERS))
        return FAULT_LONG;
    /* The rest of a compound whose start was dropped, as in "-Taste". */
    if (target.data[0] == '-' && source.data[0] != '-')
        return FAULT_INVENTED;
    const bool is_same =
        source.size == target.size && strncasecmp(source.data, target.data, source.size) == 0;
    return is_same && is_prose(source) ? FAULT_COPIED : FAULT_NONE;
}
