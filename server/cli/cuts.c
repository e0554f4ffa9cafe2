#include "server/cli/cuts.h"

#include "engine/base/sizes.h"

#define INPUT_CUT "--truncate cut the input to fit"

size_t asked_length(const cJSON *parameters)
{
    static const char *const keys[] = {"max_new_tokens", "max_tokens", "max_completion_tokens"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const cJSON *length = json_get(parameters, keys[i]);
        if (length)
            return (size_t)length->valueint;
    }
    /* This one counts the prompt too, so any length may be the one that it asks for. */
    return json_get(parameters, "max_length") ? 0 : SIZE_MAX;
}

const char *describe_cuts(const GenerationResult *result, size_t sequences, size_t asked)
{
    for (size_t i = 0; i < size_min(sequences, result->sequence_count); i++) {
        const Sequence *sequence = &result->sequences[i];
        if (sequence->finish_reason == FINISH_LENGTH && sequence->tokens.count < asked)
            return result->truncated ? INPUT_CUT ", and " OUTPUT_CUT : OUTPUT_CUT;
    }
    return result->truncated ? INPUT_CUT : NULL;
}
