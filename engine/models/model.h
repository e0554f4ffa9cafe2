/* A loaded model. It is read-only and reference-counted, so lanes and requests share it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/base/buffer.h"
#include "engine/base/port_reshapes.h"
#include "engine/kernels/pack_weights.h"
#include "engine/models/decoder.h"
#include "engine/models/generator.h"
#include "engine/models/text_encoder.h"
#include "engine/models/transcriber.h"

typedef struct Pipeline Pipeline;

/* On each search, within the model's own. Each is 0 for none. */
typedef struct {
    size_t beams;
    size_t input_tokens;
    size_t output_tokens;
    size_t audio_seconds; /* of a recording */
} SearchLimits;

typedef struct {
    const Kernels *kernels;
    bool int8;      /* quantise a checkpoint's weights; an ONNX model runs as it is written */
    size_t threads; /* to load with */
    size_t max_batch_size; /* rows that a tensor model may join along axis 0; 0 to join none */
    const PortReshape *reshapes; /* for an ONNX model */
    SearchLimits limits;
} ModelOptions;

/* Whether a lane's threads work together on one batch, or each on its own. */
typedef enum {
    SPREAD_NEVER,
    SPREAD_ALWAYS,     /* the weights stay in the cache, where a step is too short to split */
    SPREAD_WHEN_QUICK, /* while runs are too short to split */
} Spread;

/* All that differs between kinds of model. Each has a file in engine/models/kinds. */
typedef struct {
    const char *platform; /* its name in a model's metadata */
    bool (*recognises)(const char *path);
    bool (*check)(const char *path, Error *err); /* for model_check; may be NULL */

    /* Sets the model's `self`, `bytes`, `searches` and `spread`. `self` is freed even if it fails.
     */
    bool (*load)(Model *model, const char *path, const Packer *packer, Error *err);
    void (*free)(void *self);

    /* Appends lines for people, among them `signature`, which lists its inputs and outputs. */
    bool (*describe)(const Model *model, const char *signature, Buffer *out, Error *err);

    /* What jobs can ask of it. Those that it cannot do are NULL. */
    Generator *(*generator)(const Model *model, Error *err); /* a search from text or ids */
    const Pipeline *(*pipeline)(const Model *model);         /* steps over named tensors */
    const Transcriber *(*transcriber)(const Model *model);
    TextEncoder *(*text_encoder)(const Model *model);

    const Decoder *decoder;
    void (*add_needs)(const Work *work, WorkNeeds *needs); /* to those of its search, if any */
    bool reserves_memory;                                  /* for all that its work will take */

    /* The rows that a lane holds at once; NULL for `--max-batch-rows` in each batch. */
    size_t (*lane_rows)(const Model *model, size_t threads);
} ModelKind;

struct Model {
    const ModelKind *kind;
    void *self;    /* the kind's own */
    bool searches; /* its tensor requests run a search, and so take parameters and have events */
    Spread spread;
    size_t max_batch_size;
    const PortReshape *reshapes; /* only while it loads */
    SearchLimits limits;
    uint64_t serial; /* no other model has had it */
    bool is_counted; /* in model_total_bytes */
    size_t bytes;    /* held in memory */
    atomic_size_t references;
    Arena arena;              /* for what its server needs as long as the model, such as labels */
    struct ModelStats *stats; /* its registry's, or NULL */
};

/* Loads a file or folder of any kind. The caller has the one reference. */
Model *model_load(const char *path, const ModelOptions *options, Error *err);

/* Refuses all that loading would before it looks at the weights, which need not be there yet. */
bool model_check(const char *path, Error *err);

/* NULL when it takes no text or ids to search from; then `err`, unless it is NULL, says why: with
 * ERR_UNSUPPORTED for a model that was never meant to. */
const Generator *model_generator(const Model *model, Error *err);

/* NULL when it has no steps over tensors. */
static inline const Pipeline *model_pipeline(const Model *model)
{
    return model->kind->pipeline ? model->kind->pipeline(model) : NULL;
}

/* NULL when it does not listen to speech. */
static inline const Transcriber *model_transcriber(const Model *model)
{
    return model->kind->transcriber ? model->kind->transcriber(model) : NULL;
}

/* NULL when it does not embed or classify texts. */
static inline const TextEncoder *model_text_encoder(const Model *model)
{
    return model->kind->text_encoder ? model->kind->text_encoder(model) : NULL;
}

/* The bytes that all loaded models hold. */
size_t model_total_bytes(void);

Model *model_retain(Model *model);

/* Accepts NULL. */
void model_release(Model *model);
