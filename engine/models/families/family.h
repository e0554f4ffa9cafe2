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

/* What turns a stack's input into rows. */
typedef enum {
    FRONT_TOKENS,
} FrontKind;

/* What is made of a stack's rows. */
typedef enum {
    HEAD_LANGUAGE,   /* logits of the next token */
    HEAD_CROSS_KEYS, /* the keys and values of the decoder's cross-attention */
} HeadKind;

typedef enum {
    NORM_LAYER,
    NORM_RMS,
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
} AttentionNames;

typedef struct {
    const char *norm;
    const char *up;       /* when not gated */
    const char *gate;     /* when gated */
    const char *gated_up; /* when gated */
    const char *down;
} FeedForwardNames;

/* An encoder or a decoder: a front, layers and a head. */
typedef struct {
    FrontKind front;
    HeadKind head;
    const char *embedding;
    const char *prefix; /* of all the names below */
    const char *positions;
    const char *embedding_norm;
    const char *final_norm;
    const char *layers; /* then a number, and the names below */
    AttentionNames self;
    AttentionNames cross;
    FeedForwardNames feed_forward;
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

/* What config.json decides. */
typedef struct {
    size_t hidden;
    StackSize encoder; /* a stack that is missing has no layers */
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

/* For families' readers. Each leaves *out as it is when the key is absent. transformers' other
 * names for a setting, such as GPT-2's `hidden_size`, win over the family's own, so they are read
 * last. */
bool config_size(const cJSON *config, const char *key, size_t *out, Error *err);
bool config_flag(const cJSON *config, const char *key, bool *out, Error *err);
bool config_positive(const cJSON *config, const char *key, double *out, Error *err);

/* `name` is the default. */
bool config_activation(const cJSON *config, const char *key, const char *name, Activation *out,
                       Error *err);

/* These fail for a setting whose effect beamd lacks: the second, when it is on. */
bool config_refuse(const char *key, const char *advice, Error *err);
bool config_refuse_flag(const cJSON *config, const char *key, Error *err);
