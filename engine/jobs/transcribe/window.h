/* Up to 30 seconds of a recording. It is encoded once, for these passes of the decoder: a probe for
 * its language and for speech, a search, any retries, and the alignment of its words. */
#pragma once

#include <sys/queue.h>

#include "engine/jobs/transcribe/review.h"
#include "engine/jobs/transcribe/source.h"
#include "engine/jobs/transcribe/thinning.h"

/* A language, and how sure one may be of it. */
typedef struct {
    const SpokenLanguage *language;
    float weight; /* its probability, times the seconds of sound that showed it */
} LanguageGuess;

typedef enum {
    WINDOW_WAITING,
    WINDOW_RUNNING,
    WINDOW_DONE,
} WindowState;

typedef enum {
    PASS_PROBE,
    PASS_SEARCH,
    PASS_ALIGN,
} WindowPass;

enum {
    MOST_SEQUELS = 2
};

typedef struct Window {
    SpeechInput input; /* first, so that its work leads back here */
    Source *source;
    Frames frames;
    Excerpt excerpt;
    Thinning thinning;

    /* Its job's. */
    WindowState state;
    TAILQ_ENTRY(Window) link;
    size_t text_given;
    bool detects;        /* its language, which it takes if it is surer than the guess */
    LanguageGuess guess; /* that it starts with, and then that it used */

    WindowPass pass;
    size_t tries;
    GenerationOptions retry_options; /* a shallow copy */
    Token *prompt;
    Probe probe;

    /* Of its best try. */
    Output output;
    Token *tokens;
    StepDetail *details;
    float temperature;
    Passages kept;
    size_t *token_ends;           /* when words are timed: the frame at which each token ends */
    Frames sequels[MOST_SEQUELS]; /* windows that must follow it; each may be empty */
    bool is_heard_again;          /* by its sequel, with all of its silence */
} Window;

Window *window_create(Source *source, Frames frames, bool may_thin, Error *err);
void window_free(Window *window);

static inline Window *window_of(const Work *work)
{
    return (Window *)work->inputs;
}

/* These are for the functions of a plan. */
void window_describe(const Window *window, Work *work);
void window_follow_search(Window *window, Search *search);
bool window_next_pass(Window *window, Work *work, bool *again, Error *err);

/* Gives the start of its search's output, and sets `kept` to the passages of that which are final,
 * though the last may grow. */
Output window_settle(Window *window, const Search *search);
