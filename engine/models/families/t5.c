/* T5, flan-T5 and mT5. */
#include <string.h>

#include "engine/models/families/family.h"

static bool read_feed_forward(const cJSON *config, const char *kind, Architecture *out, Error *err)
{
    static const char gated[] = "gated-";
    if (!json_read_string(json_get(config, "feed_forward_proj"), &kind, err))
        return false;
    out->gated = strncmp(kind, gated, strlen(gated)) == 0;
    const char *activation = out->gated ? kind + strlen(gated) : kind;
    if (strcmp(kind, "gated-gelu") == 0)
        activation = "gelu_new";
    return config_activation(config, "dense_act_fn", activation, &out->activation, err) &&
           config_flag(config, "is_gated_act", &out->gated, err);
}

static bool read_sizes(const cJSON *config, StackSize size, Architecture *out, Error *err)
{
    *out = (Architecture){.hidden = 512,
                          .tied = true,
                          .score_width = 1,
                          .epsilon = 1e-6,
                          .buckets = 32,
                          .max_distance = 128};
    if (!config_size(config, "d_model", &out->hidden, err) ||
        !config_size(config, "num_layers", &size.layers, err) ||
        !config_size(config, "num_heads", &size.heads, err) ||
        !config_size(config, "d_kv", &size.head_size, err) ||
        !config_size(config, "hidden_size", &out->hidden, err) ||
        !config_size(config, "num_attention_heads", &size.heads, err) ||
        !config_size(config, "head_dim", &size.head_size, err) ||
        !config_size(config, "d_ff", &size.inner, err) ||
        !config_size(config, "vocab_size", &size.vocabulary, err))
        return false;
    out->encoder = out->decoder = size;
    return config_size(config, "num_decoder_layers", &out->decoder.layers, err) &&
           config_size(config, "num_hidden_layers", &out->encoder.layers, err) &&
           config_size(config, "n_positions", &out->max_positions, err) &&
           config_size(config, "relative_attention_num_buckets", &out->buckets, err) &&
           config_size(config, "relative_attention_max_distance", &out->max_distance, err) &&
           config_positive(config, "layer_norm_epsilon", &out->epsilon, err);
}

static bool read_t5(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize defaults = {
        .layers = 6, .heads = 8, .head_size = 64, .inner = 2048, .vocabulary = 32128};
    if (!read_sizes(config, defaults, out, err))
        return false;
    /* Only older files say whether to scale by whether they tie. */
    out->scale_output = !cJSON_IsFalse(json_get(config, "tie_word_embeddings"));
    return config_flag(config, "scale_decoder_outputs", &out->scale_output, err) &&
           read_feed_forward(config, "relu", out, err);
}

static bool read_mt5(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize defaults = {
        .layers = 8, .heads = 6, .head_size = 64, .inner = 1024, .vocabulary = 250112};
    return read_sizes(config, defaults, out, err) &&
           read_feed_forward(config, "gated-gelu", out, err);
}

#define ATTENTION(layer, module)                                                                   \
    {                                                                                              \
        .norm = layer ".layer_norm", .query = layer "." module ".q", .key = layer "." module ".k", \
        .value = layer "." module ".v", .out = layer "." module ".o"                               \
    }

#define STACK(name, last_layer)                                                                    \
    .front = FRONT_TOKENS, .embedding = name ".embed_tokens", .prefix = name ".",                  \
    .final_norm = "final_layer_norm",                                                              \
    .relative_bias = "block.0.layer.0.SelfAttention.relative_attention_bias", .layers = "block.",  \
    .self = ATTENTION("layer.0", "SelfAttention"),                                                 \
    .feed_forward = {.norm = last_layer ".layer_norm",                                             \
                     .up = last_layer ".DenseReluDense.wi",                                        \
                     .gate = last_layer ".DenseReluDense.wi_0",                                    \
                     .gated_up = last_layer ".DenseReluDense.wi_1",                                \
                     .down = last_layer ".DenseReluDense.wo"}

static const StackLayout encoder = {STACK("encoder", "layer.1"), .head = HEAD_CROSS_KEYS};
static const StackLayout decoder = {STACK("decoder", "layer.2"), .head = HEAD_LANGUAGE,
                                    .cross = ATTENTION("layer.1", "EncDecAttention")};

#define T5_FAMILY                                                                                  \
    .encoder = &encoder, .decoder = &decoder, .base_prefix = "transformer.",                       \
    .example_input = "translate English to German: The house is wonderful.",                       \
    .positions = POSITIONS_RELATIVE_BIAS, .norm = NORM_RMS, .norm_order = PRE_NORM,                \
    .weight_order = WEIGHTS_OUT_IN

const Family family_t5 = {.model_type = "t5", .read_config = read_t5, T5_FAMILY};
const Family family_mt5 = {.model_type = "mt5", .read_config = read_mt5, T5_FAMILY};
