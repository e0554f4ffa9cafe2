/* Opus in Matroska, as browsers record it. Any other use of that container is ERR_UNSUPPORTED.
 *
 * A browser cannot go back to fill in sizes, so the file is read as one flat run of elements: those
 * that hold blocks are entered, and the others are stepped over. */
#include <math.h>

#include "engine/audio/opus_packets.h"
#include "engine/base/sizes.h"

enum {
    ID_HEADER = 0x1A45DFA3,
    ID_SEGMENT = 0x18538067,
    ID_INFO = 0x1549A966,
    ID_TICK = 0x2AD7B1,
    ID_DURATION = 0x4489,
    ID_TRACKS = 0x1654AE6B,
    ID_TRACK_NUMBER = 0xD7,
    ID_TRACK_TYPE = 0x83,
    ID_CODEC = 0x86,
    ID_CODEC_HEADER = 0x63A2,
    ID_ENCODINGS = 0x6D80,
    ID_CLUSTER = 0x1F43B675,
    ID_TIMESTAMP = 0xE7,
    ID_BLOCK_GROUP = 0xA0,
    ID_BLOCK = 0xA1,
    ID_SIMPLE_BLOCK = 0xA3,

    TRACK_TYPE_AUDIO = 2,
    BLOCK_HEADER = 3, /* after the track's number: a time and flags */
    BLOCK_LACING = 0x06,
    MOST_SEGMENTS = 1000,
};

/* The rest that RFC 9559 allows in a segment, a cluster or a block group. */
static const uint32_t skipped_ids[] = {
    0x114D9B74, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367, 0xEC, 0xBF, 0xA7,
    0xAB,       0x5854,     0x75A1,     0x75A2,     0x9B,       0xFA, 0xFB, 0xA4,
};

#define CLUSTER_MARK "\x1F\x43\xB6\x75"
#define LEAST_PAUSE 0.5 /* seconds between blocks; less may be a clock's jitter */

typedef struct {
    uint32_t id;
    Span body;   /* as much of it as there is */
    bool is_cut; /* never when its size is unknown */
} Element;

typedef struct {
    Span rest;
    bool is_cut; /* a segment or a cluster passes the end of the file */
    size_t segments;
    double tick; /* in seconds */
    uint64_t track;
    OpusPackets opus;
    double cluster_time;
    double origin; /* the time, by the segment's clock, of our first sample; or NAN */
    double pause;  /* seconds of silence to give before `packet` */
    Span packet;
} Webm;

/* Takes a number whose first bits give its length, and leaves those bits in. Gives that length, or
 * 0 if it is invalid. */
static size_t take_number(Span *bytes, uint64_t *out)
{
    if (bytes->size == 0 || bytes->data[0] == 0)
        return 0;
    const size_t size = (size_t)__builtin_clz((uint8_t)bytes->data[0]) - 23;
    if (size > bytes->size)
        return 0;
    *out = bytes_big_endian(*bytes, 0, size);
    *bytes = span_from(*bytes, size);
    return size;
}

static uint64_t value_mask(size_t size)
{
    return (UINT64_C(1) << 7 * size) - 1;
}

static bool take_element(Span *bytes, Element *out)
{
    Span rest = *bytes;
    uint64_t id = 0, size = 0;
    if (!take_number(&rest, &id) || id > UINT32_MAX)
        return false;
    const uint64_t mask = value_mask(take_number(&rest, &size));
    if (mask == 0)
        return false;
    size &= mask;
    const bool is_unknown = size == mask && (id == ID_SEGMENT || id == ID_CLUSTER);
    const size_t end = is_unknown ? rest.size : size_min(size, rest.size);
    *out = (Element){(uint32_t)id, span_slice(rest, 0, end), !is_unknown && size > rest.size};
    *bytes = span_from(rest, end);
    return true;
}

/* The body of a child, which has no data if there is none. */
static Span child_of(Span parent, uint32_t id)
{
    for (Element child; take_element(&parent, &child);) {
        if (child.id == id)
            return child.body;
    }
    return (Span){0};
}

static uint64_t integer_of(Span body)
{
    return bytes_big_endian(body, 0, size_min(body.size, 8));
}

static double float_of(Span body)
{
    const union {
        uint64_t bits;
        double value;
    } wide = {integer_of(body)};
    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    return body.size == sizeof narrow ? narrow.value : wide.value;
}

static bool read_info(AudioSource *source, Span info, Error *err)
{
    Webm *state = source->state;
    const uint64_t nanoseconds = integer_of(child_of(info, ID_TICK));
    state->tick = nanoseconds > 0 ? 1e-9 * (double)nanoseconds : 1e-3;
    const double duration = float_of(child_of(info, ID_DURATION)) * state->tick;
    return !isfinite(duration) || source_check_length(source, duration, err);
}

static bool needs_ffmpeg(Error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "it is not plain Opus");
}

static bool read_tracks(AudioSource *source, Span tracks, Error *err)
{
    Webm *state = source->state;
    if (++state->segments > MOST_SEGMENTS)
        return error_set(err, ERR_TOO_LARGE, "a WebM file may join %d segments", MOST_SEGMENTS);
    for (Element track; take_element(&tracks, &track);) {
        if (integer_of(child_of(track.body, ID_TRACK_TYPE)) != TRACK_TYPE_AUDIO)
            continue;
        const Span codec = child_of(track.body, ID_CODEC);
        if (!bytes_have(codec, 0, "A_OPUS") || child_of(track.body, ID_ENCODINGS).data)
            return needs_ffmpeg(err);
        state->track = integer_of(child_of(track.body, ID_TRACK_NUMBER));
        state->origin = NAN;
        opus_packets_close(&state->opus);
        return opus_packets_open(&state->opus, source, child_of(track.body, ID_CODEC_HEADER), err);
    }
    return error_set(err, ERR_INVALID, "the %s file has no sound track", source->name);
}

/* Goes on from the next cluster. */
static bool skip_damage(AudioSource *source, Span from, Error *err)
{
    Webm *state = source->state;
    state->rest = span_from(from, span_find(from, 1, span_of(CLUSTER_MARK)));
    return source_flaw(source, FLAW_DAMAGED, err);
}

static bool read_block(AudioSource *source, Span block, Error *err)
{
    Webm *state = source->state;
    uint64_t track = 0;
    const uint64_t mask = value_mask(take_number(&block, &track));
    if (mask == 0 || block.size < BLOCK_HEADER)
        return source_flaw(source, FLAW_DAMAGED, err);
    if (!state->opus.decoder)
        return needs_ffmpeg(err);
    if ((track & mask) != state->track)
        return true;
    if (block.data[2] & BLOCK_LACING)
        return needs_ffmpeg(err);
    if (isnan(state->origin))
        state->origin = state->cluster_time - source->seconds;
    /* A muted microphone sends nothing, but times must stay those that a player shows. */
    const double time = state->cluster_time + (int16_t)bytes_big_endian(block, 0, 2) * state->tick;
    const double pause = time - state->origin - source->seconds;
    state->pause = pause >= LEAST_PAUSE ? pause : 0;
    state->packet = span_from(block, BLOCK_HEADER);
    return source_check_length(source, source->seconds + state->pause, err);
}

static bool is_skipped(uint32_t id)
{
    for (size_t i = 0; i < COUNT_OF(skipped_ids); i++) {
        if (id == skipped_ids[i])
            return true;
    }
    return id == ID_HEADER;
}

static bool read_element(AudioSource *source, Error *err)
{
    enum {
        LONGEST_HEADER = 12
    };
    Webm *state = source->state;
    const Span from = state->rest;
    Element element = {0};
    const bool is_valid = take_element(&state->rest, &element);
    if (element.id == ID_SEGMENT || element.id == ID_CLUSTER || element.id == ID_BLOCK_GROUP) {
        state->is_cut |= element.is_cut;
        state->rest = span_from(from, (size_t)(element.body.data - from.data));
        return true;
    }
    const bool is_block = element.id == ID_BLOCK || element.id == ID_SIMPLE_BLOCK;
    if (is_valid ? element.is_cut && (is_block || is_skipped(element.id))
                 : from.size < LONGEST_HEADER) {
        state->is_cut = true;
        state->rest = span_from(from, from.size);
        return true;
    }
    if (is_block)
        return read_block(source, element.body, err);
    if (element.id == ID_INFO)
        return read_info(source, element.body, err);
    if (element.id == ID_TRACKS && !element.is_cut)
        return read_tracks(source, element.body, err);
    if (element.id != ID_TIMESTAMP || element.body.size > 8)
        return is_skipped(element.id) || skip_damage(source, from, err);
    state->cluster_time = (double)integer_of(element.body) * state->tick;
    return true;
}

static bool next_block(AudioSource *source, AudioBlock *out, Error *err)
{
    Webm *state = source->state;
    *out = (AudioBlock){.channels = 1, .rate = AUDIO_RATE};
    while (out->frames == 0) {
        if (state->pause > 0) {
            const double seconds = fmin(state->pause, 1);
            state->pause -= seconds;
            *out = (AudioBlock){NULL, (size_t)(seconds * AUDIO_RATE), 1, AUDIO_RATE};
        } else if (state->packet.size > 0) {
            if (!opus_packets_decode(&state->opus, source, state->packet, out, err))
                return false;
            state->packet.size = 0;
        } else if (state->rest.size == 0) {
            return !state->is_cut || source_flaw(source, FLAW_CUT, err);
        } else if (!read_element(source, err)) {
            return false;
        }
    }
    return true;
}

static bool open_file(AudioSource *source, Error *err)
{
    (void)err;
    Webm *state = source->state;
    state->rest = source->file;
    return true;
}

static void close_file(AudioSource *source)
{
    Webm *state = source->state;
    opus_packets_close(&state->opus);
}

const AudioDecoder decoder_webm = {.state_size = sizeof(Webm),
                                   .can_skim = true,
                                   .open = open_file,
                                   .next = next_block,
                                   .close = close_file};
