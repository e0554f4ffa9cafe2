/* MP4 and Matroska, whose codecs only an ffmpeg program can decode. */
#pragma once

#include "engine/audio/source.h"

/* Sets source->descriptor to a nameless temporary FLAC file of the first sound track. `demuxer` is
 * ffmpeg's name for the container. */
bool ffmpeg_convert(AudioSource *source, const char *demuxer, Flaw *flaw, Error *err);

/* The length that an MP4 file states, or 0. */
double mp4_seconds(Span file);
