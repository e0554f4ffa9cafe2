#include "engine/text/tokenizer/detokenizer.h"

#include <ctype.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/text/tokenizer/encoding_chain.h"

/* Each buffer holds what its stage cannot pass on yet. */
struct TextStream {
    const Detokenizer *detokenizer;
    bool marks_unknown;
    bool has_pieces;
    bool has_text;
    Buffer bytes;
    Buffer untrimmed;
    Buffer uncleaned;
};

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
static void decode_bytes(TextStream *stream, bool complete)
{
    const ByteCoding coding = stream->detokenizer->rules.bytes;
    const Span bytes = contents(&stream->bytes);
    if (coding == BYTES_RUNS && !complete)
        return;
    const bool spoiled =
        coding == BYTES_RUNS && utf8_valid_prefix(bytes.data, bytes.size) < bytes.size;

    size_t at = 0;
    while (at < bytes.size) {
        const size_t valid = spoiled ? 0 : utf8_valid_prefix(bytes.data + at, bytes.size - at);
        if (valid > 0) {
            buffer_append(&stream->untrimmed, bytes.data + at, valid);
            at += valid;
            continue;
        }
        const size_t partial = partial_char_size(span_from(bytes, at));
        if (!complete && at + partial == bytes.size)
            break;
        if (coding != BYTES_VALID)
            buffer_append_text(&stream->untrimmed, REPLACEMENT_CHAR);
        at += coding == BYTES_ALPHABET ? size_max(partial, 1) : 1;
    }
    drop_front(&stream->bytes, at);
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

static bool clings(Span piece)
{
    static const char *const starts[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (span_starts_with(piece, span_of(starts[i])))
            return true;
    }
    return false;
}

static void add_text_piece(TextStream *stream, Span piece)
{
    const DecodeRules *rules = &stream->detokenizer->rules;
    const Span mark = span_of(SPACE_MARK);
    const Span prefix = span_of(CONTINUATION_PREFIX);
    if (rules->joins_continuations && stream->has_pieces && span_starts_with(piece, prefix))
        piece = span_from(piece, prefix.size);
    else if (rules->join_with_spaces && stream->has_pieces &&
             !(rules->joins_punctuation && clings(piece)))
        buffer_append_text(&stream->untrimmed, " ");
    for (size_t at = 0, end; at < piece.size; at = end + mark.size) {
        end = rules->marks_are_spaces ? span_find(piece, at, mark) : piece.size;
        buffer_append(&stream->untrimmed, piece.data + at, end - at);
        if (end < piece.size && (stream->has_pieces || !rules->drop_first_marks))
            buffer_append_text(&stream->untrimmed, " ");
    }
}

void text_stream_add_piece(TextStream *stream, Span piece)
{
    if (stream->detokenizer->rules.bytes == BYTES_ALPHABET) {
        add_alphabet_piece(&stream->bytes, piece);
    } else if (stream->detokenizer->rules.bytes != BYTES_NONE && is_byte_piece(piece)) {
        buffer_append(&stream->bytes, &(char){(char)strtol(piece.data + 3, NULL, 16)}, 1);
    } else {
        decode_bytes(stream, true);
        add_text_piece(stream, piece);
    }
    stream->has_pieces = true;
}

static void add_id(TextStream *stream, Token id)
{
    if (!detokenizer_skips(stream->detokenizer, id))
        text_stream_add_piece(stream, stream->detokenizer->pieces[id]);
    else if (stream->marks_unknown && id != NO_TOKEN && id == stream->detokenizer->unknown)
        text_stream_add_piece(stream, span_of(REPLACEMENT_CHAR));
}

/* What Python's strip removes. */
static bool is_trimmed(int32_t code)
{
    return char_is_space(code) || (code >= 0x1C && code <= 0x1F);
}

static void trim(TextStream *stream)
{
    const DecodeRules *rules = &stream->detokenizer->rules;
    const Span text = contents(&stream->untrimmed);
    size_t start = rules->drop_first_space && !stream->has_text && text.data[0] == ' ';
    size_t end = text.size;
    if (rules->trim) {
        while (!stream->has_text && start < end && is_trimmed(char_at(text, start)))
            start = char_end(text, start);
        while (end > start && is_trimmed(char_at(text, char_start(text, end))))
            end = char_start(text, end);
    }
    stream->has_text |= end > (rules->trim ? start : 0);
    drop_front(&stream->untrimmed, start);
    move_front(&stream->untrimmed, end - start, &stream->uncleaned);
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

bool text_stream_push(TextStream *stream, const Token *ids, size_t count, bool last, Buffer *out,
                      Error *err)
{
    for (size_t i = 0; i < count; i++)
        add_id(stream, ids[i]);
    decode_bytes(stream, last);
    trim(stream);
    if (stream->detokenizer->rules.clean_up)
        clean_up(&stream->uncleaned, last, out);
    else
        move_front(&stream->uncleaned, stream->uncleaned.size, out);
    return buffer_check(&stream->bytes, err) && buffer_check(&stream->untrimmed, err) &&
           buffer_check(&stream->uncleaned, err) && buffer_check(out, err);
}

static void copy_buffer(Buffer *to, const Buffer *from)
{
    buffer_resize(to, 0);
    if (from->size > 0)
        buffer_append(to, from->data, from->size);
}

void text_stream_copy(TextStream *to, const TextStream *from)
{
    to->has_pieces = from->has_pieces;
    to->has_text = from->has_text;
    copy_buffer(&to->bytes, &from->bytes);
    copy_buffer(&to->untrimmed, &from->untrimmed);
    copy_buffer(&to->uncleaned, &from->uncleaned);
}

void text_stream_restart(TextStream *stream, bool follows_text)
{
    text_stream_copy(stream, &(TextStream){.has_pieces = follows_text, .has_text = follows_text});
}

bool text_stream_is_settled(const TextStream *stream)
{
    return stream->has_text &&
           stream->bytes.size + stream->untrimmed.size + stream->uncleaned.size == 0;
}

void text_stream_append_held(const TextStream *stream, Buffer *out)
{
    const Buffer *const stages[] = {&stream->uncleaned, &stream->untrimmed, &stream->bytes};
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        buffer_append(out, buffer_text(stages[i]), stages[i]->size);
        out->failed |= stages[i]->failed;
    }
}

TextStream *detokenizer_stream(const Detokenizer *detokenizer, Error *err)
{
    TextStream *stream = mem_alloc(1, sizeof *stream, err);
    if (stream)
        stream->detokenizer = detokenizer;
    return stream;
}

void text_stream_mark_unknown(TextStream *stream)
{
    stream->marks_unknown = true;
}

static void free_buffers(TextStream *stream)
{
    buffer_free(&stream->bytes);
    buffer_free(&stream->untrimmed);
    buffer_free(&stream->uncleaned);
}

void text_stream_close(TextStream *stream)
{
    if (stream)
        free_buffers(stream);
    free(stream);
}

/* The whole characters that would be left to give, if the stream ended after `id`. */
static bool peek(const TextStream *stream, Token id, Buffer *out, Error *err)
{
    TextStream ended = {.detokenizer = stream->detokenizer, .marks_unknown = stream->marks_unknown};
    text_stream_copy(&ended, stream);
    add_id(&ended, id);
    decode_bytes(&ended, false);
    buffer_resize(&ended.bytes, utf8_valid_prefix(buffer_text(&ended.bytes), ended.bytes.size));
    const bool ok = text_stream_push(&ended, NULL, 0, true, out, err);
    free_buffers(&ended);
    return ok;
}

bool text_stream_held_size(const TextStream *stream, size_t *out, Error *err)
{
    Buffer held = {0};
    const bool ok = peek(stream, NO_TOKEN, &held, err);
    *out = held.size;
    buffer_free(&held);
    return ok;
}

bool text_stream_preview(const TextStream *stream, Token id, Buffer *out, Error *err)
{
    Buffer before = {0};
    Buffer after = {0};
    const bool ok = peek(stream, NO_TOKEN, &before, err) && peek(stream, id, &after, err);
    const char *text = buffer_text(&after);
    size_t same = 0;
    while (same < size_min(before.size, after.size) && before.data[same] == text[same])
        same++;
    while ((text[same] & 0xC0) == 0x80)
        same--;
    buffer_append(out, text + same, after.size - same);
    buffer_free(&before);
    buffer_free(&after);
    return ok && buffer_check(out, err);
}
