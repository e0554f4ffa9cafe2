#include "engine/models/families/family.h"

#include <string.h>

enum {
    LARGEST_SIZE = 1 << 24
};

bool config_size(const cJSON *config, const char *key, size_t *out, Error *err)
{
    return json_read_size(json_get(config, key), 1, LARGEST_SIZE, out, err);
}

bool config_flag(const cJSON *config, const char *key, bool *out, Error *err)
{
    return json_read_bool(json_get(config, key), out, err);
}

bool config_positive(const cJSON *config, const char *key, double *out, Error *err)
{
    return json_read_number(json_get(config, key), out, err) &&
           (*out > 0 || error_set(err, ERR_BAD_MODEL, "'%s' must be a number above 0", key));
}

bool config_refuse(const char *key, const char *advice, Error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "the setting '%s' is not supported%s", key, advice);
}

bool config_refuse_flag(const cJSON *config, const char *key, Error *err)
{
    return !cJSON_IsTrue(json_get(config, key)) || config_refuse(key, "", err);
}

bool config_activation(const cJSON *config, const char *key, const char *name, Activation *out,
                       Error *err)
{
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {
        {"relu", ACTIVATION_RELU},           {"gelu", ACTIVATION_GELU},
        {"gelu_new", ACTIVATION_GELU_TANH},  {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
        {"gelu_fast", ACTIVATION_GELU_TANH}, {"silu", ACTIVATION_SILU},
        {"swish", ACTIVATION_SILU},
    };
    if (!json_read_string(json_get(config, key), &name, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) == 0) {
            *out = known[i].activation;
            return true;
        }
    }
    return error_set(err, ERR_UNSUPPORTED, "the activation '%.100s' is not supported", name);
}
