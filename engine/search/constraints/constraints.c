#include "engine/search/constraints/constraints.h"

#include <utf8proc.h>

#include "engine/base/sizes.h"

typedef struct {
    Constraints *constraints;
    const GenerationOptions *options;
    TargetEncoder encoder;
    Span prefix;
    Error *err;
} Builder;

/* Lists each text that is not empty as it is given, composed and decomposed: a model may copy an
 * input's form of an accent, and the user may have typed any. */
static TrieEntry *list_forms(Builder *builder, const TextList *texts, bool trims, size_t *count)
{
    TargetEncoder *encoder = &builder->encoder;
    TrieEntry *entries =
        arena_alloc(encoder->arena, 3 * texts->count, sizeof *entries, builder->err);
    const cJSON *item = texts->first;
    for (size_t i = 0; entries && i < texts->count; i++, item = item->next) {
        const Span given =
            trims ? span_trim(span_of(item->valuestring)) : span_of(item->valuestring);
        if (given.size == 0)
            continue;
        Span composed, decomposed;
        if (!target_normalize(encoder, given, UTF8PROC_COMPOSE, &composed, builder->err) ||
            !target_normalize(encoder, given, UTF8PROC_DECOMPOSE, &decomposed, builder->err))
            return NULL;
        entries[(*count)++].key = composed;
        if (!span_equals(decomposed, composed))
            entries[(*count)++].key = decomposed;
        if (!span_equals(given, composed) && !span_equals(given, decomposed))
            entries[(*count)++].key = given;
    }
    return entries;
}

static bool read_stops(Builder *builder)
{
    Constraints *constraints = builder->constraints;
    size_t count = 0;
    TrieEntry *entries = list_forms(builder, &builder->options->stop, false, &count);
    if (!entries || count == 0)
        return entries != NULL;
    constraints->stops = automaton_build(entries, count, &constraints->arena, builder->err);
    return constraints->stops != NULL;
}

static bool read_bad_words(Builder *builder)
{
    Constraints *constraints = builder->constraints;
    size_t count = 0;
    TrieEntry *entries = list_forms(builder, &builder->options->bad_words, true, &count);
    constraints->bad_words.is_loose = true;
    return entries && phrases_build(&constraints->bad_words, entries, count, &constraints->arena,
                                    builder->err);
}

static bool refuse_clash(const Builder *builder, const char *parameter, Span text,
                         const char *other)
{
    return error_set(builder->err, ERR_INVALID, "'%s' has \"%.*s\", which '%s' rules out",
                     parameter, (int)size_min(text.size, 200), text.data, other);
}

static bool check_no_bad_word(const Builder *builder, const char *parameter, Span text)
{
    return phrases_count_in(&builder->constraints->bad_words, text) == 0 ||
           refuse_clash(builder, parameter, text, "bad_words");
}

static bool check_no_stop(const Builder *builder, const char *parameter, Span text)
{
    AutomatonScan scan = {0};
    if (builder->constraints->stops)
        automaton_scan(builder->constraints->stops, &scan, text);
    return !scan.found || refuse_clash(builder, parameter, text, "stop");
}

static size_t last_space_end(Span text)
{
    const char *space = memrchr(text.data, ' ', text.size);
    return space ? (size_t)(space - text.data) + 1 : 0;
}

/* Many tokenizers write a space only with the word after it. The last word, said again, shows
 * whether this one does. */
static bool restore_final_space(Builder *builder)
{
    TargetEncoder *encoder = &builder->encoder;
    const Span prefix = builder->prefix;
    Buffer longer = {0};
    buffer_printf(&longer, "%s %s", prefix.data, prefix.data + last_space_end(prefix));
    Tokenization tokenization;
    Span written;
    const bool ok =
        buffer_check(&longer, builder->err) &&
        target_encode(encoder, (Span){longer.data, longer.size}, &tokenization, builder->err) &&
        target_decode(encoder, tokenization.tokens, tokenization.count, &written, builder->err);
    if (ok && span_starts_with(written, (Span){longer.data, prefix.size + 1}))
        builder->prefix = span_slice(written, 0, prefix.size + 1);
    buffer_free(&longer);
    return ok;
}

static bool ends_with_space(Span text)
{
    return spaces_start(text, 0, text.size) < text.size;
}

static bool read_prefix(Builder *builder)
{
    Constraints *constraints = builder->constraints;
    const char *prefix = builder->options->target_prefix;
    if (!prefix)
        return true;
    builder->encoder.follows_text = constraints->starts_with_space;
    if (!target_tokenize(&builder->encoder, "target_prefix", span_of(prefix), &constraints->prefix,
                         &builder->prefix, builder->err))
        return false;
    const bool lost_space = ends_with_space(span_of(prefix)) && builder->prefix.size > 0 &&
                            !ends_with_space(builder->prefix);
    if (lost_space && !restore_final_space(builder))
        return false;
    constraints->prefix_size = builder->prefix.size;
    constraints->prefix_space_end = last_space_end(builder->prefix);
    return check_no_bad_word(builder, "target_prefix", builder->prefix);
}

static bool read_glossary(Builder *builder)
{
    Glossary *glossary = &builder->constraints->glossary;
    builder->encoder.follows_text = false;
    if (!glossary_read(glossary, &builder->options->force_words, &builder->encoder, builder->err))
        return false;
    for (size_t i = 0; i < glossary->count; i++) {
        if (!check_no_bad_word(builder, "force_words", glossary->texts[i]) ||
            !check_no_stop(builder, "force_words", glossary->texts[i]))
            return false;
    }
    return true;
}

static bool meets_the_rest(const Builder *builder, Span choice)
{
    const Constraints *constraints = builder->constraints;
    const Glossary *glossary = &constraints->glossary;
    return span_starts_with(choice, builder->prefix) &&
           phrases_count_in(&constraints->bad_words, choice) == 0 &&
           phrases_count_in(&glossary->phrases, choice) == glossary->count;
}

static bool check_no_eos(const Builder *builder, const Tokenization *choice, Span text)
{
    for (size_t i = 0; i < choice->count; i++) {
        if (token_list_has(&builder->options->eos_token_id, choice->tokens[i]))
            return refuse_clash(builder, "choices", text, "eos_token_id");
    }
    return true;
}

static bool read_choices(Builder *builder)
{
    Constraints *constraints = builder->constraints;
    const TextList *listed = &builder->options->choices;
    if (listed->count == 0)
        return true;
    if (builder->options->eos_token_id.count == 0)
        return error_set(builder->err, ERR_INVALID, "'choices' needs an 'eos_token_id' to end one");
    Tokenization *kept =
        arena_alloc(&constraints->arena, listed->count, sizeof *kept, builder->err);
    if (!kept)
        return false;
    size_t count = 0;
    size_t longest = 0;
    builder->encoder.follows_text = constraints->starts_with_space;
    const cJSON *item = listed->first;
    for (size_t i = 0; i < listed->count; i++, item = item->next) {
        Span text;
        if (!target_tokenize(&builder->encoder, "choices", span_of(item->valuestring), &kept[count],
                             &text, builder->err))
            return false;
        if (!meets_the_rest(builder, text))
            continue;
        if (!check_no_stop(builder, "choices", span_from(text, builder->prefix.size)) ||
            !check_no_eos(builder, &kept[count], text))
            return false;
        longest = size_max(longest, kept[count++].count);
    }
    *constraints = (Constraints){.arena = constraints->arena,
                                 .choices = token_trie_build(kept, count),
                                 .longest_choice = longest,
                                 .starts_with_space = constraints->starts_with_space};
    return count > 0 ||
           error_set(builder->err, ERR_INVALID,
                     "none of 'choices' meets 'target_prefix', 'force_words' and 'bad_words'");
}

static bool starts_with_space(const GenerationOptions *options)
{
    if (options->target_prefix && *options->target_prefix)
        return *options->target_prefix == ' ';
    const cJSON *item = options->choices.first;
    for (size_t i = 0; i < options->choices.count; i++, item = item->next) {
        if (*item->valuestring != ' ' && *item->valuestring != 0)
            return false;
    }
    return true;
}

static void fit_options(const Constraints *constraints, GenerationOptions *options)
{
    if (constraints->glossary.count > 0)
        options->num_beams = size_max(options_width(options), GLOSSARY_LEAST_BEAMS);
    /* A checkpoint's own rules for free text would ban outputs that are short, or repeat. */
    if (constraints->choices.begin || constraints->grammar.parameter) {
        options->min_new_tokens = options->no_repeat_ngram_size =
            options->encoder_no_repeat_ngram_size = 0;
        options->ignore_eos = false;
    }
}

bool constraints_read(Constraints *constraints, GenerationOptions *options,
                      const Tokenizer *tokenizer, size_t vocabulary, bool has_prompt, Error *err)
{
    const char *whole = options_whole_output_constraint(options);
    if (!whole && options->bad_words.count == 0)
        return true;
    if (!tokenizer)
        return error_set(err, ERR_INVALID, "'%s' needs a tokenizer, and this model has none",
                         whole ? whole : "bad_words");
    constraints->tokenizer = tokenizer;
    constraints->starts_with_space = has_prompt && starts_with_space(options);
    Builder builder = {
        .constraints = constraints,
        .options = options,
        .encoder = {.tokenizer = tokenizer, .vocabulary = vocabulary, .arena = &constraints->arena},
        .prefix = span_of(""),
        .err = err};
    const bool ok =
        grammar_read(&constraints->grammar, options, tokenizer, &constraints->arena, err) &&
        read_stops(&builder) && read_bad_words(&builder) && read_prefix(&builder) &&
        read_glossary(&builder) && read_choices(&builder);
    target_encoder_free(&builder.encoder);
    fit_options(constraints, options);
    return ok;
}

void constraints_free(Constraints *constraints)
{
    grammar_free(&constraints->grammar);
    arena_free(&constraints->arena);
}

size_t constraints_given_tokens(const Constraints *constraints, const GenerationOptions *options,
                                size_t prompt)
{
    const size_t count = constraints->prefix.count;
    return count > 0 ? count + options_forces_first(options, prompt) : 0;
}

size_t constraints_needed_tokens(const Constraints *constraints, const GenerationOptions *options,
                                 size_t prompt)
{
    const bool has_choices = constraints->choices.begin != NULL;
    if (!has_choices && constraints->glossary.count == 0)
        return 0;
    const size_t text =
        has_choices ? constraints->longest_choice : constraints->glossary.most_tokens;
    return options_forces_first(options, prompt) + text +
           (has_choices || options->forced_eos_token_id.count > 0);
}
