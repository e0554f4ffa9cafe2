/* Reads what config.json says of rotary positions, and of layers that see only nearby tokens. */
#include <string.h>

#include "engine/models/families/family.h"

bool config_rotary(const cJSON *config, const cJSON *parameters, double base, size_t max_positions,
                   Rotary *out, Error *err)
{
    const char *type = "default";
    *out = (Rotary){.base = base, .factor = 1};
    if (!config_positive(parameters, "rope_theta", &out->base, err) ||
        !json_read_string(json_get(parameters, "type"), &type, err) ||
        !json_read_string(json_get(parameters, "rope_type"), &type, err))
        return false;
    if (strcmp(type, "default") == 0)
        return true;
    if (strcmp(type, "linear") != 0 && strcmp(type, "llama3") != 0)
        return error_set(err, ERR_UNSUPPORTED, "the rope_type '%.100s' is not supported", type);

    /* transformers applies this to every type but the default. */
    double share = 1;
    if (!config_positive(config, "partial_rotary_factor", &share, err) ||
        !config_positive(parameters, "partial_rotary_factor", &share, err))
        return false;
    if (share != 1)
        return config_refuse("partial_rotary_factor", "", err);
    out->factor = 0; /* like the turns, it has no default */
    if (strcmp(type, "linear") == 0)
        return config_positive(parameters, "factor", &out->factor, err);

    out->context = (double)max_positions;
    return config_positive(parameters, "factor", &out->factor, err) &&
           config_positive(parameters, "low_freq_factor", &out->low_turns, err) &&
           config_positive(parameters, "high_freq_factor", &out->high_turns, err) &&
           config_positive(parameters, "original_max_position_embeddings", &out->context, err) &&
           config_positive(config, "original_max_position_embeddings", &out->context, err);
}

bool config_set_reach(size_t reach, size_t layers, Architecture *out, Error *err)
{
    if (reach == 0)
        return error_set(err, ERR_UNSUPPORTED, "a window must hold more than one token");
    if (layers > MOST_LOCAL_LAYERS)
        return error_set(err, ERR_UNSUPPORTED, "a model with windows may have %d layers, not %zu",
                         MOST_LOCAL_LAYERS, layers);
    out->local.reach = reach;
    return true;
}

static bool read_layer_types(const cJSON *config, const MixedLayers *keys, size_t layers,
                             LocalAttention *out, Error *err)
{
    size_t period = keys->period;
    if (!config_size(config, keys->period_key, &period, err))
        return false;
    const cJSON *types = json_get(config, "layer_types");
    const cJSON *type = types ? types->child : NULL;
    for (size_t i = 0; i < size_min(layers, MOST_LOCAL_LAYERS); i++) {
        out->layers[i] = types ? json_is_text(type, "sliding_attention")
                               : (i + keys->period_ends_full) % period != 0;
        if (types && !out->layers[i] && !json_is_text(type, "full_attention"))
            return error_set(err, ERR_BAD_MODEL,
                             "'layer_types' must give each layer full_attention or "
                             "sliding_attention");
        type = type ? type->next : NULL;
    }
    return true;
}

/* Older files have a key for each base, and one `rope_scaling`. */
static bool read_rotary_of_type(const cJSON *config, const char *type, const char *base_key,
                                double base, bool is_scaled, size_t max_positions, Rotary *out,
                                Error *err)
{
    const cJSON *parameters = json_get(json_get(config, "rope_parameters"), type);
    const cJSON *scaling = is_scaled ? json_get(config, "rope_scaling") : NULL;
    return config_positive(config, base_key, &base, err) &&
           config_positive(parameters, "rope_theta", &base, err) &&
           config_rotary(config, scaling && scaling->child ? scaling : parameters, base,
                         max_positions, out, err);
}

bool config_mixed_layers(const cJSON *config, const MixedLayers *keys, size_t layers,
                         Architecture *out, Error *err)
{
    out->knows_windows = out->knows_layer_types = true;
    return read_layer_types(config, keys, layers, &out->local, err) &&
           read_rotary_of_type(config, "full_attention", keys->full_base_key, keys->full_base, true,
                               out->max_positions, &out->rotary, err) &&
           read_rotary_of_type(config, "sliding_attention", keys->local_base_key, 10000,
                               keys->scales_local, out->max_positions, &out->local.rotary, err);
}
