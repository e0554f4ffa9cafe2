/* Inside a pipeline's Decoder: what its run steps and its unroll steps share. */
#pragma once

#include "engine/graph/slot.h"
#include "engine/models/pipeline/run.h"
#include "engine/tensor/rows.h"

enum {
    PASS_COUNT = 2 /* so that one long run does not hold up all the short ones */
};

/* One run of a step's network, for one or more requests. */
typedef struct {
    Execution **executions; /* one for each step, made when it is first needed */
    const PipelineStep *step;
    Execution *execution; /* the step's */
    Decoding **members;   /* of a run step that is under way */
    size_t member_count;
    size_t member_capacity;
} Pass;

typedef struct {
    Decoder decoder;
    const Pipeline *pipeline;
    Pass passes[PASS_COUNT];
    Pass stepping;
    float *scores; /* the latest step's, from the pool */
} PipelineDecoder;

/* A search's rows of one input, in a tensor that other searches may have rows in too. */
typedef struct {
    Slot slot;
    size_t first;
} Held;

/* What a search remembers until it knows its winners. */
typedef struct {
    size_t steps;
    uint32_t *parents; /* [steps, width] */
    size_t parent_capacity;
    Tensor *outputs; /* [steps, yields], with data from the pool */
    size_t output_capacity;
    Tensor *final_states; /* [width, yields], by the place of a result */
    size_t final_count;
} Trail;

typedef struct {
    const Pipeline *pipeline;
    PipelineWork work;
    bool owns_values;
    Pass *pass;   /* that it is in, if any */
    bool is_lone; /* a run that it shared has failed */

    size_t first_row; /* its part of the latest run */
    size_t rows;
    Held *held; /* one for each feed of its unroll step */
    Trail trail;
} PipelineState;

static inline const PipelineStep *current_step(const PipelineState *state)
{
    return &state->pipeline->steps[state->work.next_step];
}

/* run.c */

/* Whether a feed's tensor goes to the network as it is, having no rows. */
bool is_whole(const Feed *feed, const Tensor *tensor);

/* Whether two requests' tensors for a feed can go into one run. */
bool feed_can_join(const Feed *feed, const Tensor *a, const Tensor *b);

/* Checks a tensor, which messages call `name`, against what the network declares. */
bool feed_accepts(const Feed *feed, const char *name, const Tensor *tensor, bool has_rows,
                  Error *err);

/* Begins a run, ending the pass's earlier one. Each of its inputs is then lent or added. */
bool pass_begin(PipelineDecoder *decoder, Pass *pass, const PipelineStep *step, Error *err);
void pass_lend_input(const Pass *pass, size_t feed, const Tensor *tensor);

/* Gives a described tensor data that lasts for the run, for the caller to fill. */
bool pass_add_input(PipelineDecoder *decoder, const Pass *pass, size_t feed, Tensor *tensor,
                    Error *err);

/* Fails unless an output of a finished run has this many rows. */
bool pass_check_rows(const Pass *pass, size_t output, int axis, size_t rows, Error *err);

/* Moves on to the next step, or to the search. */
bool state_arrive(PipelineDecoder *decoder, Decoding *decoding, Error *err);

/* run_steps.c */

void run_steps(Decoder *base, Decoding **unread, size_t count, bool stream_waits);

/* Ends a run step's pass, whose members will start that step again. */
void pass_abandon(Pass *pass);

/* unroll.c */

bool unroll_begin(PipelineDecoder *decoder, PipelineState *state, Error *err);
bool unroll_can_join(const Decoding *a, const Decoding *b);
float *unroll_step(Decoder *base, Decoding *const *batch, size_t count, Error *err);
bool unroll_reorder(Decoder *base, Decoding *decoding, Error *err);

/* trail.c */

/* Records the step that a search has just taken and, at its end, collects its winners' outputs. */
bool trail_extend(PipelineDecoder *decoder, Decoding *decoding, Error *err);
void trail_free(PipelineDecoder *decoder, PipelineState *state);
