#include "engine/text/segment/full_stops.h"

#include "engine/text/segment/abbreviations.h"
#include "engine/text/segment/marks.h"

enum {
    LONGEST_ABBREVIATION = 6,
    TELLING_WORDS = 8, /* on each side of a place, which show its language */
};

/* "J", "U.S", "Ph.D" and "J.-P", but not "example.org". */
static bool is_initials(Span word)
{
    size_t letters = 0;
    for (size_t at = 0; at < word.size; at = char_end(word, at)) {
        const int32_t code = char_at(word, at);
        letters = is_one_of(code, ".-") ? 0 : letters + 1;
        if (letters > 2 || (letters > 0 && !mark_is_cased(code)))
            return false;
    }
    return letters == 1;
}

static size_t offset_of(Span text, Span part)
{
    return (size_t)(part.data - text.data);
}

static Span previous_word(Span text, Span word)
{
    return word_before(text, spaces_start(text, 0, offset_of(text, word)));
}

static bool is_near(WordKind kind, Span text, Span word)
{
    Span before = word;
    size_t after = offset_of(text, word) + word.size;
    for (size_t i = 0; i < TELLING_WORDS; i++) {
        before = previous_word(text, before);
        while (after < text.size && after - offset_of(text, word) < REACH &&
               !char_is_space(peek(text, after)))
            after = char_end(text, after);
        after = spaces_end(text, after);
        if (word_is(kind, before) || word_is(kind, letters_at(text, after)))
            return true;
    }
    return false;
}

static bool opens_sentence(Span text, Span word)
{
    return word_is(WORD_OPENS_SENTENCES, word) && !mark_is_lower(peek(word, 0)) &&
           peek(text, offset_of(text, word) + word.size) != '.';
}

/* The last number of a range such as "1.-3" or "1./2", or else the word. */
static Span range_end(Span word)
{
    size_t start = word.size;
    while (start > 0 && is_one_of(word.data[start - 1], "0123456789"))
        start--;
    const size_t link = start > 0 ? char_start(word, start) : 0;
    const bool is_range = link > 0 && word.data[link - 1] == '.' &&
                          (is_one_of(peek(word, link), "-/") || peek(word, link) == EN_DASH);
    return is_range ? span_from(word, start) : word;
}

/* German writes "3." for "third", and its nouns have capitals. Other such languages go on with a
 * small letter. */
static bool is_ordinal(Span text, Span number, Span following)
{
    const Span before = previous_word(text, number);
    if (following.size == 0 || opens_sentence(text, following))
        return false;
    if (word_is(WORD_FOLLOWS_ORDINALS, following))
        return is_near(WORD_GERMAN, text, number) || !is_near(WORD_ENGLISH, text, number);
    if (word_is(WORD_PRECEDES_ORDINALS, before))
        return !span_equals(previous_word(text, before), span_of("I")); /* "I am 25." */
    /* After a noun, as in "Kapitel 3.", the number is no ordinal. */
    return number.size <= 2 && mark_is_lower(peek(before, 0)) &&
           is_near(WORD_GERMAN, text, number) && !is_near(WORD_ENGLISH, text, number);
}

/* "plan B" and "than I", but not "John F" or "by J". */
static bool is_letter_itself(Span text, Span letter)
{
    const Span before = previous_word(text, letter);
    return letter.size == 1 && (word_is(WORD_PRECEDES_LETTERS, before) ||
                                (letter.data[0] == 'I' && word_is(WORD_PRECEDES_PRONOUN, before)));
}

static bool abbreviation_ends(Span text, Span word, Span following)
{
    const bool is_name = following.size > 0 && !mark_is_lower(peek(following, 0)) &&
                         peek(text, offset_of(text, following) + following.size) != '.';
    return opens_sentence(text, following) || (is_name && is_letter_itself(text, word));
}

bool full_stop_ends(Span text, size_t stop, size_t next)
{
    const Span word = word_before(text, stop), following = letters_at(text, next);
    const size_t word_start = offset_of(text, word);
    const bool goes_on_small = mark_is_lower(peek(text, next));
    if (word_is(WORD_LEADS_ON, word) ||
        (mark_is_digit(peek(text, next)) && word_is(WORD_PRECEDES_NUMBERS, word)))
        return false;
    if (word_is(WORD_ENDS_LISTS, word))
        return following.size > 0 && !goes_on_small;
    if (is_initials(word) || word_is(WORD_ABBREVIATION, word))
        return word_start > 0 && abbreviation_ends(text, word, following);
    if (word_is_numbering(range_end(word)) || word_is_roman(word)) {
        const size_t gap = spaces_start(text, 0, word_start);
        const bool is_label = gap == 0 || (gap <= 6 && is_one_of(peek(text, 0), "#-*"));
        return !is_label && !goes_on_small && !is_ordinal(text, word, following);
    }
    /* Before a small letter, a short word is taken for an abbreviation, unless the writer uses no
     * capitals. */
    return !goes_on_small || mark_is_lower(peek(text, 0)) ||
           word.size > LONGEST_ABBREVIATION * (char_end(text, word_start) - word_start);
}
