#include "server/cli/cuts.h"

#include <string.h>

#include "engine/base/sizes.h"

const cJSON *asked_length(const cJSON *parameters)
{
    const cJSON *new_tokens = options_find_given(parameters, "max_new_tokens");
    return new_tokens ? new_tokens : json_get(parameters, "max_length");
}

static bool is_cut(const GenerationResult *result, const Sequence *sequence,
                   const cJSON *parameters)
{
    if (sequence->finish_reason != FINISH_LENGTH)
        return false;
    const cJSON *asked = asked_length(parameters);
    const size_t prompt =
        asked && strcmp(asked->string, "max_length") == 0 ? result->input_tokens : 0;
    return !asked || prompt + sequence->tokens.count < (size_t)asked->valueint;
}

const char *describe_cuts(const GenerationResult *result, size_t sequences, const cJSON *parameters)
{
    for (size_t i = 0; i < size_min(sequences, result->sequence_count); i++) {
        if (is_cut(result, &result->sequences[i], parameters))
            return result->truncated ? INPUT_CUT ", and " OUTPUT_CUT : OUTPUT_CUT;
    }
    return result->truncated ? INPUT_CUT : NULL;
}
