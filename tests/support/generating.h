/* Generation through the runtime, on the tiny checkpoints in tests/fixtures/checkpoints. */
#pragma once

#include <semaphore.h>

#include "engine/jobs/generate.h"
#include "engine/runtime/scheduler.h"

#define CHECKPOINTS "tests/fixtures/checkpoints"

/* Their names; NULL after the last. */
extern const char *const checkpoint_names[];

typedef struct {
    Model *model;
    cJSON *expected;
    const cJSON *cases; /* request bodies, each with the "sequences" that transformers gives */
} Checkpoint;

Checkpoint checkpoint_open(const char *name, const Kernels *kernels);
Checkpoint checkpoint_open_with(const char *name, ModelOptions options);
/* With another generation_config.json, in which each ' stands for ". */
Checkpoint checkpoint_open_configured(const char *name, const char *generation_config);
void checkpoint_close(Checkpoint *checkpoint);

/* One thread on the best kernels, with limits that tests do not reach. */
SchedulerOptions roomy_options(void);
Scheduler *start_scheduler(SchedulerOptions options);

/* A job from a body with "text_input" or "input_ids", and "parameters"; or NULL. */
Job *job_from_body(Model *model, const cJSON *body, bool stream, Error *err);
Job *job_from_json(Model *model, const char *json, bool stream, Error *err);

/* These fail the test on any error. */
Job *submit_body(Scheduler *scheduler, Model *model, const cJSON *body, bool stream);
Job *submit_json(Scheduler *scheduler, Model *model, const char *json, bool stream);
const GenerationResult *awaited(Job *job);

/* Runs a stream to its end, and checks its events. In the body, each ' stands for ". */
Job *run_stream(Scheduler *scheduler, Model *model, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether it has a reference's "token_ids", "text", "score" and any "logprobs" and "top". */
bool sequence_matches(const Sequence *sequence, const cJSON *expected, double tolerance);

/* Runs a body, and checks that it gives its "sequences". `name` is for messages. */
void assert_reference_answer(Scheduler *scheduler, Model *model, const char *name,
                             const cJSON *body);

/* All the events that have come, or NULL. */
GenerationEvent *take_events(Job *job);
void free_events(GenerationEvent *events);

static inline const GenerationEvent *next_event(const GenerationEvent *event)
{
    return (const GenerationEvent *)event->event.next;
}

/* Awaits a stream, and checks that its events are whole UTF-8 and join to its best sequence.
 * Gives their number. */
size_t assert_events_join(Job *job);

/* Tokens, text and scores, bit for bit. */
void assert_same_result(const GenerationResult *a, const GenerationResult *b);

/* A one-beam stream that stops its lane after its first step, until the test lets it go. Tests can
 * then arrange what the lane finds next, with no timing involved. */
typedef struct {
    Job *job;
    atomic_int events;     /* one for each step */
    atomic_int stop_after; /* this many events and one */
    atomic_int events_at_mark;
    sem_t reached;
    sem_t released;
} Hold;

void hold_lane(Hold *hold, Scheduler *scheduler, Model *model, int steps);
void release_lane(Hold *hold);

/* Lets a held lane go on for this many of the stream's steps, and holds it again. */
void step_lane(Hold *hold, int steps);

/* Submits a job whose end copies the hold's count of events to `events_at_mark`. */
Job *submit_marked(Scheduler *scheduler, Model *model, const char *json, Hold *hold);
