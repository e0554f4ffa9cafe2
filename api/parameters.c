#include "api/parameters.h"

#include "engine/base/sizes.h"

#define NO_STATE "no state is kept between requests, so send it as an input"

/* Clients send these unasked. Each is accepted with the one value that describes this server. */
static const struct {
    const char *key;
    bool is_on;
    const char *advice;
} fixed[] = {
    {"sequence_id", false, NO_STATE},
    {"sequence_start", false, NO_STATE},
    {"sequence_end", false, NO_STATE},
    {"suffix", false, "leave it out"},
    {"include_stop_str_in_output", false, "the text ends before a stop string"},
    {"exclude_input_in_output", true, "the text never repeats the input"},
    {"skip_special_tokens", true, "special tokens are only in 'token_ids'"},
};

static bool is_number(const cJSON *item, double value)
{
    return cJSON_IsNumber(item) && item->valuedouble == value;
}

static bool is_off(const cJSON *item)
{
    return cJSON_IsFalse(item) || is_number(item, 0) ||
           (cJSON_IsString(item) && !*item->valuestring);
}

bool parameters_set(cJSON *parameters, const char *key, cJSON *value, Error *err)
{
    cJSON_DeleteItemFromObjectCaseSensitive(parameters, key);
    if (cJSON_AddItemToObjectCS(parameters, key, value))
        return true;
    cJSON_Delete(value);
    return error_set(err, ERR_NO_MEMORY, "out of memory");
}

static bool take_fixed(cJSON *parameters, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        const cJSON *item = json_get(parameters, fixed[i].key);
        if (item && !(fixed[i].is_on ? cJSON_IsTrue(item) : is_off(item)))
            return error_set(err, ERR_UNSUPPORTED, "'%s' %s; %s", fixed[i].key,
                             fixed[i].is_on ? "can only be true" : "is not supported",
                             fixed[i].advice);
        cJSON_DeleteItemFromObjectCaseSensitive(parameters, fixed[i].key);
    }
    return true;
}

/* Elsewhere a temperature of 0 switches sampling off, and a top_k of -1 keeps all tokens. */
static bool translate_sampling(cJSON *parameters, Error *err)
{
    if (is_number(json_get(parameters, "top_k"), -1) &&
        !parameters_set(parameters, "top_k", cJSON_CreateNumber(0), err))
        return false;
    const bool is_greedy =
        is_number(json_get(parameters, "temperature"), 0) && !json_get(parameters, "do_sample");
    return !is_greedy || parameters_set(parameters, "do_sample", cJSON_CreateFalse(), err);
}

bool parameters_translate(Exchange *exchange, cJSON *parameters, Error *err)
{
    if (!parameters || !parameters->child)
        return true;
    if (!json_read_size(json_get(parameters, "timeout"), 0, SIZE_MAX,
                        &exchange->timeout_microseconds, err))
        return error_prefix(err, "a timeout is in microseconds");
    cJSON_DeleteItemFromObjectCaseSensitive(parameters, "timeout");
    cJSON_DeleteItemFromObjectCaseSensitive(parameters, "priority"); /* it changes no answer */
    /* LiteLLM adds a default under the older name, even when its user gave the newer one. */
    if (json_get(parameters, "max_completion_tokens"))
        cJSON_DeleteItemFromObjectCaseSensitive(parameters, "max_tokens");
    return take_fixed(parameters, err) && translate_sampling(parameters, err);
}
