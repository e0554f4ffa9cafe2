#include "engine/text/detokenizer.h"

#include <ctype.h>
#include <stdlib.h>

#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/text/steps.h"

#define REPLACEMENT_CHAR "\xEF\xBF\xBD"

static Span contents(const Buffer *buffer)
{
    return (Span){buffer_text(buffer), buffer->size};
}

static void drop_front(Buffer *buffer, size_t size)
{
    if (size == 0)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_resize(buffer, buffer->size - size);
}

static void move_front(Buffer *from, size_t size, Buffer *to)
{
    buffer_append(to, from->data, size);
    drop_front(from, size);
}

/* For text that does not start with a whole character: how many of its bytes could begin one. */
static size_t partial_char_size(Span text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4)
        return 0;
    const unsigned char least = bytes[0] == 0xE0 ? 0xA0 : bytes[0] == 0xF0 ? 0x90 : 0x80;
    const unsigned char most = bytes[0] == 0xED ? 0x9F : bytes[0] == 0xF4 ? 0x8F : 0xBF;
    if (text.size < 2 || bytes[1] < least || bytes[1] > most)
        return 1;
    return text.size > 2 && (bytes[2] & 0xC0) == 0x80 ? 3 : 2;
}

/* Turns the waiting bytes into text. Unless they are `complete`, those in doubt stay. */
static void decode_bytes(Detokenizer *state, bool complete)
{
    const ByteCoding coding = state->rules->bytes;
    const Span bytes = contents(&state->bytes);
    if (coding == BYTES_RUNS && !complete)
        return;
    const bool spoiled =
        coding == BYTES_RUNS && utf8_valid_prefix(bytes.data, bytes.size) < bytes.size;

    size_t at = 0;
    while (at < bytes.size) {
        const size_t valid = spoiled ? 0 : utf8_valid_prefix(bytes.data + at, bytes.size - at);
        if (valid > 0) {
            buffer_append(&state->untrimmed, bytes.data + at, valid);
            at += valid;
            continue;
        }
        const size_t partial = partial_char_size(span_from(bytes, at));
        if (!complete && at + partial == bytes.size)
            break;
        if (coding != BYTES_VALID)
            buffer_append_text(&state->untrimmed, REPLACEMENT_CHAR);
        at += coding == BYTES_ALPHABET ? size_max(partial, 1) : 1;
    }
    drop_front(&state->bytes, at);
}

/* A piece with a character from outside the alphabet, as an added token may be, is plain text. */
static void add_alphabet_piece(Buffer *bytes, Span piece)
{
    const size_t before = bytes->size;
    for (size_t at = 0; at < piece.size; at = char_end(piece, at)) {
        const int byte = byte_of_char(char_at(piece, at));
        if (byte < 0) {
            buffer_resize(bytes, before);
            buffer_append(bytes, piece.data, piece.size);
            return;
        }
        buffer_append(bytes, &(char){(char)byte}, 1);
    }
}

static bool is_byte_piece(Span piece)
{
    return piece.size == 6 && span_starts_with(piece, span_of("<0x")) &&
           isxdigit((unsigned char)piece.data[3]) && isxdigit((unsigned char)piece.data[4]) &&
           piece.data[5] == '>';
}

static void add_text_piece(Detokenizer *state, Span piece)
{
    const DecodeRules *rules = state->rules;
    const Span mark = span_of(SPACE_MARK);
    if (rules->join_with_spaces && state->has_pieces)
        buffer_append_text(&state->untrimmed, " ");
    for (size_t at = 0, end; at < piece.size; at = end + mark.size) {
        end = rules->marks_are_spaces ? span_find(piece, at, mark) : piece.size;
        buffer_append(&state->untrimmed, piece.data + at, end - at);
        if (end < piece.size && (state->has_pieces || !rules->drop_first_marks))
            buffer_append_text(&state->untrimmed, " ");
    }
}

void detokenizer_add(Detokenizer *state, Span piece)
{
    if (state->rules->bytes == BYTES_ALPHABET) {
        add_alphabet_piece(&state->bytes, piece);
    } else if (state->rules->bytes != BYTES_NONE && is_byte_piece(piece)) {
        buffer_append(&state->bytes, &(char){(char)strtol(piece.data + 3, NULL, 16)}, 1);
    } else {
        decode_bytes(state, true);
        add_text_piece(state, piece);
    }
    state->has_pieces = true;
}

/* What Python's strip removes. */
static bool is_trimmed(int32_t code)
{
    return char_is_space(code) || (code >= 0x1C && code <= 0x1F);
}

static void trim(Detokenizer *state)
{
    const DecodeRules *rules = state->rules;
    const Span text = contents(&state->untrimmed);
    size_t start = rules->drop_first_space && !state->has_text && text.data[0] == ' ';
    size_t end = text.size;
    if (rules->trim) {
        while (!state->has_text && start < end && is_trimmed(char_at(text, start)))
            start = char_end(text, start);
        while (end > start && is_trimmed(char_at(text, char_start(text, end))))
            end = char_start(text, end);
    }
    state->has_text |= end > (rules->trim ? start : 0);
    drop_front(&state->untrimmed, start);
    move_front(&state->untrimmed, end - start, &state->uncleaned);
}

/* Replaces in place, by something no longer, and gives the new size. */
static size_t replace_all(char *text, size_t size, Span old, Span new)
{
    size_t kept = 0;
    for (size_t at = 0, end; at < size; at = end + old.size) {
        end = span_find((Span){text, size}, at, old);
        memmove(text + kept, text + at, end - at);
        kept += end - at;
        if (end < size) {
            memcpy(text + kept, new.data, new.size);
            kept += new.size;
        }
    }
    return kept;
}

/* The start of the longest suffix that could grow into something that clean-up changes. */
static size_t unsettled_start(Span text)
{
    size_t start = text.size;
    for (size_t at = text.size;
         at > 0 && text.data[at - 1] && strchr(" 'nvr", text.data[at - 1]);) {
        if (text.data[--at] == ' ')
            start = at;
    }
    return start;
}

static void clean_up(Buffer *text, bool last, Buffer *out)
{
    static const char *const changes[][2] = {
        {" .", "."},     {" ?", "?"},   {" !", "!"},   {" ,", ","},     {" ' ", "'"},
        {" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    const size_t settled = last ? text->size : unsettled_start(contents(text));
    size_t size = settled;
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        size = replace_all(text->data, size, span_of(changes[i][0]), span_of(changes[i][1]));
    buffer_append(out, text->data, size);
    drop_front(text, settled);
}

bool detokenizer_take(Detokenizer *state, bool last, Buffer *out, Error *err)
{
    decode_bytes(state, last);
    trim(state);
    if (state->rules->clean_up)
        clean_up(&state->uncleaned, last, out);
    else
        move_front(&state->uncleaned, state->uncleaned.size, out);
    return buffer_check(&state->bytes, err) && buffer_check(&state->untrimmed, err) &&
           buffer_check(&state->uncleaned, err) && buffer_check(out, err);
}

static void copy_buffer(Buffer *to, const Buffer *from)
{
    buffer_resize(to, 0);
    if (from->size > 0)
        buffer_append(to, from->data, from->size);
}

void detokenizer_copy(Detokenizer *to, const Detokenizer *from)
{
    to->has_pieces = from->has_pieces;
    to->has_text = from->has_text;
    copy_buffer(&to->bytes, &from->bytes);
    copy_buffer(&to->untrimmed, &from->untrimmed);
    copy_buffer(&to->uncleaned, &from->uncleaned);
}

void detokenizer_restart(Detokenizer *state, bool follows_text)
{
    detokenizer_copy(state, &(Detokenizer){.has_pieces = follows_text, .has_text = follows_text});
}

void detokenizer_drop_partial(Detokenizer *state)
{
    decode_bytes(state, false);
    buffer_resize(&state->bytes, utf8_valid_prefix(buffer_text(&state->bytes), state->bytes.size));
}

void detokenizer_free(Detokenizer *state)
{
    buffer_free(&state->bytes);
    buffer_free(&state->untrimmed);
    buffer_free(&state->uncleaned);
}
