#include "engine/jobs/languages.h"

/* A target language follows the decoder's start where the checkpoint makes that EOS, and otherwise
 * is the start. Gives the option that it goes in, or NULL, and the checkpoint's own value. */
static Token *find_target(SearchSettings *settings, Token *own_target, Error *err)
{
    GenerationOptions *options = &settings->options;
    GenerationOptions own;
    const bool ok = settings->generator->read_options(settings->generator->context, &own, err);
    const bool follows = token_list_has(&own.eos_token_id, own.decoder_start_token_id);
    *own_target = follows ? own.forced_bos_token_id : own.decoder_start_token_id;
    options_free(&own);
    if (!ok)
        return NULL;
    return follows ? &options->forced_bos_token_id : &options->decoder_start_token_id;
}

bool languages_choose(SearchSettings *settings, bool has_text, Token *source, Error *err)
{
    const GenerationOptions *options = &settings->options;
    const Tokenizer *tokenizer = settings->generator->tokenizer;
    if (!tokenizer || !tokenizer_has_languages(tokenizer))
        return !(options->source_lang || options->target_lang) ||
               error_set(err, ERR_INVALID,
                         "this model has no language codes, so '%s' does not apply",
                         options->source_lang ? "source_lang" : "target_lang");

    Token own_target;
    Token *target = find_target(settings, &own_target, err);
    if (!target)
        return false;
    if ((options->target_lang || (*target == NO_TOKEN && has_text)) &&
        !tokenizer_language(tokenizer, "target_lang", options->target_lang, target, err))
        return false;
    if (*target >= (Token)settings->generator->vocabulary)
        return error_set(err, ERR_BAD_MODEL, "the model lacks the token of 'target_lang'");

    /* Tokenizers are saved with English as their source even when the model takes any language, so
     * that counts only in a checkpoint that was made for one pair, and is used for it. */
    *source = tokenizer_saved_language(tokenizer);
    const bool is_own_pair = *source != NO_TOKEN && *target == own_target && *target != *source;
    return !has_text || (!options->source_lang && is_own_pair) ||
           tokenizer_language(tokenizer, "source_lang", options->source_lang, source, err);
}
