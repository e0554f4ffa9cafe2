/* BART, and the families with its names: mBART, Marian, M2M100 (and NLLB), Pegasus, Whisper. */
#include "engine/models/families/family.h"

static bool read_sizes(const cJSON *config, const char *activation, Architecture *out, Error *err)
{
    if (!config_size(config, "vocab_size", &out->encoder.vocabulary, err))
        return false;
    out->decoder.vocabulary = out->encoder.vocabulary;
    return config_size(config, "d_model", &out->hidden, err) &&
           config_size(config, "max_position_embeddings", &out->max_positions, err) &&
           config_size(config, "encoder_layers", &out->encoder.layers, err) &&
           config_size(config, "encoder_attention_heads", &out->encoder.heads, err) &&
           config_size(config, "encoder_ffn_dim", &out->encoder.inner, err) &&
           config_size(config, "decoder_layers", &out->decoder.layers, err) &&
           config_size(config, "decoder_attention_heads", &out->decoder.heads, err) &&
           config_size(config, "decoder_ffn_dim", &out->decoder.inner, err) &&
           config_size(config, "hidden_size", &out->hidden, err) &&
           config_size(config, "num_hidden_layers", &out->encoder.layers, err) &&
           config_size(config, "num_attention_heads", &out->encoder.heads, err) &&
           config_activation(config, "activation_function", activation, &out->activation, err) &&
           config_flag(config, "scale_embedding", &out->scale_embedding, err);
}

static Architecture defaults(size_t vocabulary)
{
    const StackSize size = {.layers = 12, .heads = 16, .inner = 4096, .vocabulary = vocabulary};
    return (Architecture){.hidden = 1024,
                          .encoder = size,
                          .decoder = size,
                          .max_positions = 1024,
                          .tied = true,
                          .qkv_bias = true,
                          .attention_out_bias = true,
                          .feed_forward_bias = true,
                          .epsilon = 1e-5};
}

static bool read_bart(const cJSON *config, Architecture *out, Error *err)
{
    *out = defaults(50265);
    return read_sizes(config, "gelu", out, err);
}

static bool read_marian(const cJSON *config, Architecture *out, Error *err)
{
    bool shared = true;
    *out = defaults(58101);
    /* Marian's converter saved output layers that it never filled, as in opus-mt-tc-big. */
    out->stale_copies = true;
    return read_sizes(config, "gelu", out, err) &&
           config_flag(config, "share_encoder_decoder_embeddings", &shared, err) &&
           (shared || config_size(config, "decoder_vocab_size", &out->decoder.vocabulary, err));
}

static bool read_m2m100(const cJSON *config, Architecture *out, Error *err)
{
    *out = defaults(128112);
    out->scale_embedding = true;
    out->pad_token = 1;
    return read_sizes(config, "relu", out, err) &&
           json_read_size(json_get(config, "pad_token_id"), 0, out->encoder.vocabulary - 1,
                          &out->pad_token, err);
}

static bool read_whisper(const cJSON *config, Architecture *out, Error *err)
{
    const StackSize size = {.layers = 4, .heads = 6, .inner = 1536, .vocabulary = 51865};
    *out = defaults(0);
    out->hidden = 384;
    out->encoder = out->decoder = size;
    out->mel_bins = 80;
    out->audio_positions = 1500;
    if (!read_sizes(config, "gelu", out, err))
        return false;
    out->scale_embedding = false; /* transformers reads the setting, and does not use it */
    out->max_positions = 448;
    return config_size(config, "num_mel_bins", &out->mel_bins, err) &&
           config_size(config, "max_source_positions", &out->audio_positions, err) &&
           config_size(config, "max_target_positions", &out->max_positions, err);
}

#define ATTENTION(module, lacks_bias)                                                              \
    {                                                                                              \
        .norm = module "_layer_norm", .query = module ".q_proj", .key = module ".k_proj",          \
        .value = module ".v_proj", .out = module ".out_proj", .key_lacks_bias = (lacks_bias)       \
    }

#define STACK(name, lacks_bias)                                                                    \
    .embedding = name ".embed_tokens", .prefix = name ".", .positions = "embed_positions",         \
    .final_norm = "layer_norm", .layers = "layers.", .self = ATTENTION("self_attn", lacks_bias),   \
    .feed_forward = {.norm = "final_layer_norm", .up = "fc1", .down = "fc2"}
#define ENCODER_OF(its_front, lacks_bias)                                                          \
    STACK("encoder", lacks_bias), .front = (its_front), .head = HEAD_CROSS_KEYS
#define DECODER_OF(lacks_bias)                                                                     \
    STACK("decoder", lacks_bias), .front = FRONT_TOKENS, .head = HEAD_LANGUAGE,                    \
                                  .cross = ATTENTION("encoder_attn", lacks_bias)
#define ENCODER ENCODER_OF(FRONT_TOKENS, false)
#define DECODER DECODER_OF(false)

static const StackLayout encoder = {ENCODER};
static const StackLayout decoder = {DECODER};
static const StackLayout normed_encoder = {ENCODER, .embedding_norm = "layernorm_embedding"};
static const StackLayout normed_decoder = {DECODER, .embedding_norm = "layernorm_embedding"};
static const StackLayout whisper_encoder = {ENCODER_OF(FRONT_AUDIO, true)};
static const StackLayout whisper_decoder = {DECODER_OF(true), .output = "proj_out"};

#define BART_FAMILY(its_encoder, its_decoder)                                                      \
    .encoder = &(its_encoder), .decoder = &(its_decoder), .base_prefix = "model.",                 \
    .norm = NORM_LAYER, .weight_order = WEIGHTS_OUT_IN,                                            \
    .example_input = "The house is wonderful, and the garden is in bloom."

const Family family_bart = {
    .model_type = "bart",
    .read_config = read_bart,
    BART_FAMILY(normed_encoder, normed_decoder),
    .positions = POSITIONS_LEARNED,
    .position_offset = 2,
    .norm_order = POST_NORM,
};

const Family family_mbart = {
    .model_type = "mbart",
    .read_config = read_bart,
    BART_FAMILY(normed_encoder, normed_decoder),
    .positions = POSITIONS_LEARNED,
    .position_offset = 2,
    .norm_order = PRE_NORM,
};

const Family family_marian = {
    .model_type = "marian",
    .read_config = read_marian,
    BART_FAMILY(encoder, decoder),
    .always_translates = true,
    .positions = POSITIONS_SINUSOID,
    .norm_order = POST_NORM,
};

const Family family_m2m100 = {
    .model_type = "m2m_100",
    .read_config = read_m2m100,
    BART_FAMILY(encoder, decoder),
    .always_translates = true,
    .positions = POSITIONS_SINUSOID_AFTER_PAD,
    .norm_order = PRE_NORM,
};

const Family family_pegasus = {
    .model_type = "pegasus",
    .read_config = read_bart,
    BART_FAMILY(encoder, decoder),
    .positions = POSITIONS_SINUSOID,
    .norm_order = PRE_NORM,
};

const Family family_whisper = {
    .model_type = "whisper",
    .read_config = read_whisper,
    BART_FAMILY(whisper_encoder, whisper_decoder),
    .positions = POSITIONS_LEARNED,
    .norm_order = PRE_NORM,
};
