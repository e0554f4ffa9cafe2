#include "engine/documents/gettext/accelerators.h"

#include <ctype.h>

#include "engine/text/letters.h"

enum {
    LONGEST_LABEL = 80
};

static bool is_stop(int32_t code)
{
    return code >= 0x80 || (code && strchr(".,:;?!)\"'", code));
}

/* Whether it is only letters and punctuation, and so no placeholder, option or path. */
static bool is_plain(Span word)
{
    size_t at = word.size > 1 && word.data[0] == '(';
    const size_t first = at;
    for (; at < word.size; at = char_end(word, at)) {
        const int32_t code = char_at(word, at);
        if (!char_is_letter(code) && !(at > first && (code == '-' || code == '\'' || code == '/')))
            break;
    }
    while (at < word.size && is_stop(char_at(word, at)))
        at = char_end(word, at);
    return at == word.size;
}

size_t accelerator_find(Span text, bool among_labels)
{
    size_t mark = text.size, count = 0, word = 0;
    for (size_t at = 0; at + 1 < text.size; at++) {
        if (text.data[at] == '_' ||
            (text.data[at] == '&' && isalpha((unsigned char)text.data[at + 1]))) {
            mark = at;
            count++;
        } else if (text.data[at] == ' ' && count == 0) {
            word = at + 1;
        }
    }
    if (count != 1 || text.size > LONGEST_LABEL || !isalpha((unsigned char)text.data[mark + 1]))
        return text.size;
    const Span before = span_slice(text, word, mark);
    const Span after = span_slice(text, mark + 1, word_end(text, mark));
    if (!is_plain(before) || !is_plain(after))
        return text.size;
    const bool is_label = among_labels && isupper((unsigned char)text.data[0]);
    if (before.size == 0)
        return is_label || isupper((unsigned char)after.data[0]) ? mark : text.size;
    const bool is_word = islower((unsigned char)after.data[0]) || text.data[mark - 1] == '-' ||
                         (is_label && text.size <= 3); /* "O_K", but not "LC_ALL" or "AT&T" */
    return is_word && (is_label || isupper((unsigned char)before.data[0])) ? mark : text.size;
}

size_t accelerator_place(Span text, char key)
{
    size_t best = text.size;
    int best_score = 0;
    for (size_t start = spaces_end(text, 0), end; start < text.size;
         start = spaces_end(text, end)) {
        end = word_end(text, start);
        if (!is_plain(span_slice(text, start, end)))
            continue;
        for (size_t at = start; at < end; at++) {
            const unsigned char letter = (unsigned char)text.data[at];
            const int score =
                1 + (at == start) + 2 * (tolower(letter) == tolower((unsigned char)key));
            if (isalpha(letter) && score > best_score) {
                best = at;
                best_score = score;
            }
        }
    }
    return best;
}
