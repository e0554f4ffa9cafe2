#include "server/cli/line_reader.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_OPENING_BYTES = 64 * 1024
};

/* A lone CR ends lines only where no LF comes. Elsewhere it is a stray, and taking it for an ending
 * would shift every later answer against its input. */
static void learn_ending(LineReader *reader)
{
    Buffer *opening = &reader->opening;
    int c = 0;
    for (size_t i = 0; i < MOST_OPENING_BYTES && c != '\n' && (c = getchar_unlocked()) != EOF; i++)
        buffer_append(opening, &(char){(char)c}, 1);
    const bool has_return = memchr(buffer_text(opening), '\r', opening->size) != NULL;
    reader->ending = has_return && c != '\n' ? '\r' : '\n';
}

static int next_byte(LineReader *reader)
{
    const int c = reader->offset < reader->opening.size
                      ? (unsigned char)reader->opening.data[reader->offset]
                      : getchar_unlocked();
    reader->offset += c != EOF;
    return c;
}

static bool is_utf16(const LineReader *reader)
{
    const char *text = buffer_text(&reader->opening);
    return strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0;
}

bool line_reader_next(LineReader *reader)
{
    if (!reader->ending)
        learn_ending(reader);
    if (reader->opening.failed || is_utf16(reader))
        return false;
    Buffer *line = &reader->line;
    const size_t start = reader->offset;
    buffer_resize(line, 0);
    reader->is_cut = false;
    for (int c; (c = next_byte(reader)) != EOF && c != reader->ending;) {
        reader->is_cut = line->size == reader->limit;
        if (!reader->is_cut)
            buffer_append(line, &(char){(char)c}, 1);
    }
    while (line->size > 0 && line->data[line->size - 1] == '\r')
        buffer_resize(line, line->size - 1);
    return reader->offset > start && !line->failed;
}

bool line_reader_close(LineReader *reader, Error *err)
{
    const bool ok =
        buffer_check(&reader->opening, err) && buffer_check(&reader->line, err) &&
        (!is_utf16(reader) ||
         error_set(err, ERR_INVALID, "the input is UTF-16; save it as UTF-8")) &&
        (!ferror(stdin) || error_set(err, ERR_SYSTEM, "cannot read stdin: %s", strerror(errno)));
    buffer_free(&reader->opening);
    buffer_free(&reader->line);
    return ok;
}
