/* Llama and Qwen2. */
#include <string.h>

#include "engine/models/families/family.h"

static bool read_rotary(const cJSON *config, size_t max_positions, Rotary *out, Error *err)
{
    const cJSON *older = json_get(config, "rope_scaling");
    const cJSON *rope = older && older->child ? older : json_get(config, "rope_parameters");
    const char *type = "default";
    *out = (Rotary){.base = 10000, .factor = 1};
    if (!config_positive(config, "rope_theta", &out->base, err) ||
        !config_positive(rope, "rope_theta", &out->base, err) ||
        !json_read_string(json_get(rope, "type"), &type, err) ||
        !json_read_string(json_get(rope, "rope_type"), &type, err))
        return false;
    if (strcmp(type, "default") == 0)
        return true;
    if (strcmp(type, "linear") != 0 && strcmp(type, "llama3") != 0)
        return error_set(err, ERR_UNSUPPORTED, "the rope_type '%.100s' is not supported", type);

    /* transformers applies this to every type but the default. */
    double share = 1;
    if (!config_positive(config, "partial_rotary_factor", &share, err) ||
        !config_positive(rope, "partial_rotary_factor", &share, err))
        return false;
    if (share != 1)
        return config_refuse("partial_rotary_factor", "", err);
    out->factor = 0; /* like the turns, it has no default */
    if (strcmp(type, "linear") == 0)
        return config_positive(rope, "factor", &out->factor, err);

    out->context = (double)max_positions;
    return config_positive(rope, "factor", &out->factor, err) &&
           config_positive(rope, "low_freq_factor", &out->low_turns, err) &&
           config_positive(rope, "high_freq_factor", &out->high_turns, err) &&
           config_positive(rope, "original_max_position_embeddings", &out->context, err) &&
           config_positive(config, "original_max_position_embeddings", &out->context, err);
}

static bool read_sizes(const cJSON *config, StackSize size, size_t max_positions, Architecture *out,
                       Error *err)
{
    *out = (Architecture){.hidden = 4096,
                          .decoder = size,
                          .max_positions = max_positions,
                          .gated = true,
                          .epsilon = 1e-6};
    return config_size(config, "hidden_size", &out->hidden, err) &&
           config_size(config, "num_hidden_layers", &out->decoder.layers, err) &&
           config_size(config, "num_attention_heads", &out->decoder.heads, err) &&
           config_size(config, "num_key_value_heads", &out->decoder.kv_heads, err) &&
           config_size(config, "head_dim", &out->decoder.head_size, err) &&
           config_size(config, "intermediate_size", &out->decoder.inner, err) &&
           config_size(config, "vocab_size", &out->decoder.vocabulary, err) &&
           config_size(config, "max_position_embeddings", &out->max_positions, err) &&
           config_activation(config, "hidden_act", "silu", &out->activation, err) &&
           config_positive(config, "rms_norm_eps", &out->epsilon, err) &&
           read_rotary(config, out->max_positions, &out->rotary, err);
}

static bool read_llama(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize defaults = {.layers = 32, .heads = 32, .inner = 11008, .vocabulary = 32000};
    return read_sizes(config, defaults, 2048, out, err) &&
           config_flag(config, "attention_bias", &out->qkv_bias, err) &&
           config_flag(config, "attention_bias", &out->attention_out_bias, err) &&
           config_flag(config, "mlp_bias", &out->feed_forward_bias, err);
}

static bool read_qwen2(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize defaults = {.layers = 32, .heads = 32, .inner = 22016, .vocabulary = 151936};
    if (!read_sizes(config, defaults, 32768, out, err))
        return false;
    out->qkv_bias = out->no_window = true;
    return config_refuse_flag(config, "use_sliding_window", err);
}

static const StackLayout decoder = {
    .front = FRONT_TOKENS,
    .head = HEAD_LANGUAGE,
    .embedding = "embed_tokens",
    .prefix = "",
    .final_norm = "norm",
    .layers = "layers.",
    .self = {.norm = "input_layernorm",
             .query = "self_attn.q_proj",
             .key = "self_attn.k_proj",
             .value = "self_attn.v_proj",
             .out = "self_attn.o_proj"},
    .feed_forward = {.norm = "post_attention_layernorm",
                     .gate = "mlp.gate_proj",
                     .gated_up = "mlp.up_proj",
                     .down = "mlp.down_proj"},
};

#define LLAMA_FAMILY                                                                               \
    .decoder = &decoder, .base_prefix = "model.", .example_input = "Once upon a time",             \
    .positions = POSITIONS_ROTARY, .norm = NORM_RMS, .norm_order = PRE_NORM,                       \
    .weight_order = WEIGHTS_OUT_IN

const Family family_llama = {.model_type = "llama", .read_config = read_llama, LLAMA_FAMILY};
const Family family_qwen2 = {.model_type = "qwen2", .read_config = read_qwen2, LLAMA_FAMILY};
