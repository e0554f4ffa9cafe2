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
    POSITIONS_LEARNED_AFTER_PAD,  /* counted from the padding id on, skipping padding */
    POSITIONS_SINUSOID,           /* unless a table is stored */
    POSITIONS_SINUSOID_AFTER_PAD, /* counted likewise */
    POSITIONS_ROTARY,
} PositionKind;

/* What turns a stack's input into rows. */
typedef enum {
    FRONT_TOKENS,
    FRONT_AUDIO, /* two convolutions over log-mel frames, of which the second halves them */
} FrontKind;

/* What is made of a stack's rows. */
typedef enum {
    HEAD_LANGUAGE,   /* logits of the next token */
    HEAD_CROSS_KEYS, /* the keys and values of the decoder's cross-attention */
    HEAD_READOUT,    /* a vector, or the logits of labels */
} HeadKind;

typedef enum {
    NORM_LAYER,
    NORM_RMS,
    NORM_RMS_FROM_ONE, /* its stored weights are 1 too small */
} NormKind;

typedef enum {
    PRE_NORM,  /* before each part of a layer, and once after the last layer */
    POST_NORM, /* after each part */
} NormOrder;

typedef enum {
    WEIGHTS_OUT_IN,
    WEIGHTS_IN_OUT,
} WeightOrder;

/* Module names leave out ".weight" and ".bias". NULL means that there is no such module. */
typedef struct {
    const char *norm;
    const char *query; /* or all three, when `key` is NULL */
    const char *key;
    const char *value;
    const char *out;
    const char *query_norm; /* these two act on each head */
    const char *key_norm;
    const char *out_norm; /* before the residual is added */
    bool key_lacks_bias;
} AttentionNames;

typedef struct {
    const char *norm;
    const char *up;       /* when not gated */
    const char *gate;     /* when gated; both, when `gated_up` is NULL */
    const char *gated_up; /* when gated */
    const char *down;
    const char *out_norm;
} FeedForwardNames;

/* What lies between a text's pooled row and its logits. Tokens' logits come from "classifier". */
typedef struct {
    const char *dense;
    const char *norm;
    const char *out;
    bool serves_tokens; /* their rows go through the first two as well */
} ClassifierNames;

/* An encoder or a decoder: a front, layers and a head. */
typedef struct {
    FrontKind front;
    HeadKind head;
    const char *embedding;
    const char *types;
    const char *output; /* the output layer, when it is not "lm_head" */
    ClassifierNames classifier;
    const char *prefix; /* of all the names below */
    const char *positions;
    const char *relative_bias;
    const char *embedding_norm;
    const char *final_norm;
    const char *layers; /* then a number, and the names below */
    AttentionNames self;
    AttentionNames cross;
    FeedForwardNames feed_forward;
    bool first_layer_lacks_norm; /* before its attention */
} StackLayout;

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

enum {
    MOST_LOCAL_LAYERS = 256
};

/* The layers in which a token sees only those near it. */
typedef struct {
    size_t reach; /* how far it sees; 0 when there are no such layers */
    bool layers[MOST_LOCAL_LAYERS];
    Rotary rotary;
} LocalAttention;

typedef struct {
    Activation activation;
    bool has_bias;   /* in its dense layer */
    bool takes_mean; /* of a text's rows, and not the first */
} Classifier;

/* What config.json decides. */
typedef struct {
    size_t hidden;
    StackSize encoder; /* a stack that is missing has no layers */
    StackSize decoder;
    size_t max_positions; /* 0 when it sets no limit */
    size_t mel_bins;
    size_t audio_positions;
    size_t token_types;
    Activation activation;
    bool gated;
    bool tied;         /* the embedding may stand in for a missing output layer */
    bool stale_copies; /* when tied, the stored copies of the embedding do not count */
    bool qkv_bias;
    bool attention_out_bias;
    bool feed_forward_bias;
    bool norms_lack_bias;
    size_t score_width;  /* whose root divides attention scores; 0 for a head's size */
    bool scale_by_layer; /* also divide attention scores by the layer's number */
    bool scale_embedding;
    bool scale_output;
    bool knows_windows; /* its reader has seen to `sliding_window` */
    bool knows_layer_types;
    double epsilon;
    size_t buckets;
    size_t max_distance;
    size_t pad_token;
    Rotary rotary;
    LocalAttention local;
    Classifier classifier;
    char weights_file[NAME_MAX + 1]; /* "" for the usual names */
} Architecture;

typedef struct {
    const char *model_type;
    bool (*read_config)(const cJSON *config, Architecture *out, Error *err);
    const StackLayout *encoder; /* a family may lack either */
    const StackLayout *decoder;
    const char *base_prefix; /* that tensor names may start with */
    const char *example_input;
    bool always_translates;
    PositionKind positions;
    size_t position_offset;
    NormKind norm;
    NormOrder norm_order;
    WeightOrder weight_order;
} Family;

static inline bool family_skips_padding(const Family *family)
{
    return family->positions == POSITIONS_LEARNED_AFTER_PAD ||
           family->positions == POSITIONS_SINUSOID_AFTER_PAD;
}

static inline bool family_listens(const Family *family)
{
    return family->encoder && family->encoder->front == FRONT_AUDIO;
}

static inline bool layer_is_local(const Architecture *architecture, size_t layer)
{
    return architecture->local.reach > 0 && architecture->local.layers[layer];
}

/* For families' readers. Each leaves *out as it is when the key is absent. transformers' other
 * names for a setting, such as GPT-2's `hidden_size`, win over the family's own, so they are read
 * last. */
bool config_size(const cJSON *config, const char *key, size_t *out, Error *err);
bool config_flag(const cJSON *config, const char *key, bool *out, Error *err);
bool config_positive(const cJSON *config, const char *key, double *out, Error *err);

/* `name` is the default. */
bool config_activation(const cJSON *config, const char *key, const char *name, Activation *out,
                       Error *err);

/* Reads one set of rotary parameters, which may be NULL, over a `base`. */
bool config_rotary(const cJSON *config, const cJSON *parameters, double base, size_t max_positions,
                   Rotary *out, Error *err);

/* For families that mix layers which see all tokens with ones that see those near. */
typedef struct {
    const char *period_key; /* where there are no `layer_types`, one in so many sees all */
    size_t period;
    bool period_ends_full; /* otherwise it starts so */
    const char *full_base_key;
    double full_base;
    const char *local_base_key;
    bool scales_local; /* `rope_scaling` applies to both kinds */
} MixedLayers;

bool config_mixed_layers(const cJSON *config, const MixedLayers *keys, size_t layers,
                         Architecture *out, Error *err);

/* Makes a token see `reach` others, in the layers that are marked as local. */
bool config_set_reach(size_t reach, size_t layers, Architecture *out, Error *err);

/* These fail for a setting whose effect beamd lacks: the second, when it is on. */
bool config_refuse(const char *key, const char *advice, Error *err);
bool config_refuse_flag(const cJSON *config, const char *key, Error *err);
