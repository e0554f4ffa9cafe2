#include "engine/jobs/translate/tries/attempt.h"

#include <utf8proc.h>

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/sizes.h"

enum {
    /* Models learn from single sentences, and drop clauses from those far longer than most. */
    MOST_SENTENCE_TOKENS = 100,
    MOST_SENTENCE_ATOMS = 400,
    WIDE_BEAMS = 4,
    UNREPEATED_TOKENS = 4,
};

static size_t wide_beams(const Leg *leg)
{
    const size_t beams = size_max(leg->settings.options.num_beams, WIDE_BEAMS);
    return leg->model->limits.beams > 0 ? size_min(beams, leg->model->limits.beams) : beams;
}

size_t attempt_text_tokens(const Attempt *attempt)
{
    return attempt->source.count - size_min(attempt->leg->frame.count, attempt->source.count);
}

static size_t most_new_tokens(const Attempt *attempt)
{
    return size_min(3 * attempt_text_tokens(attempt) + 12, attempt->leg->most_new_tokens);
}

static bool has_term(const Mask *mask)
{
    for (size_t i = 0; i < mask->slot_count; i++) {
        if (mask->slots[i].atoms.atoms[0].kind == ATOM_TERM)
            return true;
    }
    return false;
}

static bool has_case_to_change(const Mask *mask)
{
    const Span text = mask->text;
    for (size_t at = word_end(text, 0); (at = spaces_end(text, at)) < text.size;) {
        const Span word = span_slice(text, at, word_end(text, at));
        if (is_titled(word))
            return true;
        at += word.size;
    }
    return utf8proc_islower(char_at(text, 0));
}

bool attempt_can_use(const Attempt *attempt, Remedy remedy)
{
    switch (remedy) {
    case REMEDY_RECASE:
        return has_case_to_change(&attempt->mask);
    case REMEDY_HIDE_TERMS:
        return attempt->is_last_leg && has_term(&attempt->mask);
    case REMEDY_RUNNERS_UP:
        return wide_beams(attempt->leg) > 1;
    case REMEDY_FORCE: /* it may find nothing, which would leave a pipeline's step with no output */
        return !model_pipeline(attempt->leg->model) && attempt->mask.slot_count > 0 &&
               wide_beams(attempt->leg) >= GLOSSARY_LEAST_BEAMS;
    default:
        return true;
    }
}

/* Leaves the constraints as they are if the model cannot write the stand-ins, or has no room. */
static bool force_stand_ins(Attempt *attempt, Error *err)
{
    const Mask *mask = &attempt->mask;
    Alphabet *writable = &attempt->leg->writable;
    cJSON *items = arena_alloc(attempt->arena, mask->slot_count, sizeof *items, err);
    Constraints *forcing = arena_copy(attempt->arena, attempt->constraints, sizeof *forcing, err);
    if (!items || !forcing)
        return false;
    for (size_t i = 0; i < mask->slot_count; i++) {
        bool spells;
        if (!alphabet_spells(writable, mask->slots[i].stand_in, &spells, err))
            return false;
        if (!spells)
            return true;
        items[i] =
            (cJSON){.next = items + i + 1, .valuestring = (char *)mask->slots[i].stand_in.data};
    }
    forcing->tokenizer = writable->encoder.tokenizer;
    if (!glossary_read(&forcing->glossary, &(TextList){items, mask->slot_count}, &writable->encoder,
                       err))
        return false;
    if (constraints_needed_tokens(forcing, attempt->options, 1) <= most_new_tokens(attempt))
        attempt->constraints = forcing;
    return true;
}

static bool ban_misspellings(const Attempt *attempt, TokenList *banned, Error *err)
{
    const TokenList *more = &attempt->misspellings;
    Token *ids = arena_alloc(attempt->arena, banned->count + more->count, sizeof *ids, err);
    if (!ids)
        return false;
    for (size_t i = 0; i < banned->count + more->count; i++)
        ids[i] = i < banned->count ? banned->ids[i] : more->ids[i - banned->count];
    *banned = (TokenList){.ids = ids, .count = banned->count + more->count};
    return true;
}

/* The copies borrow the leg's lists. */
static bool apply_remedies(Attempt *attempt, Error *err)
{
    const unsigned remedies = attempt->remedies;
    attempt->options = &attempt->leg->settings.options;
    attempt->constraints = &attempt->leg->settings.constraints;
    if (remedies == REMEDY_NONE)
        return true;
    GenerationOptions *options = arena_copy(attempt->arena, attempt->options, sizeof *options, err);
    if (!options)
        return false;
    attempt->options = options;
    if (remedies & (REMEDY_RUNNERS_UP | REMEDY_FORCE))
        options->num_return_sequences = options->num_beams = wide_beams(attempt->leg);
    if (remedies & REMEDY_NO_REPEATS)
        options->no_repeat_ngram_size = UNREPEATED_TOKENS;
    return (!(remedies & REMEDY_BAN_UNKNOWN) ||
            ban_misspellings(attempt, &options->bad_words_ids, err)) &&
           (!(remedies & REMEDY_FORCE) || force_stand_ins(attempt, err));
}

static bool tokenize(Attempt *attempt, Fault *fault, Error *err)
{
    TokenList tokens = {0};
    bool is_plain = false;
    const bool ok = leg_encode(attempt->leg, attempt->mask.text, &tokens, &is_plain, err) &&
                    (attempt->source.ids =
                         arena_copy(attempt->arena, tokens.ids, tokens.count * sizeof(Token), err));
    attempt->source.count = tokens.count;
    mem_free(tokens.ids);

    const bool fits = attempt_text_tokens(attempt) <= MOST_SENTENCE_TOKENS &&
                      attempt->source.count <= attempt->leg->settings.generator->max_input_tokens;
    *fault = !fits                                          ? FAULT_OVERSIZED
             : is_plain && attempt_text_tokens(attempt) > 0 ? FAULT_NONE
                                                            : FAULT_UNREADABLE;
    return ok;
}

bool attempt_prepare(Attempt *attempt, Wording wording, Fault *fault, Error *err)
{
    *fault = FAULT_OVERSIZED;
    if (wording.count > MOST_SENTENCE_ATOMS)
        return true;
    const MaskOptions options = {.remedies = attempt->remedies,
                                 .terms = attempt->is_last_leg ? &attempt->protector->terms : NULL,
                                 .readable = &attempt->leg->readable,
                                 .arena = attempt->arena};
    return mask_make(wording, &options, &attempt->mask, err) && tokenize(attempt, fault, err) &&
           (*fault != FAULT_NONE || apply_remedies(attempt, err));
}

/* Each try draws noise of its own, which does not depend on the order in which tries run. */
static uint64_t seed_of(const Attempt *attempt)
{
    uint64_t seed = attempt->options->seed + attempt->remedies;
    for (size_t i = 0; attempt->options->do_sample && i < attempt->source.count; i++)
        seed = random_next(&(Random){seed + (uint64_t)attempt->source.ids[i]});
    return seed;
}

void attempt_describe(const Attempt *attempt, Work *work)
{
    const Leg *leg = attempt->leg;
    const size_t length = attempt->source.count;
    work->spec = (SearchSpec){.options = attempt->options,
                              .constraints = attempt->constraints,
                              .vocabulary = leg->settings.generator->vocabulary,
                              .scores_are_final = leg->settings.generator->scores_are_final,
                              .prompt = &leg->decoder_start,
                              .prompt_length = 1,
                              .source = attempt->source.ids,
                              .source_length = length,
                              .max_new_tokens = most_new_tokens(attempt),
                              .seed = seed_of(attempt),
                              .may_find_nothing = attempt->remedies & REMEDY_FORCE};
    work->likely_tokens = length + size_min(work->spec.max_new_tokens, 2 * length);
    work->wants = attempt->mask.mark_count > 0 ? WANT_CROSS_ATTENTION : 0;
}
