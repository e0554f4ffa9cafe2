#include "engine/audio/recognise.h"

#include "engine/audio/chunks.h"
#include "engine/base/sizes.h"

/* The first row that matches counts. One with neither a decoder nor a demuxer is only named. */
static const struct {
    size_t at;
    const char *mark;
    const char *name;
    const AudioDecoder *decoder;
    const char *demuxer;
} marks[] = {
    {8, "WAVE", "WAV", &decoder_sndfile, NULL},
    {8, "AIF", "AIFF", &decoder_sndfile, NULL},
    {0, "fLaC", "FLAC", &decoder_sndfile, NULL},
    {0, "OggS", "Ogg", &decoder_ogg, NULL},
    {0, "\x1A\x45\xDF\xA3", "WebM or Matroska", &decoder_webm, "matroska"},
    {4, "ftypM4A", "M4A", NULL, "mov"},
    {4, "ftyp", "MP4", NULL, "mov"},
    {4, "moov", "QuickTime", NULL, "mov"},
    {4, "mdat", "QuickTime", NULL, "mov"},
    {4, "wide", "QuickTime", NULL, "mov"},
    {0, "\xFF\xF1", "raw AAC", NULL, NULL},
    {0, "\xFF\xF9", "raw AAC", NULL, NULL},
    {0, "#!AMR", "AMR", NULL, NULL},
    {0, "\x30\x26\xB2\x75", "WMA or WMV", NULL, NULL},
    {8, "AVI ", "AVI", NULL, NULL},
    {0, "caff", "CAF", NULL, NULL},
    {0, ".snd", "AU", NULL, NULL},
    {0, "riff", "Wave64", NULL, NULL},
    {0, "FLV", "Flash video", NULL, NULL},
    {0, "\x47\x40", "an MPEG transport stream", NULL, NULL},
    {2, "\x01\xBA", "MPEG video", NULL, NULL},
};

static bool has_sound_mark(Span file, size_t row)
{
    /* libsndfile must be given only what it will take for the same format. */
    const bool is_in_chunks =
        bytes_have(file, 0, "RIF") || bytes_have(file, 0, "RF64") || bytes_have(file, 0, "FORM");
    return bytes_have(file, marks[row].at, marks[row].mark) && (marks[row].at < 8 || is_in_chunks);
}

bool audio_recognise(Span file, AudioFormat *out, Error *err)
{
    if (file.size == 0)
        return error_set(err, ERR_INVALID, "the file is empty");
    for (size_t size; (size = id3_size(file)) > 0;)
        file = span_from(file, size);
    const SoundChunk chunk = sound_chunk_find(file);
    const bool wraps_mp3 = chunk.is_mp3 && chunk.samples.size > 0;
    *out = (AudioFormat){"MP3", &decoder_mp3, NULL, wraps_mp3 ? chunk.samples : file};
    for (size_t i = 0; i < COUNT_OF(marks) && !wraps_mp3; i++) {
        if (!has_sound_mark(file, i))
            continue;
        *out = (AudioFormat){marks[i].name, marks[i].decoder, marks[i].demuxer, file};
        return out->decoder || out->demuxer ||
               error_set(err, ERR_UNSUPPORTED,
                         "the file is %s, which beamd does not read; send " AUDIO_FORMATS,
                         out->name);
    }
    return true;
}
