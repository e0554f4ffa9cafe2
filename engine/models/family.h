/* A family of checkpoints as data: the names of its tensors, the choices that it makes, and how to
 * read its sizes from config.json. Families have no layer code of their own. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/json.h"
#include "engine/kernels/kernels.h"

typedef enum {
    POSITIONS_RELATIVE_BIAS,
    POSITIONS_LEARNED,
    POSITIONS_SINUSOID,           /* unless a table is stored */
    POSITIONS_SINUSOID_AFTER_PAD, /* counted from the padding id on, skipping padding */
    POSITIONS_ROTARY,
} PositionKind;

/* Module names leave out ".weight" and ".bias". NULL means that there is no such module. */
typedef struct {
    const char *norm;
    const char *query; /* or all three, when `key` is NULL */
    const char *key;
    const char *value;
    const char *out;
} AttentionNames;

typedef struct {
    const char *norm;
    const char *up;       /* when not gated */
    const char *gate;     /* when gated */
    const char *gated_up; /* when gated */
    const char *down;
} FeedForwardNames;

typedef struct {
    const char *prefix; /* of all the names below */
    const char *embedding;
    const char *positions;
    const char *embedding_norm;
    const char *final_norm;
    const char *layers; /* then a number, and the names below */
    AttentionNames self;
    AttentionNames cross;
    FeedForwardNames feed_forward;
} StackNames;

typedef struct {
    size_t layers;
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    size_t inner; /* of the feed-forward part */
    size_t vocabulary;
} StackSize;

/* Wavelengths over context / low_turns are stretched by `factor`, and those under
 * context / high_turns are kept. With no context, all are stretched. */
typedef struct {
    double base;
    double factor;
    double context;
    double low_turns;
    double high_turns;
} Rotary;

/* What config.json decides. */
typedef struct {
    size_t hidden;
    StackSize encoder; /* no layers in a decoder-only model */
    StackSize decoder;
    size_t max_positions; /* 0 when it sets no limit */
    Activation activation;
    bool gated;
    bool tied;         /* the embedding may stand in for a missing output layer */
    bool stale_copies; /* when tied, the stored copies of the embedding do not count */
    bool qkv_bias;
    bool attention_out_bias;
    bool feed_forward_bias;
    bool unscaled_attention;
    bool scale_by_layer; /* also divide attention scores by the layer's number */
    bool scale_embedding;
    bool scale_output;
    bool no_window; /* whatever `sliding_window` says */
    double epsilon;
    size_t buckets;
    size_t max_distance;
    size_t pad_token;
    Rotary rotary;
    char weights_file[NAME_MAX + 1]; /* "" for the usual names */
} Architecture;

typedef struct {
    const char *model_type;
    bool (*read_config)(const cJSON *config, Architecture *out, Error *err);
    const StackNames *encoder; /* NULL for a decoder-only family */
    const StackNames *decoder;
    const char *base_prefix; /* that tensor names may start with */
    const char *example_input;
    PositionKind positions;
    size_t position_offset;
    bool rms_norm;
    bool post_norm;
    bool has_embedding_norm;
    bool has_final_norm;
    bool depth_first_weights; /* stored as [in, out] */
} Family;

extern const Family family_t5, family_mt5;
extern const Family family_bart, family_mbart, family_marian, family_m2m100, family_pegasus;
extern const Family family_gpt2, family_llama, family_qwen2;

/* Finds the family that config.json names, and reads its architecture. */
const Family *family_read(const cJSON *config, Architecture *out, Error *err);

/* For families' readers. Each leaves *out as it is when the key is absent. transformers' other
 * names for a setting, such as GPT-2's `hidden_size`, win over the family's own, so they are read
 * last. */
bool config_size(const cJSON *config, const char *key, size_t *out, Error *err);
bool config_flag(const cJSON *config, const char *key, bool *out, Error *err);
bool config_positive(const cJSON *config, const char *key, double *out, Error *err);
bool config_activation(const cJSON *config, const char *key, Activation *out, Error *err);

/* Fails when a flag, whose effect beamd lacks, is on. */
bool config_refuse_flag(const cJSON *config, const char *key, Error *err);

bool activation_from_name(const char *name, Activation *out, Error *err);
