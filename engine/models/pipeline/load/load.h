/* The stages that make a Pipeline of pipeline.json. Their messages say how to mend the file. */
#pragma once

#include "engine/models/pipeline/pipeline.h"

typedef struct {
    Pipeline *pipeline;
    const char *folder;
    const Kernels *kernels;
    Team *team;
    Error *err;
} PipelineLoader;

/* members.c */

/* These read a member. One that is absent is an error if `meaning` says what it is for. */
bool read_text(const cJSON *object, const char *key, const char *meaning, const char **out,
               Error *err);
bool read_list(const cJSON *object, const char *key, const char *meaning, const cJSON **out,
               Error *err);

/* An object of names, or NULL if it is absent. */
bool read_names(const cJSON *object, const char *key, const cJSON **out, Error *err);

/* values.c */

/* Adds a value, whose name must be new. */
bool define_value(const PipelineLoader *loader, TensorSpec spec, ValueId *out);
bool find_value(const PipelineLoader *loader, const char *name, ValueId *out);
bool read_inputs_and_constants(const PipelineLoader *loader);

/* The step that makes a value, with its yield; NULL for an input or a constant. */
PipelineStep *maker_of(const Pipeline *pipeline, ValueId id, const Yield **yield);

/* ports.c */

typedef struct {
    const PipelineLoader *loader;
    const cJSON *json;
    PipelineStep *step;
    ValueList offered; /* all the outputs that the network's file has */
    Error *err;
} StepLoader;

/* The feed of an input, by the network's name for it. It must have no source yet. */
Feed *claim_feed(const StepLoader *reading, const char *name);

/* Gives a feed a value by the pipeline's name for it, and checks that it fits. */
bool connect_feed(const StepLoader *reading, Feed *feed, const char *name);

/* Fails when nothing that `given` allows could go to the feed. Rows are not compared. */
bool check_fit(const Feed *feed, TensorSpec given, bool has_rows, Error *err);

/* Keeps one of the network's outputs, and gives its place among those that are kept. */
bool keep_output(const StepLoader *reading, const char *name, size_t *out);

static inline TensorSpec output_spec(const PipelineStep *step, size_t output)
{
    return graph_spec(step->network, step->network->outputs.ids[output]);
}

/* unrolling.c */

/* Reads the token, the state and the scores. */
bool read_unrolling(const StepLoader *reading);

/* Says what an output of an unroll step is, given its name, and what can be known of its shape. */
bool read_unrolled_yield(const StepLoader *reading, Yield *yield, TensorSpec *spec);

/* Checks what needs the compiled network: its vocabulary, and the parameters against that. */
bool finish_unrolling(const StepLoader *reading);

/* step.c */

bool load_step(const PipelineLoader *loader, const cJSON *json, PipelineStep *step);
