/* Jobs that generate text: inputs and parameters in, events and sequences out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/json.h"
#include "engine/jobs/sequence.h"
#include "engine/models/model.h"
#include "engine/runtime/job.h"

/* UTF-8 text, or else a conversation to reply to, or else ids that are used as they are. */
typedef struct {
    const char *text;
    size_t text_size;
    const int64_t *ids;
    size_t id_count;
    const Conversation *conversation;
} GenerationInput;

/* What a result has of its input. */
typedef enum {
    ECHO_NOTHING,
    ECHO_TOKENS, /* and their text */
    ECHO_SCORES, /* and details, of which the first token's are empty */
} Echo;

typedef struct {
    const GenerationInput *inputs;
    size_t input_count;
    /* Objects of parameters, each NULL or overriding the one before, over the checkpoint's own. */
    const cJSON *defaults;
    const cJSON *parameters;
    bool stream; /* produce events */
    Echo echo;
    /* NULL, or a job of the same model, defaults and parameters. What it made of them is shared, so
     * long lists are not read again. It may be released at any time after this request is read. */
    Job *pattern;
} GenerationRequest;

typedef struct {
    Sequence *sequences; /* best first; never empty */
    size_t sequence_count;
    size_t input_tokens;
    size_t cached_tokens; /* of those, which an earlier request had read */
    size_t output_tokens; /* of all the sequences */
    bool truncated;
    const char *warning; /* why the answer may lack some of the input, or NULL */
    Sequence echo;       /* it is whole before the input's first event */
} GenerationResult;

/* What has just become final in one input's best sequence. An input's events join to exactly that
 * sequence's tokens and text. */
typedef struct {
    JobEvent event;
    size_t input;
    Sequence piece;  /* with no score or finish reason */
    Sequence *beams; /* under "draft": the live hypotheses after this step */
    size_t beam_count;
} GenerationEvent;

enum {
    MAX_SEARCHES = 100000
}; /* in one job */

/* Refuses more than that, before anything is allocated for each. */
bool generation_check_search_count(size_t count, Error *err);

/* Checks and tokenizes a request, in time linear in its size. The job borrows nothing from it. */
Job *generation_create(Model *model, const GenerationRequest *request, Error *err);

/* One input's result, for a job that succeeded. It lives as long as the job. */
const GenerationResult *generation_result(const Job *job, size_t input);
