/* Encoders alone: BERT, DistilBERT, RoBERTa (and XLM-R, CamemBERT), MPNet and ModernBERT. */
#include "engine/models/families/family.h"

static Architecture defaults(size_t vocabulary)
{
    return (Architecture){
        .hidden = 768,
        .encoder = {.layers = 12, .heads = 12, .inner = 3072, .vocabulary = vocabulary},
        .max_positions = 512,
        .qkv_bias = true,
        .attention_out_bias = true,
        .feed_forward_bias = true,
        .epsilon = 1e-12,
        .classifier = {.activation = ACTIVATION_TANH, .has_bias = true}};
}

static bool read_sizes(const cJSON *config, Architecture *out, Error *err)
{
    return config_size(config, "vocab_size", &out->encoder.vocabulary, err) &&
           config_size(config, "hidden_size", &out->hidden, err) &&
           config_size(config, "num_hidden_layers", &out->encoder.layers, err) &&
           config_size(config, "num_attention_heads", &out->encoder.heads, err) &&
           config_size(config, "intermediate_size", &out->encoder.inner, err) &&
           config_size(config, "max_position_embeddings", &out->max_positions, err) &&
           config_refuse_flag(config, "is_decoder", err);
}

static bool read_layers(const cJSON *config, Architecture *out, Error *err)
{
    const cJSON *positions = json_get(config, "position_embedding_type");
    if (positions && !json_is_text(positions, "absolute"))
        return config_refuse("position_embedding_type", " with any value but absolute", err);
    return read_sizes(config, out, err) &&
           config_activation(config, "hidden_act", "gelu", &out->activation, err) &&
           config_positive(config, "layer_norm_eps", &out->epsilon, err);
}

static bool read_bert(const cJSON *config, Architecture *out, Error *err)
{
    *out = defaults(30522);
    out->token_types = 2;
    return read_layers(config, out, err) &&
           config_size(config, "type_vocab_size", &out->token_types, err);
}

/* The table's rows up to the padding id are no token's position. */
static bool count_after_pad(Architecture *out, Error *err)
{
    if (out->max_positions <= out->pad_token + 1)
        return error_set(err, ERR_BAD_MODEL, "no position follows the padding id");
    out->max_positions -= out->pad_token + 1;
    return true;
}

static bool read_roberta(const cJSON *config, Architecture *out, Error *err)
{
    if (!read_bert(config, out, err))
        return false;
    out->pad_token = 1;
    return json_read_size(json_get(config, "pad_token_id"), 0, out->encoder.vocabulary - 1,
                          &out->pad_token, err) &&
           count_after_pad(out, err);
}

/* transformers fixes its padding id and buckets, whatever the file says. */
static bool read_mpnet(const cJSON *config, Architecture *out, Error *err)
{
    *out = defaults(30527);
    out->pad_token = 1;
    out->buckets = 32;
    out->max_distance = 128;
    return read_layers(config, out, err) && count_after_pad(out, err);
}

static bool read_distilbert(const cJSON *config, Architecture *out, Error *err)
{
    *out = defaults(30522);
    out->encoder.layers = 6;
    out->classifier.activation = ACTIVATION_RELU;
    return config_size(config, "dim", &out->hidden, err) &&
           config_size(config, "n_layers", &out->encoder.layers, err) &&
           config_size(config, "n_heads", &out->encoder.heads, err) &&
           read_sizes(config, out, err) &&
           config_size(config, "hidden_dim", &out->encoder.inner, err) &&
           config_activation(config, "activation", "gelu", &out->activation, err);
}

static bool read_modernbert(const cJSON *config, Architecture *out, Error *err)
{
    static const MixedLayers mixed = {.period_key = "global_attn_every_n_layers",
                                      .period = 3,
                                      .full_base_key = "global_rope_theta",
                                      .full_base = 160000,
                                      .local_base_key = "local_rope_theta",
                                      .scales_local = true};
    *out = (Architecture){
        .hidden = 768,
        .encoder = {.layers = 22, .heads = 12, .inner = 1152, .vocabulary = 50368},
        .max_positions = 8192,
        .gated = true,
        .epsilon = 1e-5,
        .classifier.takes_mean = json_is_text(json_get(config, "classifier_pooling"), "mean")};
    size_t window = 128;
    bool norm_bias = false;
    const bool ok = read_sizes(config, out, err) &&
                    config_activation(config, "hidden_activation", "gelu", &out->activation, err) &&
                    config_positive(config, "norm_eps", &out->epsilon, err) &&
                    config_flag(config, "norm_bias", &norm_bias, err) &&
                    config_flag(config, "attention_bias", &out->qkv_bias, err) &&
                    config_flag(config, "attention_bias", &out->attention_out_bias, err) &&
                    config_flag(config, "mlp_bias", &out->feed_forward_bias, err) &&
                    config_flag(config, "classifier_bias", &out->classifier.has_bias, err) &&
                    config_activation(config, "classifier_activation", "gelu",
                                      &out->classifier.activation, err) &&
                    config_size(config, "local_attention", &window, err) &&
                    config_set_reach(window / 2, out->encoder.layers, out, err) &&
                    config_mixed_layers(config, &mixed, out->encoder.layers, out, err);
    out->norms_lack_bias = !norm_bias;
    return ok;
}

#define STACK .front = FRONT_TOKENS, .head = HEAD_READOUT, .prefix = ""
#define EMBEDDINGS                                                                                 \
    .embedding = "embeddings.word_embeddings", .positions = "embeddings.position_embeddings",      \
    .embedding_norm = "embeddings.LayerNorm"
#define FEED_FORWARD                                                                               \
    .layers = "encoder.layer.", .feed_forward = {.norm = "output.LayerNorm",                       \
                                                 .up = "intermediate.dense",                       \
                                                 .down = "output.dense"}
#define BERT_STACK                                                                                 \
    STACK, EMBEDDINGS, FEED_FORWARD, .types = "embeddings.token_type_embeddings",                  \
                                     .self = {.norm = "attention.output.LayerNorm",                \
                                              .query = "attention.self.query",                     \
                                              .key = "attention.self.key",                         \
                                              .value = "attention.self.value",                     \
                                              .out = "attention.output.dense"}

static const StackLayout bert = {
    BERT_STACK,
    .classifier = {.dense = "pooler.dense", .out = "classifier"},
};

static const StackLayout roberta = {
    BERT_STACK,
    .classifier = {.dense = "classifier.dense", .out = "classifier.out_proj"},
};

static const StackLayout mpnet = {
    STACK,
    EMBEDDINGS,
    FEED_FORWARD,
    .relative_bias = "encoder.relative_attention_bias",
    .self = {.norm = "attention.LayerNorm",
             .query = "attention.attn.q",
             .key = "attention.attn.k",
             .value = "attention.attn.v",
             .out = "attention.attn.o"},
    .classifier = {.dense = "classifier.dense", .out = "classifier.out_proj"},
};

static const StackLayout distilbert = {
    STACK,
    EMBEDDINGS,
    .layers = "transformer.layer.",
    .self = {.norm = "sa_layer_norm",
             .query = "attention.q_lin",
             .key = "attention.k_lin",
             .value = "attention.v_lin",
             .out = "attention.out_lin"},
    .feed_forward = {.norm = "output_layer_norm", .up = "ffn.lin1", .down = "ffn.lin2"},
    .classifier = {.dense = "pre_classifier", .out = "classifier"},
};

static const StackLayout modernbert = {
    STACK,
    .embedding = "embeddings.tok_embeddings",
    .embedding_norm = "embeddings.norm",
    .final_norm = "final_norm",
    .layers = "layers.",
    .self = {.norm = "attn_norm", .query = "attn.Wqkv", .out = "attn.Wo"},
    .feed_forward = {.norm = "mlp_norm", .gate = "mlp.Wi", .down = "mlp.Wo"},
    .first_layer_lacks_norm = true,
    .classifier = {"head.dense", "head.norm", "classifier", .serves_tokens = true},
};

#define FAMILY(type, reader, layout, base, its_positions, order)                                   \
    {                                                                                              \
        .model_type = (type), .read_config = (reader), .encoder = &(layout),                       \
        .base_prefix = (base), .positions = (its_positions), .norm = NORM_LAYER,                   \
        .norm_order = (order), .weight_order = WEIGHTS_OUT_IN                                      \
    }
#define ROBERTA_FAMILY(type)                                                                       \
    FAMILY(type, read_roberta, roberta, "roberta.", POSITIONS_LEARNED_AFTER_PAD, POST_NORM)

const Family family_bert = FAMILY("bert", read_bert, bert, "bert.", POSITIONS_LEARNED, POST_NORM);
const Family family_distilbert =
    FAMILY("distilbert", read_distilbert, distilbert, "distilbert.", POSITIONS_LEARNED, POST_NORM);
const Family family_roberta = ROBERTA_FAMILY("roberta");
const Family family_xlm_roberta = ROBERTA_FAMILY("xlm-roberta");
const Family family_camembert = ROBERTA_FAMILY("camembert");
const Family family_mpnet =
    FAMILY("mpnet", read_mpnet, mpnet, "mpnet.", POSITIONS_LEARNED_AFTER_PAD, POST_NORM);
const Family family_modernbert =
    FAMILY("modernbert", read_modernbert, modernbert, "model.", POSITIONS_ROTARY, PRE_NORM);
