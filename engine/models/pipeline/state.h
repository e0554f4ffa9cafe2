/* Inside a pipeline's Decoder: what its run steps and its unroll steps share. */
#pragma once

#include "engine/graph/slot.h"
#include "engine/models/pipeline/decoder.h"
#include "engine/tensor/rows.h"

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
} Traceback;

typedef struct {
    const Pipeline *pipeline;
    PipelineWork work;
    bool owns_values;

    size_t first_row; /* its part of the latest run */
    size_t rows;
    Held *held; /* one for each feed of its unroll step */
    Traceback traceback;
} PipelineState;

static inline const PipelineStep *current_step(const PipelineState *state)
{
    return &state->pipeline->steps[state->work.next_step];
}

static inline const PipelineStep *step_of_run(const Run *run)
{
    return current_step(run->members[0]->state);
}

static inline size_t rows_of_run(const Run *run)
{
    const PipelineState *last = run->members[run->count - 1]->state;
    return last->first_row + last->rows;
}

/* feeds.c */

/* Whether a feed's tensor goes to the network as it is, having no rows. */
bool is_whole(const Feed *feed, const Tensor *tensor);

/* Whether two requests' tensors for a feed can go into one run. */
bool feed_can_join(const Feed *feed, const Tensor *a, const Tensor *b);

/* Checks a tensor, which messages call `name`, against what the network declares. */
bool feed_accepts(const Feed *feed, const char *name, const Tensor *tensor, bool has_rows,
                  Error *err);

/* Each of a run's inputs is lent or added. */
void run_lend_input(const Run *run, size_t feed, const Tensor *tensor);

/* Gives a described tensor data that lasts for the run, for the caller to fill. */
bool run_add_input(const Run *run, size_t feed, Tensor *tensor, Error *err);

/* Fails unless an output of a finished run has all the run's rows. */
bool run_check_rows(const Run *run, size_t output, int axis, Error *err);

/* run_step.c and unroll_step.c: the parts of a Decoder for each kind of step. */

NextRun run_step_needs(PipelineState *state);
bool run_step_can_join(const PipelineState *a, const PipelineState *b);
bool run_step_give_input(const Run *run, size_t index, Error *err);
bool run_step_end(const Run *run, Error *err);
bool run_step_take_outputs(const Run *run, PipelineState *state, Error *err);

bool unroll_begin(Pool *pool, PipelineState *state, Error *err);
bool unroll_can_join(const PipelineState *first, const PipelineState *other);
bool unroll_give_input(const Run *run, size_t index, Error *err);
bool unroll_end(Run *run, Error *err);
bool unroll_take_outputs(const Run *run, Work *work, Error *err);

/* traceback.c */

/* Records the step that a search has just taken and, at its end, collects its winners' outputs. */
bool traceback_extend(const Run *run, Work *work, Error *err);
void traceback_free(Pool *pool, PipelineState *state);
