#include "engine/jobs/splitting.h"

#include <strings.h>

#include "engine/jobs/pieces.h"

/* Where a prefix ends at the start of a text, with one space after it; otherwise 0. People type it
 * in any letter case. */
static size_t prefix_end(Span text, const char *prefix)
{
    const Span words = span_trim(span_of(prefix ? prefix : ""));
    const size_t start = spaces_end(text, 0), end = start + words.size;
    if (words.size == 0 || end > text.size ||
        strncasecmp(text.data + start, words.data, words.size) != 0)
        return 0;
    return end < text.size && char_is_space(char_at(text, end)) ? char_end(text, end) : end;
}

static size_t translation_prefix_end(const Generator *generator, Span text)
{
    size_t end = 0;
    for (size_t i = 0; end == 0 && i < generator->translation_prefixes.count; i++)
        end = prefix_end(text, generator->translation_prefixes.items[i].text);
    return end;
}

bool splitting_is_translation(const Generator *generator, Span start)
{
    return generator->always_translates || translation_prefix_end(generator, start) > 0;
}

static Splitting take_apart(const SearchSettings *settings, Bytes text)
{
    const Generator *generator = settings->generator;
    const GenerationOptions *options = &settings->options;
    const size_t tag = tokenizer_tag_size(generator->tokenizer, text.data, text.size);
    const Span rest = {text.data + tag, text.size - tag};
    const size_t translation = translation_prefix_end(generator, rest);
    const size_t end = translation > 0 ? translation : prefix_end(rest, generator->summary_prefix);
    const size_t start = end > 0 ? spaces_end(rest, 0) : 0;
    const Span opening = options->prefix && *options->prefix ? span_of(options->prefix) : rest;
    return (Splitting){.split = options->split,
                       .is_translation =
                           options->target_lang || splitting_is_translation(generator, opening),
                       .tag = {text.data, tag},
                       .task = {rest.data + start, end - start},
                       .body = {rest.data + end, rest.size - end}};
}

static bool has_several_sentences(Bytes text)
{
    size_t done = 0, count = 0;
    for (Piece sentence; count < 2 && piece_next(text, &done, &sentence);)
        count++;
    return count > 1;
}

/* A model that is given nothing to translate or summarise makes something up. */
static bool stays_blank(const SearchSettings *settings, Bytes body)
{
    const Constraints *constraints = &settings->constraints;
    const bool must_write = constraints->glossary.count > 0 || constraints->choices.begin ||
                            constraints->prefix.count > 0 || constraints->grammar.parameter;
    const Generator *generator = settings->generator;
    const bool has_task =
        generator->rewrites_text || (generator->has_encoder && settings->options.prefix);
    return has_task && !must_write && span_is_blank((Span){body.data, body.size});
}

Splitting splitting_choose(const SearchSettings *settings, Bytes text)
{
    const GenerationOptions *options = &settings->options;
    Splitting chosen = take_apart(settings, text);
    if (stays_blank(settings, chosen.body)) {
        chosen.split = SPLIT_SENTENCES;
    } else if (chosen.split != SPLIT_DEFAULT) {
        chosen.only_if_long = chosen.split == SPLIT_CHUNKS;
    } else if (!chosen.is_translation) {
        chosen.split = SPLIT_NONE;
    } else {
        const char *whole = options_about_whole_output(options);
        const bool has_several = has_several_sentences(chosen.body);
        chosen.split = whole || (options->truncate && !has_several) ? SPLIT_NONE : SPLIT_SENTENCES;
        chosen.only_if_long = !has_several;
        chosen.kept_whole_by = has_several ? whole : NULL;
    }
    return chosen;
}

const char *splitting_advice(const Splitting *splitting, const Generator *generator)
{
    if (splitting->is_translation)
        return "set \"split\": \"sentences\" to translate all of it";
    if (generator->has_encoder && splitting->body.data)
        return "set \"split\": \"chunks\" to summarise it in pieces, or \"truncate\": true to read "
               "only its start";
    return "set \"truncate\": true";
}
