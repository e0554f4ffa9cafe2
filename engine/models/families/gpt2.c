#include "engine/models/families/family.h"

static bool read_gpt2(const cJSON *config, Architecture *out, Error *err)
{
    *out = (Architecture){.hidden = 768,
                          .decoder = {.layers = 12, .heads = 12, .vocabulary = 50257},
                          .max_positions = 1024,
                          .tied = true,
                          .qkv_bias = true,
                          .attention_out_bias = true,
                          .feed_forward_bias = true,
                          .epsilon = 1e-5};
    if (!config_size(config, "n_embd", &out->hidden, err) ||
        !config_size(config, "hidden_size", &out->hidden, err))
        return false;
    out->decoder.inner = 4 * out->hidden;
    out->score_width = cJSON_IsFalse(json_get(config, "scale_attn_weights")) ? 1 : 0;
    return config_size(config, "n_layer", &out->decoder.layers, err) &&
           config_size(config, "n_head", &out->decoder.heads, err) &&
           config_size(config, "n_inner", &out->decoder.inner, err) &&
           config_size(config, "vocab_size", &out->decoder.vocabulary, err) &&
           config_size(config, "n_positions", &out->max_positions, err) &&
           config_size(config, "num_hidden_layers", &out->decoder.layers, err) &&
           config_size(config, "num_attention_heads", &out->decoder.heads, err) &&
           config_size(config, "max_position_embeddings", &out->max_positions, err) &&
           config_activation(config, "activation_function", "gelu_new", &out->activation, err) &&
           config_positive(config, "layer_norm_epsilon", &out->epsilon, err) &&
           config_flag(config, "scale_attn_by_inverse_layer_idx", &out->scale_by_layer, err) &&
           config_refuse_flag(config, "add_cross_attention", err);
}

static const StackLayout decoder = {
    .front = FRONT_TOKENS,
    .head = HEAD_LANGUAGE,
    .embedding = "wte",
    .prefix = "",
    .positions = "wpe",
    .final_norm = "ln_f",
    .layers = "h.",
    .self = {.norm = "ln_1", .query = "attn.c_attn", .out = "attn.c_proj"},
    .feed_forward = {.norm = "ln_2", .up = "mlp.c_fc", .down = "mlp.c_proj"},
};

const Family family_gpt2 = {
    .model_type = "gpt2",
    .read_config = read_gpt2,
    .decoder = &decoder,
    .base_prefix = "transformer.",
    .example_input = "Once upon a time",
    .positions = POSITIONS_LEARNED,
    .norm = NORM_LAYER,
    .norm_order = PRE_NORM,
    .weight_order = WEIGHTS_IN_OUT,
};
