#include "engine/jobs/search_settings.h"

#include <sys/random.h>

#include "engine/base/sizes.h"

bool search_settings_read(SearchSettings *settings, const cJSON *defaults, const cJSON *parameters,
                          Error *err)
{
    const Generator *generator = settings->generator;
    GenerationOptions *options = &settings->options;
    return generator->read_options(generator->context, options, err) &&
           options_read(options, defaults, generator->vocabulary, err) &&
           options_read(options, parameters, generator->vocabulary, err) &&
           options_check(options, err) &&
           constraints_read(&settings->constraints, options, generator->output_tokenizer,
                            generator->vocabulary, !generator->has_encoder, err);
}

void search_settings_free(SearchSettings *settings)
{
    options_free(&settings->options);
    constraints_free(&settings->constraints);
}

bool search_settings_begin(SearchSettings *settings, Error *err)
{
    const Model *model = settings->model;
    GenerationOptions *options = &settings->options;
    const size_t beams = options_width(options);
    if (model->limits.beams > 0 && beams > model->limits.beams)
        return error_set(err, ERR_INVALID,
                         "the search has %zu beams or samples, and the limit is %zu (--max-beams); "
                         "lower 'num_beams' or 'num_return_sequences'%s",
                         beams, model->limits.beams,
                         options->force_words.count > 0 ? ", but 'force_words' needs 4" : "");
    return !options->do_sample || options->has_seed ||
           getentropy(&options->seed, sizeof options->seed) == 0 ||
           error_set(err, ERR_SYSTEM, "the system gave no random seed");
}

/* Gives the new tokens that the options ask for, or else the default. */
static bool read_most(const GenerationOptions *options, size_t prompt, size_t *out, Error *err)
{
    if (options->max_new_tokens != UNSET)
        *out = options->max_new_tokens;
    else if (options->max_length == UNSET)
        *out = DEFAULT_NEW_TOKENS;
    else if (options->max_length > prompt)
        *out = options->max_length - prompt;
    else
        return error_set(err, ERR_INVALID,
                         "'max_length' is %zu, but it counts a prompt of %zu tokens; raise it, or "
                         "set 'max_new_tokens'",
                         options->max_length, prompt);
    return true;
}

static size_t least_tokens(const GenerationOptions *options, size_t prompt)
{
    if (options->min_new_tokens != UNSET)
        return options->min_new_tokens;
    const bool has_least = options->min_length != UNSET && options->min_length > prompt;
    return has_least ? options->min_length - prompt : 0;
}

bool search_settings_lengths(const SearchSettings *settings, const cJSON *parameters, size_t prompt,
                             Lengths *out, Error *err)
{
    const Model *model = settings->model;
    const GenerationOptions *options = &settings->options;
    const Constraints *constraints = &settings->constraints;
    const size_t room = settings->generator->max_positions + 1 - prompt;
    const size_t limit = model->limits.output_tokens > 0 ? model->limits.output_tokens : SIZE_MAX;
    const size_t given = constraints_given_tokens(constraints, options, prompt);
    if (given > 0 && given >= size_min(room, limit))
        return error_set(err, ERR_INVALID,
                         "'target_prefix' has %zu tokens, and the model has room for %zu", given,
                         size_min(room, limit) - 1);
    size_t most = 0;
    if (!read_most(options, prompt + given, &most, err))
        return false;
    const bool was_asked = options_find_given(
        parameters, options->max_new_tokens != UNSET ? "max_new_tokens" : "max_length");
    if (was_asked && most > limit - given)
        return error_set(err, ERR_INVALID,
                         "%zu new tokens were asked for, and there is room for %zu: the limit is "
                         "%zu (--max-output-tokens)",
                         most, limit - given, limit);

    most = size_min(most, size_min(room, limit) - given);
    const size_t needed = constraints_needed_tokens(constraints, options, prompt + given);
    if (needed > most)
        return error_set(err, ERR_INVALID,
                         "'%s' needs %zu new tokens, and there is room for %zu; shorten it, or "
                         "raise 'max_new_tokens'",
                         constraints->choices.begin ? "choices" : "force_words", needed, most);
    const size_t least = least_tokens(options, prompt + given);
    const size_t least_max = was_asked ? most : size_min(most, size_max(needed, least + 1));
    *out = (Lengths){given, given + least, given + most, given + least_max};
    return true;
}
