#include "engine/jobs/pieces.h"

#include <string.h>

#include "engine/text/segment/sentences.h"
#include "engine/text/span.h"

static const Bytes space = {" ", 1};

bool piece_next(Bytes document, size_t *done, Piece *out)
{
    size_t start, end = *done;
    do {
        if (!sentence_next(document.data, document.size, end, &start, &end))
            return false;
    } while (span_is_blank((Span){document.data + start, end - start}));
    /* Scripts that put no space between sentences may be translated into ones that do. */
    const bool adjoins = start == *done && start > 0;
    *out = (Piece){adjoins ? space : (Bytes){document.data + *done, start - *done},
                   {document.data + start, end - start}};
    *done = end;
    return true;
}

/* The start of a word near the middle or, failing that, of a character. 0 if there is none. */
static size_t find_middle(Bytes text)
{
    const size_t middle = text.size / 2;
    const char *blank = memchr(text.data + middle, ' ', text.size / 4);
    if (blank)
        return (size_t)(blank - text.data) + 1;
    return char_start((Span){text.data, text.size}, middle + 1);
}

bool piece_halve(Piece piece, Piece *first, Piece *second)
{
    const Bytes text = piece.text;
    const size_t middle = text.size > 0 ? find_middle(text) : 0;
    if (middle == 0)
        return false;
    *first = (Piece){piece.separator, {text.data, middle - (text.data[middle - 1] == ' ')}};
    *second = (Piece){space, {text.data + middle, text.size - middle}};
    return true;
}

void piece_append_unwrapped(Buffer *out, Bytes sentence)
{
    bool at_break = false;
    for (const char *at = sentence.data; at < sentence.data + sentence.size; at++) {
        const bool is_break = *at == '\r' || *at == '\n';
        if (is_break && out->size > 0 && out->data[out->size - 1] != ' ')
            buffer_append_text(out, " ");
        at_break = is_break || (at_break && (*at == ' ' || *at == '\t'));
        if (!at_break)
            buffer_append(out, at, 1);
    }
}
