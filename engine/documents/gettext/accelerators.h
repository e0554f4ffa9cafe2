/* The mark before a label's shortcut letter: "_File" in GTK, "E&xit" in Qt. */
#pragma once

#include "engine/text/span.h"

/* The offset of the text's only mark, or its size. "fo_nt" looks like a name from a program, so
 * such a mark counts only `among_labels`. */
size_t accelerator_find(Span text, bool among_labels);

/* The offset of the best letter to mark in new text, which is `key` if it can be, or its size. */
size_t accelerator_place(Span text, char key);
