/* The config.pbtxt of a model in a Triton repository. */
#pragma once

#include <stdint.h>

#include "engine/base/arena.h"
#include "engine/base/labels.h"
#include "engine/base/port_reshapes.h"

enum {
    MAX_BATCH_SIZE = 1 << 20
};

typedef struct {
    size_t max_batch_size;
    const char *file_name; /* of the network, in each version's folder */
    const ClassLabels *labels;
    const PortReshape *reshapes;

    /* With neither, all versions serve. */
    size_t latest_count;
    int64_t *versions;
    size_t version_count;
} TritonConfig;

/* Reads a model's folder, which need not have the file. Refuses by name what would change results
 * and beamd lacks. Settings that only tune Triton are passed over. */
bool triton_config_read(const char *folder, Arena *arena, TritonConfig *out, Error *err);

/* One label a line. Blank lines within the list keep their place. */
ClassLabels *labels_read_file(const char *path, Arena *arena, Error *err);
