/* What a search is asked to do, and why one of its hypotheses ends. */
#pragma once

#include "engine/search/constraints/constraints.h"
#include "engine/text/tokenizer/unknown_text.h"

typedef enum {
    FINISH_NOT_YET,
    FINISH_EOS,
    FINISH_LENGTH,
    FINISH_STOP, /* its text has a stop string */
} FinishReason;

/* The tokens that tell the time in a transcript. They are the vocabulary's last, and follow the one
 * that turns them off. */
typedef struct {
    Token first;           /* 0 when the output has none */
    Token end_of_text;     /* all before it are text */
    size_t latest_opening; /* that the output may start with, counted from `first` */
    /* Only the likeliest is offered, with the probability of them all. Otherwise most beams differ
     * only by a few hundredths of a second, and none is left for other words. */
    bool are_merged;
} Timestamps;

/* What is fixed for the whole of one search. All of it must outlive the search. */
typedef struct {
    const GenerationOptions *options;
    const Constraints *constraints;
    size_t vocabulary;
    bool scores_are_final; /* the decoder gives log-probabilities, and not logits */
    const Token *prompt;   /* the decoder's start, or a decoder-only model's input */
    size_t prompt_length;
    const Token *source; /* the input */
    size_t source_length;
    const UnknownTexts *unknown_texts; /* of the input, or NULL */
    bool follows_text;   /* the output's text goes on from other text, and keeps its first space */
    size_t given_tokens; /* see constraints_given_tokens; the next two count them */
    size_t min_new_tokens;
    size_t max_new_tokens;
    Timestamps timestamps;
    uint64_t seed;
    bool may_find_nothing; /* otherwise it is an error to end with no result */
} SearchSpec;
