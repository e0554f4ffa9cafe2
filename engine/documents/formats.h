#pragma once

#include "engine/documents/document.h"

extern const Format format_text;
extern const Format format_html;
extern const Format format_markdown;
extern const Format format_srt;
extern const Format format_vtt;
extern const Format format_po;

/* Each in turn, and then NULL. */
const Format *format_at(size_t index);

/* By its name, in any letter case. The error lists the names that there are. */
const Format *format_named(const char *name, Error *err);

/* By a file's extension, in any letter case; NULL when that is no format's. */
const Format *format_of_path(const char *path);
