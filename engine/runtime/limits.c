#include "engine/runtime/limits.h"

size_t limits_output_room(const Model *model, size_t room)
{
    const size_t most = model->limits.output_tokens;
    return most > 0 && most < room ? most : room;
}

bool limits_check_search(const Model *model, const GenerationOptions *options,
                         const cJSON *parameters, Error *err)
{
    const size_t beams = options_width(options);
    if (model->limits.beams > 0 && beams > model->limits.beams)
        return error_set(err, ERR_INVALID,
                         "the search has %zu beams or samples, and the limit is %zu (--max-beams); "
                         "lower 'num_beams' or 'num_return_sequences'%s",
                         beams, model->limits.beams,
                         options->force_words.count > 0 ? ", but 'force_words' needs 4" : "");
    const bool was_asked =
        json_get(parameters, "max_new_tokens") || json_get(parameters, "max_tokens");
    const size_t asked = options->max_new_tokens;
    return !was_asked || limits_output_room(model, asked) == asked ||
           error_set(err, ERR_INVALID,
                     "%zu new tokens were asked for, and the limit is %zu (--max-output-tokens)",
                     asked, model->limits.output_tokens);
}
