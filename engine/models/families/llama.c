/* Llama, and the families that share its names: Mistral, Qwen2, Qwen3 and Gemma 3. */
#include "engine/models/families/family.h"

static bool read_rotary(const cJSON *config, Architecture *out, Error *err)
{
    const cJSON *older = json_get(config, "rope_scaling");
    const cJSON *parameters = older && older->child ? older : json_get(config, "rope_parameters");
    double base = 10000;
    return config_positive(config, "rope_theta", &base, err) &&
           config_rotary(config, parameters, base, out->max_positions, &out->rotary, err);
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
           config_positive(config, "rms_norm_eps", &out->epsilon, err);
}

static bool read_attention_bias(const cJSON *config, Architecture *out, Error *err)
{
    return config_flag(config, "attention_bias", &out->qkv_bias, err) &&
           config_flag(config, "attention_bias", &out->attention_out_bias, err);
}

static bool read_llama(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize defaults = {.layers = 32, .heads = 32, .inner = 11008, .vocabulary = 32000};
    return read_sizes(config, defaults, 2048, out, err) && read_rotary(config, out, err) &&
           read_attention_bias(config, out, err) &&
           config_flag(config, "mlp_bias", &out->feed_forward_bias, err);
}

static bool read_mistral(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize defaults = {
        .layers = 32, .heads = 32, .kv_heads = 8, .inner = 14336, .vocabulary = 32000};
    size_t window = 4096;
    if (!read_sizes(config, defaults, 131072, out, err) || !read_rotary(config, out, err) ||
        !config_size(config, "sliding_window", &window, err))
        return false;
    out->knows_windows = true;
    /* With `layer_types`, transformers reads it as Ministral, where only those decide. */
    if (json_get(config, "layer_types") ||
        cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(config, "sliding_window")))
        return true;
    out->local.rotary = out->rotary;
    for (size_t i = 0; i < MOST_LOCAL_LAYERS; i++)
        out->local.layers[i] = true;
    return config_set_reach(window - 1, out->decoder.layers, out, err);
}

static bool read_qwen(const cJSON *config, size_t head_size, Architecture *out, Error *err)
{
    const StackSize defaults = {
        .layers = 32, .heads = 32, .head_size = head_size, .inner = 22016, .vocabulary = 151936};
    if (!read_sizes(config, defaults, 32768, out, err) || !read_rotary(config, out, err))
        return false;
    out->knows_windows = true;
    return config_refuse_flag(config, "use_sliding_window", err);
}

static bool read_qwen2(const cJSON *config, Architecture *out, Error *err)
{
    const bool ok = read_qwen(config, 0, out, err);
    out->qkv_bias = true;
    return ok;
}

static bool read_qwen3(const cJSON *config, Architecture *out, Error *err)
{
    return read_qwen(config, 128, out, err) && read_attention_bias(config, out, err);
}

static bool read_gemma3(const cJSON *config, Architecture *out, Error *err)
{
    static const MixedLayers mixed = {.period_key = "sliding_window_pattern",
                                      .period = 6,
                                      .period_ends_full = true,
                                      .full_base_key = "rope_theta",
                                      .full_base = 1e6,
                                      .local_base_key = "rope_local_base_freq"};
    const StackSize defaults = {.layers = 26,
                                .heads = 8,
                                .kv_heads = 4,
                                .head_size = 256,
                                .inner = 9216,
                                .vocabulary = 262208};
    if (!read_sizes(config, defaults, 131072, out, err))
        return false;
    if (json_get(config, "final_logit_softcapping"))
        return config_refuse("final_logit_softcapping", "", err);
    size_t window = 4096;
    out->hidden = json_get(config, "hidden_size") ? out->hidden : 2304;
    out->tied = out->scale_embedding = true;
    out->score_width = 256;
    return config_refuse_flag(config, "use_bidirectional_attention", err) &&
           config_activation(config, "hidden_activation", "gelu_pytorch_tanh", &out->activation,
                             err) &&
           config_size(config, "query_pre_attn_scalar", &out->score_width, err) &&
           read_attention_bias(config, out, err) &&
           config_size(config, "sliding_window", &window, err) &&
           config_set_reach(window - 1, out->decoder.layers, out, err) &&
           config_mixed_layers(config, &mixed, out->decoder.layers, out, err);
}

#define STACK                                                                                      \
    .front = FRONT_TOKENS, .head = HEAD_LANGUAGE, .embedding = "embed_tokens", .prefix = "",       \
    .final_norm = "norm", .layers = "layers."
#define ATTENTION                                                                                  \
    .norm = "input_layernorm", .query = "self_attn.q_proj", .key = "self_attn.k_proj",             \
    .value = "self_attn.v_proj", .out = "self_attn.o_proj"
#define HEAD_NORMS .query_norm = "self_attn.q_norm", .key_norm = "self_attn.k_norm"
#define FEED_FORWARD .gate = "mlp.gate_proj", .gated_up = "mlp.up_proj", .down = "mlp.down_proj"

static const StackLayout llama = {
    STACK,
    .self = {ATTENTION},
    .feed_forward = {FEED_FORWARD, .norm = "post_attention_layernorm"},
};

static const StackLayout qwen3 = {
    STACK,
    .self = {ATTENTION, HEAD_NORMS},
    .feed_forward = {FEED_FORWARD, .norm = "post_attention_layernorm"},
};

static const StackLayout gemma3 = {
    STACK,
    .self = {ATTENTION, HEAD_NORMS, .out_norm = "post_attention_layernorm"},
    .feed_forward = {FEED_FORWARD, .norm = "pre_feedforward_layernorm",
                     .out_norm = "post_feedforward_layernorm"},
};

#define FAMILY(type, reader, layout, its_norm)                                                     \
    {                                                                                              \
        .model_type = (type), .read_config = (reader), .decoder = &(layout),                       \
        .base_prefix = "model.", .example_input = "Once upon a time",                              \
        .positions = POSITIONS_ROTARY, .norm = (its_norm), .norm_order = PRE_NORM,                 \
        .weight_order = WEIGHTS_OUT_IN                                                             \
    }

const Family family_llama = FAMILY("llama", read_llama, llama, NORM_RMS);
const Family family_mistral = FAMILY("mistral", read_mistral, llama, NORM_RMS);
const Family family_qwen2 = FAMILY("qwen2", read_qwen2, llama, NORM_RMS);
const Family family_qwen3 = FAMILY("qwen3", read_qwen3, qwen3, NORM_RMS);
const Family family_gemma3 = FAMILY("gemma3_text", read_gemma3, gemma3, NORM_RMS_FROM_ONE);
