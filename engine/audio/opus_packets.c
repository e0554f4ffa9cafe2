#include "engine/audio/opus_packets.h"

#include <opus_multistream.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    MOST_FRAMES = AUDIO_RATE * 120 / 1000, /* in a packet */
    /* Offsets in the header. */
    HEAD_CHANNELS = 9,
    HEAD_LEAD_IN = 10,
    HEAD_GAIN = 16,
    HEAD_FAMILY = 18,
    HEAD_STREAMS = 19,
    HEAD_PAIRS = 20,
    HEAD_MAPPING = 21,
};

bool opus_packets_open(OpusPackets *opus, const AudioSource *source, Span head, Error *err)
{
    const uint8_t *bytes = (const uint8_t *)head.data;
    int status = OPUS_BAD_ARG;
    if (head.size > HEAD_FAMILY && bytes[HEAD_FAMILY] == 0) {
        /* A stream of one channel or two decodes to mono by itself. */
        opus->channels = 1;
        opus->decoder =
            opus_multistream_decoder_create(AUDIO_RATE, 1, 1, 0, (const uint8_t[]){0}, &status);
    } else if (head.size > HEAD_MAPPING && head.size - HEAD_MAPPING >= bytes[HEAD_CHANNELS]) {
        opus->channels = bytes[HEAD_CHANNELS];
        opus->decoder =
            opus_multistream_decoder_create(AUDIO_RATE, bytes[HEAD_CHANNELS], bytes[HEAD_STREAMS],
                                            bytes[HEAD_PAIRS], bytes + HEAD_MAPPING, &status);
    }
    if (status == OPUS_ALLOC_FAIL)
        return error_set(err, ERR_NO_MEMORY, "out of memory for an Opus decoder");
    if (!opus->decoder)
        return error_set(err, ERR_INVALID, "the %s file's Opus header is damaged", source->name);
    const opus_int32 gain = (int16_t)bytes_little_endian(head, HEAD_GAIN, 2);
    opus_multistream_decoder_ctl(opus->decoder, OPUS_SET_GAIN(gain));
    opus->lead_in = bytes_little_endian(head, HEAD_LEAD_IN, 2) / OPUS_TICKS_PER_FRAME;
    opus->samples = mem_alloc(MOST_FRAMES * opus->channels, sizeof(float), err);
    return opus->samples;
}

bool opus_packets_decode(OpusPackets *opus, AudioSource *source, Span packet, AudioBlock *out,
                         Error *err)
{
    *out = (AudioBlock){.channels = opus->channels, .rate = AUDIO_RATE};
    if (packet.size == 0)
        return true;
    const uint8_t *bytes = (const uint8_t *)packet.data;
    const opus_int32 size = (opus_int32)size_min(packet.size, INT32_MAX);
    const int frames = source->skims ? opus_packet_get_nb_samples(bytes, size, AUDIO_RATE)
                                     : opus_multistream_decode_float(opus->decoder, bytes, size,
                                                                     opus->samples, MOST_FRAMES, 0);
    if (frames < 0)
        return source_flaw(source, FLAW_DAMAGED, err);
    const size_t lead_in_left = opus->lead_in - size_min(opus->frames_read, opus->lead_in);
    const size_t skipped = size_min(lead_in_left, (size_t)frames);
    opus->frames_read += (size_t)frames;
    out->samples = opus->samples + skipped * opus->channels;
    out->frames = (size_t)frames - skipped;
    return true;
}

void opus_packets_close(OpusPackets *opus)
{
    if (opus->decoder)
        opus_multistream_decoder_destroy(opus->decoder);
    mem_free(opus->samples);
    *opus = (OpusPackets){0};
}
