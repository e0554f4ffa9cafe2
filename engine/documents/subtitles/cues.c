#include "engine/documents/subtitles/cues.h"

#include <ctype.h>

#include "engine/base/utf8.h"
#include "engine/documents/source_lines.h"

/* Without its spaces, or the byte order mark that each of several joined files starts with. */
static Span line_at(Span source, size_t at)
{
    at += utf8_bom_size(source.data + at, source.size - at);
    return span_trim(span_slice(source, at, source_line_end(source, at)));
}

static bool is_number(Span line)
{
    size_t at = 0;
    while (at < line.size && isdigit((unsigned char)line.data[at]))
        at++;
    return at > 0 && at == line.size;
}

/* Takes a time such as 01:02:03,456 or 02:03.456 from the start of the text. */
static bool take_time(Span *text, double *seconds)
{
    double whole = 0, part = 0, scale = 0;
    size_t at = 0;
    bool has_colon = false;
    for (; at < text->size; at++) {
        const char next = text->data[at];
        if (isdigit((unsigned char)next)) {
            part = scale > 0 ? part + (next - '0') * scale : part * 10 + (next - '0');
            scale /= 10;
        } else if (at > 0 && next == ':') {
            whole = (whole + part) * 60;
            part = 0;
            has_colon = true;
        } else if (has_colon && (next == ',' || next == '.')) {
            scale = 0.1;
        } else {
            break;
        }
    }
    *seconds = whole + part;
    *text = span_from(*text, spaces_end(*text, at));
    return has_colon;
}

static bool read_times(Span line, Cue *cue)
{
    if (!take_time(&line, &cue->start_seconds))
        return false;
    size_t at = 0;
    while (at < line.size && line.data[at] == '-')
        at++;
    if (at == 0 || at == line.size || line.data[at] != '>')
        return false;
    line = span_from(line, spaces_end(line, at + 1));
    return take_time(&line, &cue->end_seconds);
}

/* Whether the line is meant as one of times, be it well written or not. */
static bool is_timing(Span line)
{
    Span rest = line;
    return take_time(&rest, &(double){0}) &&
           (span_find(line, 0, span_of("-->")) < line.size || read_times(line, &(Cue){0}));
}

/* In WebVTT, notes and styles may lie between cues. */
static void skip_to_timing(CueReader *reader)
{
    while (cues_remain(reader) && !is_timing(line_at(reader->source, reader->at)))
        reader->at = source_next_line(reader->source, reader->at);
}

bool cues_open(CueReader *reader, Span source, bool is_vtt, Error *err)
{
    *reader = (CueReader){source, is_vtt, 0};
    const size_t start = spaces_end(source, utf8_bom_size(source.data, source.size));
    const bool is_signed = span_starts_with(span_from(source, start), span_of("WEBVTT"));
    skip_to_timing(reader);
    if (start == source.size || cues_remain(reader) || (is_vtt && is_signed))
        return true;
    return error_set(err, ERR_INVALID,
                     "line %zu: no cue follows, with times such as 00:00:01%c000 --> 00:00:02%c000",
                     source_line_number(source, start), is_vtt ? '.' : ',', is_vtt ? '.' : ',');
}

bool cues_next(CueReader *reader, Cue *cue, Error *err)
{
    const Span source = reader->source;
    if (!read_times(line_at(source, reader->at), cue))
        return error_set(err, ERR_INVALID, "line %zu: a cue needs two times with --> between them",
                         source_line_number(source, reader->at));
    size_t at = source_next_line(source, reader->at);
    const size_t start = at;
    size_t end = at, end_before_number = at;
    for (; at < source.size; at = source_next_line(source, at)) {
        const Span line = line_at(source, at);
        if (is_timing(line)) {
            end = end_before_number;
            break;
        }
        /* SubRip has nothing but cues, so text after a stray blank line is still the cue's. */
        if (reader->is_vtt && line.size == 0 && (end > start || source_line_end(source, at) == at))
            break;
        if (line.size > 0) {
            const size_t line_end = source_line_end(source, at);
            end_before_number = is_number(line) ? end : line_end;
            end = line_end;
        }
    }
    cue->text = span_trim(span_slice(source, start, end));
    reader->at = at;
    skip_to_timing(reader);
    return true;
}
