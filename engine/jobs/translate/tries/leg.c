#include "engine/jobs/translate/tries/leg.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/jobs/languages.h"

enum {
    USUAL_BEAMS = 4
};

/* The parameters that mean something for each sentence by itself. */
static const char *const for_sentences[] = {"num_beams",
                                            "length_penalty",
                                            "early_stopping",
                                            "max_new_tokens",
                                            "repetition_penalty",
                                            "no_repeat_ngram_size",
                                            "bad_words",
                                            "bad_words_ids",
                                            "suppress_tokens",
                                            "renormalize_logits",
                                            "do_sample",
                                            "temperature",
                                            "top_k",
                                            "top_p",
                                            "min_p",
                                            "logit_bias",
                                            "presence_penalty",
                                            "frequency_penalty",
                                            "seed",
                                            "begin_suppress_tokens",
                                            NULL};

/* Those that a model's configuration may also set. Its others are meant for `generate`. */
static const char *const for_models[] = {"prefix",
                                         "source_lang",
                                         "target_lang",
                                         "decoder_start_token_id",
                                         "bos_token_id",
                                         "eos_token_id",
                                         "forced_bos_token_id",
                                         "forced_eos_token_id",
                                         NULL};

static const char *listed_name(const cJSON *object, const cJSON *item, const char *const *names)
{
    while (*names && options_find_given(object, *names) != item)
        names++;
    return *names;
}

static bool check_parameters(const cJSON *parameters, size_t vocabulary, Error *err)
{
    GenerationOptions options = options_default();
    const bool ok = options_read(&options, parameters, vocabulary, err);
    options_free(&options);
    for (const cJSON *item = ok && parameters ? parameters->child : NULL; item; item = item->next) {
        if (!cJSON_IsNull(item) && !listed_name(parameters, item, for_sentences))
            return error_set(err, ERR_INVALID,
                             "'%s' does not apply to a translation, which searches each sentence "
                             "by itself; leave it out%s",
                             item->string,
                             strcmp(item->string, "force_words") ? "" : ", or use 'glossary'");
    }
    return ok;
}

/* Adds references to those of an object's items that apply, over any of the same names. */
static bool gather(cJSON *all, const cJSON *object, Error *err)
{
    for (cJSON *item = object ? object->child : NULL; item; item = item->next) {
        const char *name = listed_name(object, item, for_sentences);
        if (!name && !(name = listed_name(object, item, for_models)))
            continue;
        cJSON_DeleteItemFromObjectCaseSensitive(all, name);
        if (!json_add_reference(all, name, item))
            return mem_exhausted(sizeof *item, err);
    }
    return true;
}

/* Lengths follow each source's, so a checkpoint's own are set aside. */
static void fit_options(Leg *leg, const cJSON *given)
{
    GenerationOptions *options = &leg->settings.options;
    const SearchLimits *limits = &leg->model->limits;
    if (options->num_beams == 1 && !options->do_sample && !json_get(given, "num_beams"))
        options->num_beams = USUAL_BEAMS;
    if (limits->beams > 0 && !json_get(given, "num_beams"))
        options->num_beams = size_min(options->num_beams, limits->beams);
    options->num_return_sequences = 1;

    leg->most_new_tokens = leg->settings.generator->max_positions;
    if (limits->output_tokens > 0)
        leg->most_new_tokens = size_min(leg->most_new_tokens, limits->output_tokens);
    if (json_get(given, "max_new_tokens"))
        leg->most_new_tokens = size_min(leg->most_new_tokens, options->max_new_tokens);
}

static bool read_settings(Leg *leg, const cJSON *given, Arena *arena, Error *err)
{
    SearchSettings *settings = &leg->settings;
    if (!search_settings_read(settings, given, NULL, err))
        return false;
    fit_options(leg, given);
    if (!search_settings_begin(settings, err) ||
        !languages_choose(settings, true, &leg->source_lang, err))
        return false;
    leg->decoder_start = options_decoder_start(&settings->options);
    if (leg->decoder_start == NO_TOKEN)
        return error_set(err, ERR_INVALID, "the model has no 'decoder_start_token_id'; set one");
    const Span prefix = span_of(settings->options.prefix ? settings->options.prefix : "");
    leg->prefix = (Span){arena_copy(arena, prefix.data, prefix.size, err), prefix.size};
    bool is_plain;
    return leg->prefix.data && leg_encode(leg, span_of(""), &leg->frame, &is_plain, err);
}

bool leg_open(Leg *leg, const TranslationLeg *given, const cJSON *parameters, Arena *arena,
              Error *err)
{
    leg->settings.model = leg->model = model_retain(given->model);
    const Generator *generator = leg->settings.generator = model_generator(leg->model, err);
    if (!generator || !check_parameters(parameters, generator->vocabulary, err))
        return false;
    if (!generator->has_encoder || !generator->tokenizer || !generator->output_tokenizer)
        return error_set(err, ERR_UNSUPPORTED,
                         "translation needs a model with an encoder and a tokenizer");
    leg->readable.encoder = (TargetEncoder){.tokenizer = generator->tokenizer,
                                            .vocabulary = generator->input_vocabulary,
                                            .arena = arena};
    leg->writable.encoder = (TargetEncoder){.tokenizer = generator->output_tokenizer,
                                            .vocabulary = generator->vocabulary,
                                            .arena = arena};
    leg->writable.is_target = true;

    cJSON *all = cJSON_CreateObject();
    const bool ok = (all || mem_exhausted(sizeof *all, err)) && gather(all, given->defaults, err) &&
                    gather(all, given->direction, err) && gather(all, parameters, err) &&
                    read_settings(leg, all, arena, err);
    cJSON_Delete(all);
    return ok;
}

void leg_free(Leg *leg)
{
    search_settings_free(&leg->settings);
    token_list_free(&leg->frame);
    alphabet_free(&leg->readable);
    alphabet_free(&leg->writable);
    model_release(leg->model);
}

static size_t count_special(const Generator *generator, const TokenList *tokens)
{
    size_t count = 0;
    for (size_t i = 0; i < tokens->count; i++)
        count += tokenizer_is_special(generator->tokenizer, tokens->ids[i]);
    return count;
}

bool leg_encode(const Leg *leg, Span text, TokenList *out, bool *is_plain, Error *err)
{
    const Generator *generator = leg->settings.generator;
    Buffer whole = {0};
    buffer_append(&whole, leg->prefix.data, leg->prefix.size);
    buffer_append(&whole, text.data, text.size);
    const EncodeOptions options = {.source_lang = leg->source_lang};
    const bool ok =
        buffer_check(&whole, err) &&
        tokenizer_encode(generator->tokenizer, whole.data, whole.size, &options, out, NULL, err);
    buffer_free(&whole);
    *is_plain = count_special(generator, out) <= count_special(generator, &leg->frame);
    /* A tokenizer may have added tokens that the weights lack. */
    for (size_t i = 0; i < out->count; i++)
        *is_plain &= (size_t)out->ids[i] < generator->input_vocabulary;
    return ok;
}
