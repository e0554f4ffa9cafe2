/* ONNX networks joined into one model by pipeline.json. Read-only once loaded. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/file.h"
#include "engine/graph/graph.h"
#include "engine/models/generator.h"

#define PIPELINE_FILE "pipeline.json"

enum {
    PIPELINE_MOST_STEPS = 65536,
    PIPELINE_MOST_INPUT_TOKENS = 4096, /* of text */
};

typedef enum {
    FEED_MISSING, /* only while loading */
    FEED_VALUE,
    FEED_FIXED,   /* a constant, or a value made of constants: it has no rows */
    FEED_SETTING, /* an input with a default: it has no rows, but may differ between requests */
    FEED_TOKEN,
    FEED_STATE,
} FeedKind;

/* Where one of a network's inputs comes from. */
typedef struct {
    FeedKind kind;
    TensorSpec spec; /* as the network declares it */
    ValueId value;   /* for state, its first; NO_VALUE for zeros and for the token */
    int axis;        /* of its rows */
    size_t output;   /* the network's, which is a state's next value */
} Feed;

typedef enum {
    YIELD_OUTPUT, /* of a network that runs once */
    YIELD_SEQUENCES,
    YIELD_LENGTHS,
    YIELD_SCORES,
    YIELD_FINAL_STATE,
    YIELD_EACH_STEP,
} YieldKind;

/* A value that a step makes. */
typedef struct {
    YieldKind kind;
    const char *name; /* the step's for it */
    ValueId value;
    size_t output; /* the network's, unless it comes from the search */
    int axis;      /* of its rows */
} Yield;

typedef enum {
    SCORES_LOGITS,
    SCORES_LOG_PROBABILITIES,
    SCORES_PROBABILITIES,
    SCORE_KINDS,
} ScoreKind;

extern const char *const score_kind_names[SCORE_KINDS];

typedef struct {
    char *label;    /* "step 2 (decoder.onnx)" */
    Graph *network; /* with only the outputs that the step uses */
    Feed *feeds;    /* one for each of the network's inputs */
    size_t feed_count;
    Yield *yields;
    size_t yield_count;
    bool joins;       /* the file lets several requests share a run; ask step_may_join */
    size_t most_rows; /* in such a run; 0 to go by their bytes */

    bool unrolls; /* if so, the rest apply */
    size_t scores;
    ScoreKind scores_are;
    size_t vocabulary;
    const cJSON *parameters;
    int64_t padding;    /* of its sequences */
    bool has_padding;   /* of its own choosing */
    bool needs_padding; /* it has none, and a later step reads its sequences */
    Generator generator;
} PipelineStep;

typedef struct Pipeline {
    cJSON *document;
    /* No nodes: the values that the steps pass, and which are constants, inputs and outputs. */
    Graph *graph;
    PipelineStep *steps;
    size_t step_count;
    size_t unroll_count;
    size_t last_unroll;
    Tokenizer *tokenizer; /* these may be NULL */
    Tokenizer *output_tokenizer;
} Pipeline;

/* Loads and checks a folder's pipeline, but for its tokenizers. */
Pipeline *pipeline_load(const char *folder, const Kernels *kernels, Team *team, Error *err);

/* Accepts NULL. */
void pipeline_free(void *self);

/* Appends a few lines on a step, for people. */
void pipeline_describe_step(const Pipeline *pipeline, const PipelineStep *step, Buffer *out);

/* An unroll step's own options. Free them even if this fails. */
bool pipeline_step_options(const PipelineStep *step, GenerationOptions *out, Error *err);

/* Overrides *padding with the "pad_token_id" of an object, which may be NULL. */
bool pipeline_read_padding(const cJSON *object, int64_t *padding, Error *err);

/* Fails for sequences that hold -1, if a later step would read that as a table's last row. */
bool pipeline_check_padding(const PipelineStep *step, const Tensor *sequences, Error *err);

/* The path of the file that a member of the document names, which must lie within the folder. */
bool pipeline_read_path(const cJSON *item, const char *folder, Path *out, Error *err);

static inline bool step_may_join(const PipelineStep *step)
{
    return step->joins && !step->network->mixes_rows;
}

/* Whether it is gathered from the network's outputs as a search goes. */
static inline bool yield_is_collected(const Yield *yield)
{
    return yield->kind == YIELD_FINAL_STATE || yield->kind == YIELD_EACH_STEP;
}

/* A constant, or else one of a request's `values`. */
static inline const Tensor *pipeline_value(const Pipeline *pipeline, const Tensor *values,
                                           ValueId id)
{
    const Tensor *constant = &pipeline->graph->values[id].tensor;
    return constant->data ? constant : &values[id];
}
