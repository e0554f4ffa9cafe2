#include "engine/jobs/translate/languages/directions.h"

#include <stdio.h>
#include <string.h>

const ModelLanguage *model_languages_find(const ModelLanguages *languages,
                                          const LanguageCode *asked, unsigned *fit)
{
    const ModelLanguage *best = NULL;
    unsigned best_fit = 0;
    for (size_t i = 0; i < languages->count; i++) {
        const unsigned its_fit = language_code_fit(asked, &languages->items[i].code);
        if (its_fit > best_fit) {
            best = &languages->items[i];
            best_fit = its_fit;
        }
    }
    *fit += best_fit;
    return best;
}

static const ModelLanguage *find(const ModelLanguages *languages, const LanguageCode *asked)
{
    return model_languages_find(languages, asked, &(unsigned){0});
}

static bool make_room(Direction *direction, size_t most, Arena *arena, Error *err)
{
    direction->sources.items = arena_alloc(arena, most, sizeof(ModelLanguage), err);
    direction->targets.items = arena_alloc(arena, most, sizeof(ModelLanguage), err);
    return direction->sources.items && direction->targets.items;
}

/* Leaves out what is no code, such as Marian's "ROMANCE". */
static bool add(ModelLanguages *list, const char *code, ModelLanguage language)
{
    if (!code || !language_code_parse(code, &language.code))
        return false;
    language.listed = language.code;
    list->items[list->count++] = language;
    return true;
}

/* So that deu_Latn is listed as de, but zho_Hant as zh-Hant. */
static void shorten_listed(ModelLanguages *list)
{
    for (ModelLanguage *language = list->items; language < list->items + list->count; language++) {
        LanguageCode bare = {0};
        memcpy(bare.language, language->code.language, sizeof bare.language);
        if (find(list, &bare) == language)
            language->listed = bare;
    }
}

/* mBART, M2M100 and NLLB. */
static bool read_coded(const Tokenizer *tokenizer, Arena *arena, Direction *out, Error *err)
{
    size_t count = 0;
    while (tokenizer_language_code(tokenizer, count))
        count++;
    if (!make_room(out, count, arena, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *code = tokenizer_language_code(tokenizer, i);
        add(&out->sources, code, (ModelLanguage){.own_code = code});
    }
    shorten_listed(&out->sources);
    out->targets = out->sources;
    return true;
}

static bool keep_token(ModelLanguages *list, const Tokenizer *tokenizer, Token wanted)
{
    for (size_t i = 0; i < list->count; i++) {
        Token token;
        Error never;
        if (tokenizer_language(tokenizer, "", list->items[i].own_code, &token, &never) &&
            token == wanted) {
            *list = (ModelLanguages){&list->items[i], 1};
            return true;
        }
    }
    return false;
}

/* A checkpoint that was tuned for one target keeps all the codes, but names that one's token. */
static bool keep_tuned(const Generator *generator, Direction *direction, Error *err)
{
    const Tokenizer *tokenizer = generator->tokenizer;
    GenerationOptions own;
    const bool ok = generator->read_options(generator->context, &own, err);
    const Token forced = own.forced_bos_token_id, start = own.decoder_start_token_id;
    const Token saved = tokenizer_saved_language(tokenizer);
    options_free(&own);
    const bool is_tuned = ok && (keep_token(&direction->targets, tokenizer, forced) ||
                                 keep_token(&direction->targets, tokenizer, start));
    if (is_tuned && saved != forced && saved != start)
        keep_token(&direction->sources, tokenizer, saved);
    return ok;
}

/* Marian. With tags, its declared target is usually their group, which cannot be asked for. */
static bool read_tagged(const TaggedLanguages *tagged, Arena *arena, Direction *out, Error *err)
{
    if (!make_room(out, tagged->tag_count + 1, arena, err))
        return false;
    add(&out->sources, tagged->source, (ModelLanguage){0});
    for (size_t i = 0; i < tagged->tag_count; i++) {
        const char *code = tagged->tags[i];
        const size_t size = strlen(code) + sizeof ">><< ";
        char *prefix = arena_alloc(arena, size, 1, err);
        if (!prefix)
            return false;
        snprintf(prefix, size, ">>%s<< ", code);
        add(&out->targets, code, (ModelLanguage){.prefix = prefix});
    }
    if (out->targets.count == 0)
        add(&out->targets, tagged->target, (ModelLanguage){0});
    shorten_listed(&out->targets);
    return true;
}

/* The first direction is the tokenizer's, and may be empty. One for each prefix follows. */
static bool read_own(const Generator *generator, Arena *arena, Directions *out, Error *err)
{
    const TranslationPrefixes *prefixes = &generator->translation_prefixes;
    out->count = 1 + prefixes->count;
    out->items = arena_alloc(arena, out->count, sizeof *out->items, err);
    if (!out->items)
        return false;
    for (size_t i = 0; i < prefixes->count; i++) {
        const TranslationPrefix *prefix = &prefixes->items[i];
        Direction *direction = &out->items[1 + i];
        if (!make_room(direction, 1, arena, err))
            return false;
        add(&direction->sources, prefix->source, (ModelLanguage){0});
        add(&direction->targets, prefix->target, (ModelLanguage){.prefix = prefix->text});
    }
    const Tokenizer *tokenizer = generator->tokenizer;
    return tokenizer_has_languages(tokenizer)
               ? read_coded(tokenizer, arena, out->items, err)
               : read_tagged(tokenizer_tagged_languages(tokenizer), arena, out->items, err);
}

static bool read_code(const cJSON *entry, const char *key, ModelLanguages *out, Error *err)
{
    const char *code = NULL;
    return json_read_string(json_get(entry, key), &code, err) &&
           (add(out, code, (ModelLanguage){0}) ||
            error_set(err, ERR_INVALID, "'%s' must be a language code, such as \"de\" or \"pt-BR\"",
                      key));
}

/* Gives a configured pair the codes, tag or prefix by which the checkpoint itself knows it. */
static bool borrow_own(const Directions *own, ModelLanguage *source, ModelLanguage *target,
                       Error *err)
{
    const Direction *coded = own->items;
    const bool has_codes = coded->sources.count > 0 && coded->sources.items->own_code;
    for (const Direction *known = own->items; known < own->items + own->count; known++) {
        const ModelLanguage *from = find(&known->sources, &source->code);
        const ModelLanguage *to = find(&known->targets, &target->code);
        /* Marian is not told its source, and one that takes several does not list them. */
        if (!to || (!from && (has_codes || known != coded)))
            continue;
        source->own_code = from ? from->own_code : NULL;
        target->own_code = to->own_code;
        target->prefix = target->prefix ? target->prefix : to->prefix;
        return true;
    }
    const LanguageLabel from = language_code_label(&source->code);
    const LanguageLabel to = language_code_label(&target->code);
    if (has_codes)
        return error_set(err, ERR_INVALID, "the model has no code for '%s'",
                         find(&coded->sources, &source->code) ? to.text : from.text);
    const bool needs_prefix = own->count > 1 || coded->targets.count > 1;
    return target->prefix || !needs_prefix ||
           error_set(err, ERR_INVALID,
                     "the checkpoint has no prefix or tag for %s to %s, so give a 'prefix'",
                     from.text, to.text);
}

static bool read_entry(const cJSON *entry, const Directions *own, Arena *arena, Direction *out,
                       Error *err)
{
    static const char *const keys[] = {"source", "target", "prefix", NULL};
    const char *prefix = NULL;
    if (!json_check_keys(entry, keys, err) || !make_room(out, 1, arena, err) ||
        !read_code(entry, "source", &out->sources, err) ||
        !read_code(entry, "target", &out->targets, err) ||
        !json_read_string(json_get(entry, "prefix"), &prefix, err))
        return false;
    ModelLanguage *source = out->sources.items, *target = out->targets.items;
    if (memcmp(&source->code, &target->code, sizeof source->code) == 0)
        return error_set(err, ERR_INVALID, "'source' and 'target' are the same language");
    target->prefix = prefix ? arena_copy(arena, prefix, strlen(prefix), err) : NULL;
    return (!prefix || target->prefix) && borrow_own(own, source, target, err);
}

/* Replaces the model's own directions. */
static bool read_configured(const cJSON *entries, Arena *arena, Directions *directions, Error *err)
{
    const Directions own = *directions;
    *directions = (Directions){
        arena_alloc(arena, (size_t)cJSON_GetArraySize(entries), sizeof(Direction), err), 0};
    for (const cJSON *entry = entries->child; directions->items && entry; entry = entry->next) {
        if (!read_entry(entry, &own, arena, &directions->items[directions->count], err))
            return error_prefix(err, "languages[%zu]", directions->count);
        directions->count++;
    }
    return directions->items != NULL;
}

const Directions *directions_read(Model *model, const cJSON *configured, Error *err)
{
    static const Directions none = {0};
    const Generator *generator = model_generator(model, NULL);
    if (!generator || !generator->has_encoder || !generator->tokenizer ||
        !generator->output_tokenizer) {
        if (configured)
            error_format(err, ERR_INVALID,
                         "'languages' needs a model with an encoder and a tokenizer");
        return configured ? NULL : &none;
    }
    Arena *arena = &model->arena;
    Directions *directions = arena_alloc(arena, 1, sizeof *directions, err);
    if (!directions || !read_own(generator, arena, directions, err))
        return NULL;
    const bool ok = configured ? read_configured(configured, arena, directions, err)
                               : !tokenizer_has_languages(generator->tokenizer) ||
                                     keep_tuned(generator, directions->items, err);
    return ok ? directions : NULL;
}
