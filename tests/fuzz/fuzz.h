/* What each fuzz target defines, and the checks that several share. A broken promise aborts. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/formats/weights/weight_folder.h"
#include "engine/graph/graph.h"
#include "engine/runtime/scheduler.h"
#include "engine/text/tokenizer/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_TEXT " The ﬁne  day,\n<s> it's e\u0301 12 你好 <mask>👍🏽 <n> "

static inline void promise(bool kept, const char *what)
{
    if (!kept) {
        fprintf(stderr, "broken promise: %s\n", what);
        abort();
    }
}

/* A path in a folder that is removed at exit. */
Path scratch_path(const char *name);

void make_folders(const char *path);

/* Replaces whatever is there, and so never writes through a link. */
void write_file(const char *path, const void *data, size_t size);

/* Aborts unless it is called again within 20 seconds of CPU time, however busy the machine is. */
void limit_time(void);

/* Small tensors for a graph's inputs, or NULL. Release each one's data, and the list, with free().
 */
Tensor *make_inputs(const Graph *graph);

/* Gives whether the job ended within some milliseconds. */
bool wait_briefly(Job *job);

/* Waits out cancelled work, so that its faults are laid to the right input. */
void wait_until_idle(Scheduler *scheduler);

void check_weights(bool (*read)(const FileBytes *, WeightFiles *, Error *), const uint8_t *data,
                   size_t size);
void check_decoding(const Tokenizer *tokenizer, const TokenList *ids);

/* Gives whether the text could be encoded. */
bool check_round_trip(const Tokenizer *tokenizer, const char *text, size_t size);
