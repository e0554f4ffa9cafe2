#include "server/cli/table/cell_numbers.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "api/codec/decimal.h"
#include "engine/base/sizes.h"

enum {
    LONGEST_NUMBER = 400, /* FP64's greatest, written out */
    GROUP_DIGITS = 3,
};

static bool is_word(Span cell, const char *word)
{
    return cell.size == strlen(word) && strncasecmp(cell.data, word, cell.size) == 0;
}

bool cell_is_missing(Span cell)
{
    static const char *const words[] = {"",    "NA",   "N/A",  "#N/A", "<NA>",
                                        "NaN", "null", "None", "?"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (is_word(cell, words[i]))
            return true;
    }
    return false;
}

static size_t count_digits(Span cell, size_t at)
{
    size_t end = at;
    while (end < cell.size && isdigit((unsigned char)cell.data[end]))
        end++;
    return end - at;
}

static bool parts_groups(int32_t code, char mark)
{
    return code == (mark == '.' ? ',' : '.') || code == '\'' || code == 0x2019 ||
           char_is_space(code);
}

/* Copies the digits before the decimal mark, without what parts their groups. Gives their end. */
static size_t copy_whole_part(Span cell, char mark, char **out)
{
    size_t at = count_digits(cell, 0);
    const bool may_group = at > 0 && at <= GROUP_DIGITS && cell.data[0] != '0';
    *out = mempcpy(*out, cell.data, at);
    while (may_group && at < cell.size && parts_groups(char_at(cell, at), mark) &&
           count_digits(cell, char_end(cell, at)) == GROUP_DIGITS) {
        at = char_end(cell, at) + GROUP_DIGITS;
        *out = mempcpy(*out, cell.data + at - GROUP_DIGITS, GROUP_DIGITS);
    }
    return at;
}

static bool read_magnitude(Span cell, char mark, long double *out)
{
    char plain[LONGEST_NUMBER + 1];
    char *end = plain;
    if (cell.size == 0 || cell.size > LONGEST_NUMBER)
        return false;
    const Span rest = span_from(cell, copy_whole_part(cell, mark, &end));
    for (size_t i = 0; i < rest.size; i++) {
        const char c = rest.data[i];
        if (!isdigit((unsigned char)c) && c != mark && (end == plain || !strchr("eE+-", c)))
            return false;
        *end++ = (char)(c == mark ? '.' : c);
    }
    *end = '\0';

    double value;
    char *stop = end;
    if (rest.size == 0 && end - plain > 15)
        *out = strtold(plain, &stop);
    else if (decimal_read_double(plain, end, &value) == end)
        *out = value;
    else /* as in .5 and 007 */
        *out = strtod(plain, &stop);
    return stop == end && isfinite(*out);
}

bool cell_read_number(Span cell, char mark, long double *out)
{
    if (is_word(cell, "true") || is_word(cell, "false")) {
        *out = is_word(cell, "true");
        return true;
    }
    const int32_t first = cell.size > 0 ? char_at(cell, 0) : 0;
    const bool is_negative = first == '-' || first == 0x2212;
    const Span magnitude = is_negative || first == '+' ? span_from(cell, char_end(cell, 0)) : cell;
    if (is_word(magnitude, "inf") || is_word(magnitude, "infinity"))
        *out = INFINITY;
    else if (!read_magnitude(magnitude, mark, out))
        return false;
    *out = is_negative ? -*out : *out;
    return true;
}

bool cell_is_number(Span cell)
{
    long double unused;
    return cell_read_number(cell, '.', &unused) || cell_read_number(cell, ',', &unused);
}
