#include "engine/models/families/family_table.h"

#include <string.h>

#include "engine/base/buffer.h"
#include "engine/base/file.h"

extern const Family family_bart, family_bert, family_camembert, family_distilbert, family_gemma3,
    family_gpt2, family_llama, family_m2m100, family_marian, family_mbart, family_mistral,
    family_modernbert, family_mpnet, family_mt5, family_pegasus, family_qwen2, family_qwen3,
    family_roberta, family_t5, family_whisper, family_xlm_roberta;

static const Family *const families[] = {
    &family_bart,        &family_bert,       &family_camembert, &family_distilbert, &family_gemma3,
    &family_gpt2,        &family_llama,      &family_m2m100,    &family_marian,     &family_mbart,
    &family_mistral,     &family_modernbert, &family_mpnet,     &family_mt5,        &family_pegasus,
    &family_qwen2,       &family_qwen3,      &family_roberta,   &family_t5,         &family_whisper,
    &family_xlm_roberta,
};

const Family *family_named(const cJSON *config, Error *err)
{
    const char *model_type = "";
    if (!json_read_string(json_get(config, "model_type"), &model_type, err))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (strcmp(model_type, families[i]->model_type) == 0)
            return families[i];
    }
    Buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", families[i]->model_type);
    error_format(err, ERR_UNSUPPORTED,
                 "the model_type '%.100s' is not supported; checkpoints may be %s, and other "
                 "networks can be exported to ONNX",
                 model_type, buffer_text(&known));
    buffer_free(&known);
    return NULL;
}

/* Fills in the sizes that a family left to follow from the others. */
static bool complete_stack(StackSize *stack, size_t hidden, Error *err)
{
    if (stack->layers == 0)
        return true;
    if (stack->head_size == 0 && hidden % stack->heads != 0)
        return error_set(err, ERR_BAD_MODEL, "%zu heads do not divide a width of %zu", stack->heads,
                         hidden);
    if (stack->head_size == 0)
        stack->head_size = hidden / stack->heads;
    if (stack->kv_heads == 0)
        stack->kv_heads = stack->heads;
    if (stack->heads % stack->kv_heads != 0)
        return error_set(err, ERR_BAD_MODEL, "%zu key heads do not divide %zu query heads",
                         stack->kv_heads, stack->heads);
    return true;
}

/* Settings that transformers applies to any family, and that would change its answers. */
static bool check_common_settings(const cJSON *config, const Family *family, Error *err)
{
    if (json_get(config, "quantization_config"))
        return config_refuse("quantization_config", "; use the original checkpoint", err);
    if (cJSON_GetArraySize(json_get(config, "per_layer_config")) > 0)
        return config_refuse("per_layer_config", "", err);

    /* transformers gives `is_causal` to every stack. */
    const cJSON *causal = json_get(config, "is_causal");
    if (causal && (cJSON_IsTrue(causal) ? family->encoder : family->decoder))
        return config_refuse("is_causal", "", err);
    const cJSON *two_stacks = json_get(config, "is_encoder_decoder");
    if (two_stacks && (bool)cJSON_IsTrue(two_stacks) != (family->encoder && family->decoder))
        return config_refuse("is_encoder_decoder", " with this value", err);
    return true;
}

/* Any of these makes transformers' cache forget keys. A window that holds all positions cannot. */
static bool check_full_attention(const cJSON *config, const Architecture *architecture, Error *err)
{
    const cJSON *types = json_get(config, "layer_types"), *type;
    if (architecture->knows_layer_types)
        return true;
    cJSON_ArrayForEach (type, types) {
        if (!json_is_text(type, "full_attention"))
            return config_refuse("layer_types", " with any type but full_attention", err);
    }
    static const char *const windows[] = {"sliding_window", "attention_chunk_size"};
    for (size_t i = 0; i < COUNT_OF(windows) && !types && !architecture->knows_windows; i++) {
        const cJSON *window = json_get(config, windows[i]);
        if (window && !(cJSON_GetNumberValue(window) >= (double)architecture->max_positions))
            return config_refuse(windows[i], "; remove it to attend to all positions", err);
    }
    return true;
}

static bool read_weights_file(const cJSON *config, Architecture *out, Error *err)
{
    const char *name = "";
    if (!json_read_string(json_get(config, "transformers_weights"), &name, err))
        return false;
    const bool is_safetensors =
        path_has_suffix(name, ".safetensors") || path_has_suffix(name, ".safetensors.index.json");
    if (*name && (!is_safetensors || strchr(name, '/') || strlen(name) > NAME_MAX))
        return error_set(err, ERR_UNSUPPORTED,
                         "'transformers_weights' must name a safetensors file or index that lies "
                         "beside config.json");
    memcpy(out->weights_file, name, strlen(name) + 1);
    return true;
}

const Family *family_read(const cJSON *config, Architecture *out, Error *err)
{
    const Family *family = family_named(config, err);
    const bool ok = family && check_common_settings(config, family, err) &&
                    family->read_config(config, out, err) &&
                    check_full_attention(config, out, err) && read_weights_file(config, out, err) &&
                    config_flag(config, "tie_word_embeddings", &out->tied, err) &&
                    complete_stack(&out->encoder, out->hidden, err) &&
                    complete_stack(&out->decoder, out->hidden, err);
    return ok ? family : NULL;
}
