/* What a search wrote for one window, and how its timestamps divide that. */
#pragma once

#include "engine/jobs/transcribe/activity.h"
#include "engine/search/search.h"

typedef struct {
    const Token *tokens; /* with any end token */
    const StepDetail *details;
    size_t count;
    bool has_ended; /* at an end token, and was not cut short */
} Output;

static inline Output output_of(Hypothesis hypothesis)
{
    return (Output){hypothesis.tokens, hypothesis.details, hypothesis.length,
                    hypothesis.finish_reason == FINISH_EOS};
}

/* Of its first `count` tokens. */
float output_mean(const Output *output, size_t count);

/* The tokens [first, end) of an output, which become a segment unless they are blank. */
typedef struct {
    size_t first;
    size_t end;
    Frames frames;  /* of the recording */
    bool is_closed; /* by a timestamp */
} Passage;

/* It has room for as many as the output has tokens, and one more. */
typedef struct {
    Passage *items;
    size_t count;
} Passages;

/* Divides an output that kept the rules for timestamps, into all that it has. */
void passages_find(Passages *out, const Output *output, Token first_timestamp, Frames window);

/* Divides any output as transformers does, which drops an unfinished tail. Gives the frame at which
 * the next window starts. */
size_t passages_find_finished(Passages *out, const Output *output, Token first_timestamp,
                              Frames window);
