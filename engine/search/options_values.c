/* The options' defaults, which values go together, and what follows from them. */
#include <stdlib.h>
#include <string.h>

#include "engine/search/options.h"

GenerationOptions options_default(void)
{
    return (GenerationOptions){.num_beams = 1,
                               .num_return_sequences = 1,
                               .length_penalty = 1,
                               .max_new_tokens = UNSET,
                               .max_length = UNSET,
                               .min_new_tokens = UNSET,
                               .min_length = UNSET,
                               .decoder_start_token_id = NO_TOKEN,
                               .bos_token_id = NO_TOKEN,
                               .forced_bos_token_id = NO_TOKEN,
                               .repetition_penalty = 1,
                               .temperature = 1,
                               .top_k = 50,
                               .top_p = 1};
}

void options_free(GenerationOptions *options)
{
    token_list_free(&options->eos_token_id);
    token_list_free(&options->forced_eos_token_id);
    token_list_free(&options->suppress_tokens);
    token_list_free(&options->begin_suppress_tokens);
    token_list_free(&options->bad_words_ids);
    free(options->logit_bias.items);
    options->logit_bias = (TokenBiases){0};
}

bool options_check(const GenerationOptions *options, Error *err)
{
    if (options->num_return_sequences > options_width(options))
        return error_set(err, ERR_INVALID,
                         "'num_return_sequences' is %zu, so 'num_beams' must be at least that, "
                         "not %zu",
                         options->num_return_sequences, options->num_beams);
    if (options->do_sample && options->temperature < 1e-6)
        return error_set(err, ERR_INVALID,
                         "'temperature' must be at least 1e-6 to sample; for the likeliest tokens, "
                         "set 'do_sample' to false");
    if (options->prefix && strlen(options->prefix) > MAX_PREFIX_BYTES)
        return error_set(err, ERR_INVALID, "'prefix' has %zu bytes, and the limit is %d",
                         strlen(options->prefix), MAX_PREFIX_BYTES);
    if (options->target_prefix && strlen(options->target_prefix) > MAX_TEXT_BYTES)
        return error_set(err, ERR_INVALID, "'target_prefix' has %zu bytes, and the limit is %d",
                         strlen(options->target_prefix), MAX_TEXT_BYTES);
    const char *whole = options_about_whole_output(options);
    return !whole || !options_ask_to_split(options) ||
           error_set(err, ERR_INVALID,
                     "'%s' is about a whole output, and 'split' searches each piece alone; leave "
                     "it out, or set \"split\": \"none\"",
                     whole);
}

const char *options_whole_output_constraint(const GenerationOptions *options)
{
    if (options->force_words.count > 0)
        return "force_words";
    if (options->choices.count > 0)
        return "choices";
    if (options->json_schema)
        return "json_schema";
    if (options->regex)
        return "regex";
    if (options->stop.count > 0)
        return "stop";
    return options->target_prefix && *options->target_prefix ? "target_prefix" : NULL;
}

const char *options_about_whole_output(const GenerationOptions *options)
{
    return options->num_return_sequences > 1 ? "num_return_sequences"
                                             : options_whole_output_constraint(options);
}

Token options_decoder_start(const GenerationOptions *options)
{
    const bool is_set = options->decoder_start_token_id != NO_TOKEN;
    return is_set ? options->decoder_start_token_id : options->bos_token_id;
}

size_t options_width(const GenerationOptions *options)
{
    const bool independent_samples = options->do_sample && options->num_beams == 1;
    return independent_samples ? options->num_return_sequences : options->num_beams;
}
