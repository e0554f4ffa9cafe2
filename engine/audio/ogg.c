/* Opus and Vorbis in Ogg, through libogg's pages. libsndfile would pass over bad pages, and stop
 * after the first of several joined streams, without a word. */
#include <vorbis/codec.h>

#include "engine/audio/opus_packets.h"
#include "engine/base/sizes.h"

enum {
    FEED_BYTES = 1 << 14,
    VORBIS_HEADERS = 3,
    OPUS_HEADERS = 2,
    MOST_VORBIS_FRAMES = 4096, /* from a packet */
    MOST_STREAMS = 1000,
};

typedef struct {
    vorbis_info info;
    vorbis_comment comment;
    vorbis_dsp_state synthesis;
    vorbis_block block;
} Vorbis;

/* One recording of those that the file holds end to end. */
typedef struct {
    enum {
        CODEC_NONE,
        CODEC_OPUS,
        CODEC_VORBIS
    } codec;
    ogg_stream_state stream;
    size_t packets;
    bool has_ended;
    OpusPackets opus;
    Vorbis vorbis;
} Link;

typedef struct {
    Cursor cursor;
    ogg_sync_state sync;
    size_t stray_bytes; /* since the latest page */
    size_t links;
    Link link;
    float samples[MOST_VORBIS_FRAMES];
} Ogg;

static bool out_of_memory(Error *err)
{
    return error_set(err, ERR_NO_MEMORY, "out of memory for an Ogg decoder");
}

static void close_link(Link *link)
{
    opus_packets_close(&link->opus);
    vorbis_block_clear(&link->vorbis.block);
    vorbis_dsp_clear(&link->vorbis.synthesis);
    vorbis_comment_clear(&link->vorbis.comment);
    vorbis_info_clear(&link->vorbis.info);
    ogg_stream_clear(&link->stream);
    *link = (Link){0};
}

/* Takes up the stream that this page opens, if it is sound and none is playing. */
static bool open_link(AudioSource *source, const ogg_page *page, Error *err)
{
    Ogg *state = source->state;
    Link *link = &state->link;
    const Span body = {(const char *)page->body, (size_t)page->body_len};
    const bool is_opus = bytes_have(body, 0, "OpusHead");
    const bool is_second_track = link->packets == 1 && !link->has_ended;
    if ((!is_opus && !bytes_have(body, 0, "\x01vorbis")) || is_second_track)
        return true;
    if (++state->links > MOST_STREAMS)
        return error_set(err, ERR_TOO_LARGE, "an Ogg file may join %d streams", MOST_STREAMS);
    close_link(link);
    link->codec = is_opus ? CODEC_OPUS : CODEC_VORBIS;
    vorbis_info_init(&link->vorbis.info);
    return ogg_stream_init(&link->stream, ogg_page_serialno(page)) == 0 || out_of_memory(err);
}

static bool take_page(AudioSource *source, ogg_page *page, Error *err)
{
    Ogg *state = source->state;
    Link *link = &state->link;
    if (state->stray_bytes > 0 && !link->has_ended && !source_flaw(source, FLAW_DAMAGED, err))
        return false;
    state->stray_bytes = 0;
    if (ogg_page_bos(page) && !open_link(source, page, err))
        return false;
    if (link->codec == CODEC_NONE || ogg_page_serialno(page) != link->stream.serialno)
        return true;
    link->has_ended = ogg_page_eos(page);
    return ogg_stream_pagein(&link->stream, page) == 0 || source_flaw(source, FLAW_DAMAGED, err);
}

static bool check_end(AudioSource *source, Error *err)
{
    const Ogg *state = source->state;
    const bool has_part_of_page = state->sync.fill > state->sync.returned;
    if (state->links == 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "the Ogg file holds neither Opus nor Vorbis, or its start is damaged");
    if (state->link.has_ended && !(has_part_of_page && state->stray_bytes == 0 &&
                                   state->sync.data[state->sync.returned] == 'O'))
        return true;
    const Flaw flaw = state->stray_bytes > 0 ? FLAW_DAMAGED
                      : has_part_of_page     ? FLAW_CUT
                                             : FLAW_UNFINISHED;
    return source_flaw(source, flaw, err);
}

/* Gives a packet with no bytes behind it at the end. */
static bool next_packet(AudioSource *source, ogg_packet *out, Error *err)
{
    Ogg *state = source->state;
    Link *link = &state->link;
    for (;;) {
        const int status = link->codec == CODEC_NONE ? 0 : ogg_stream_packetout(&link->stream, out);
        if (status > 0)
            return true;
        if (status < 0) {
            /* A recording of a live stream joins it after its headers. */
            const bool joins_late = source->seconds == 0;
            if (!source_flaw(source, joins_late ? FLAW_GLITCH : FLAW_DAMAGED, err))
                return false;
            continue;
        }
        ogg_page page;
        const long size = ogg_sync_pageseek(&state->sync, &page);
        if (size > 0 && !take_page(source, &page, err))
            return false;
        state->stray_bytes += size < 0 ? (size_t)-size : 0;
        if (size != 0)
            continue;
        char *room = ogg_sync_buffer(&state->sync, FEED_BYTES);
        if (!room)
            return out_of_memory(err);
        const size_t fed = cursor_read(&state->cursor, room, FEED_BYTES);
        if (fed == 0) {
            *out = (ogg_packet){0};
            return check_end(source, err);
        }
        ogg_sync_wrote(&state->sync, (long)fed);
    }
}

static bool decode_opus(AudioSource *source, const ogg_packet *packet, AudioBlock *out, Error *err)
{
    Link *link = &((Ogg *)source->state)->link;
    const Span bytes = {(const char *)packet->packet, (size_t)packet->bytes};
    if (link->packets <= OPUS_HEADERS)
        return link->packets > 1 || opus_packets_open(&link->opus, source, bytes, err);
    if (!opus_packets_decode(&link->opus, source, bytes, out, err))
        return false;
    /* The last packet is padded, and its position says by how much. */
    const size_t padding =
        link->opus.frames_read - (size_t)packet->granulepos / OPUS_TICKS_PER_FRAME;
    if (packet->e_o_s && padding <= out->frames)
        out->frames -= padding;
    return true;
}

static bool read_vorbis_header(Link *link, ogg_packet *packet, Error *err)
{
    Vorbis *vorbis = &link->vorbis;
    const bool ok = vorbis_synthesis_headerin(&vorbis->info, &vorbis->comment, packet) == 0 &&
                    (link->packets < VORBIS_HEADERS ||
                     (vorbis_synthesis_init(&vorbis->synthesis, &vorbis->info) == 0 &&
                      vorbis_block_init(&vorbis->synthesis, &vorbis->block) == 0));
    return ok || error_set(err, ERR_INVALID, "the Ogg file's Vorbis header is damaged");
}

static bool decode_vorbis(AudioSource *source, ogg_packet *packet, AudioBlock *out, Error *err)
{
    Ogg *state = source->state;
    Vorbis *vorbis = &state->link.vorbis;
    if (state->link.packets <= VORBIS_HEADERS)
        return read_vorbis_header(&state->link, packet, err);
    *out = (AudioBlock){state->samples, 0, 1, (size_t)vorbis->info.rate};
    if (packet->bytes == 0)
        return true;
    if (source->skims) {
        const long size = vorbis_packet_blocksize(&vorbis->info, packet);
        out->frames = size > 0 ? (size_t)size / 2 : 0;
        return true;
    }
    if (vorbis_synthesis(&vorbis->block, packet) ||
        vorbis_synthesis_blockin(&vorbis->synthesis, &vorbis->block))
        return source_flaw(source, FLAW_DAMAGED, err);

    float **channels = NULL;
    const int frames = vorbis_synthesis_pcmout(&vorbis->synthesis, &channels);
    out->frames = size_min((size_t)frames, MOST_VORBIS_FRAMES);
    for (size_t i = 0; i < out->frames; i++) {
        float sum = 0;
        for (int channel = 0; channel < vorbis->info.channels; channel++)
            sum += channels[channel][i];
        state->samples[i] = sum / (float)vorbis->info.channels;
    }
    vorbis_synthesis_read(&vorbis->synthesis, frames);
    return true;
}

static bool next_block(AudioSource *source, AudioBlock *out, Error *err)
{
    Link *link = &((Ogg *)source->state)->link;
    *out = (AudioBlock){0};
    while (out->frames == 0) {
        ogg_packet packet;
        if (!next_packet(source, &packet, err))
            return false;
        if (!packet.packet)
            break;
        link->packets++;
        if (link->codec == CODEC_OPUS ? !decode_opus(source, &packet, out, err)
                                      : !decode_vorbis(source, &packet, out, err))
            return false;
    }
    return true;
}

static bool open_file(AudioSource *source, Error *err)
{
    Ogg *state = source->state;
    state->cursor.bytes = source->file;
    return ogg_sync_init(&state->sync) == 0 || out_of_memory(err);
}

static void close_file(AudioSource *source)
{
    Ogg *state = source->state;
    close_link(&state->link);
    ogg_sync_clear(&state->sync);
}

const AudioDecoder decoder_ogg = {.state_size = sizeof(Ogg),
                                  .can_skim = true,
                                  .open = open_file,
                                  .next = next_block,
                                  .close = close_file};
