/* The safeguards: whether to trust what the model wrote for a window, and what to do if not. */
#pragma once

#include "engine/jobs/transcribe/passages.h"

/* The model's probabilities before it writes anything. */
typedef struct {
    float no_speech;
    float language; /* of the likeliest; 1 for a model that knows only English */
    float caption;  /* that it would start with a banned symbol, as in "[Music]" or "(wind)" */
} Probe;

/* What is known of a window besides its output. */
typedef struct {
    const Activity *activity;
    Frames frames;
    Token first_timestamp;
    bool has_timestamps;
    bool is_constrained; /* it had to say certain things, so its score says little */
    Probe probe;
} Evidence;

typedef enum {
    RULING_KEEP,  /* the passages */
    RULING_RETRY, /* or keep them, if there is no other try */
    RULING_LOOPS, /* likewise; they then end where the repeats begin */
    RULING_DOUBT, /* it has no passages, but a part of the window may be speech */
} Ruling;

typedef struct {
    Ruling ruling;
    Frames unheard; /* may have speech that the passages lack; or is empty */
} Review;

bool review_finds_loop(const Output *output, Token first_timestamp);

/* Gives the passages of an output's start that are kept however it goes on. */
void review_start(const Evidence *evidence, const Output *start, Passages *kept);

/* Those that this keeps begin with those. */
Review review_output(const Evidence *evidence, const Output *output, Passages *kept);
