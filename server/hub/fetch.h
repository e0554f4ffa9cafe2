/* Downloads models from the Hugging Face hub into the cache that huggingface_hub uses. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "engine/base/error.h"
#include "engine/base/file.h"

typedef struct {
    Path path; /* the snapshot folder, or the picked file */
    char commit[41];
} HubFiles;

/* Syntax only: ORG/NAME or NAME, then an optional @REVISION, then an optional :FILE. */
bool hub_is_id(const char *source);

/* Fetches what the cache lacks, with progress on stderr. Setting *cancel, which may be NULL, ends
 * it within a second with ERR_CANCELLED. */
bool hub_fetch(const char *source, const atomic_bool *cancel, HubFiles *out, Error *err);

/* The same, but it is a failure if the cache cannot be written, even where it has a copy to use. */
bool hub_pull(const char *source, HubFiles *out, Error *err);
