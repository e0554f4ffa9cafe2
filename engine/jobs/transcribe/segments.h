/* From a window's passages to what the user gets: text, segments and words. */
#pragma once

#include "engine/jobs/transcribe/transcribe.h"
#include "engine/jobs/transcribe/window.h"

/* Appends the text of the window's kept passages, which are of `output`. Unless that `is_whole`, a
 * character that is only begun is held back. */
bool segments_write_text(const Window *window, const Output *output, bool is_whole, Buffer *out,
                         Error *err);

/* Makes the segments of a window that is done, whose text that is. */
bool segments_make(const Window *window, Span text, Arena *arena, TranscriptSegment **out,
                   size_t *count, Error *err);
