#include "engine/search/constraints/tracker.h"

enum {
    MOST_TRIED_AFRESH = 64 /* a top-k up to this is not worth remembering tries for */
};

bool tracker_init(Tracker *tracker, const SearchSpec *spec, Arena *arena, Error *err)
{
    const Constraints *constraints = tracker->constraints = spec->constraints;
    if (!constraints->stops && !constraints->bad_words.automaton &&
        constraints->glossary.count == 0 && constraints->prefix_space_end == 0 &&
        !constraints->grammar.parameter)
        return true;
    const size_t width = options_width(spec->options);
    RowText *texts = arena_alloc(arena, 2 * width, sizeof *texts, err);
    if (!texts)
        return false;
    *tracker = (Tracker){
        .constraints = constraints, .width = width, .live = texts, .spare = texts + width};
    for (RowText *text = texts; text < texts + 2 * width; text++) {
        text->scans.stop = constraints_stop_scan(constraints);
        text->stream = text_stream_open(constraints->tokenizer, err);
        if (!text->stream)
            return false;
        text_stream_mark_unknown(text->stream);
        text_stream_restart(text->stream, spec->follows_text);
        text->filler.texts = spec->unknown_texts;
        if (!constraints->grammar.parameter)
            continue;
        text->parse = arena_alloc_aligned(arena, sizeof *text->parse, err);
        if (!text->parse)
            return false;
        parse_start(&constraints->grammar, text->parse);
    }
    if (!spec->options->do_sample || spec->options->top_k <= MOST_TRIED_AFRESH ||
        constraints->grammar.parameter)
        return true;
    tracker->harmless = arena_alloc(arena, spec->vocabulary, sizeof *tracker->harmless, err);
    return tracker->harmless != NULL;
}

void tracker_free(Tracker *tracker)
{
    for (size_t i = 0; i < 2 * tracker->width; i++) {
        RowText *text = i % 2 ? &tracker->live[i / 2] : &tracker->spare[i / 2];
        text_stream_close(text->stream);
        unknown_filler_free(&text->filler);
        buffer_free(&text->fresh);
        if (text->parse)
            parse_free(text->parse);
    }
}

/* Makes the fresh text what the user would get, going on from `before`. */
static void fill_unknown(RowText *text, const UnknownFiller *before, bool last)
{
    if (!before->texts)
        return;
    unknown_filler_copy(&text->filler, before);
    unknown_filler_pass(&text->filler, &text->fresh, 0, last, NULL, NULL);
    text->failed |= text->fresh.failed;
}

/* With `last`, `to` also reads the text that a later token could change. */
static void read_on(const Constraints *constraints, RowText *to, const RowText *from, Token token,
                    bool last)
{
    Error unreported;
    text_stream_copy(to->stream, from->stream);
    buffer_resize(&to->fresh, 0);
    to->failed |= !text_stream_push(to->stream, &token, 1, last, &to->fresh, &unreported);
    fill_unknown(to, &from->filler, last);
    const Span fresh = {to->fresh.data, to->fresh.size};
    to->scans = from->scans;
    to->scans.size += fresh.size;
    const size_t space_end = constraints->prefix_space_end;
    if (from->scans.size < space_end && space_end <= to->scans.size)
        to->scans.spoils_prefix = fresh.data[space_end - from->scans.size - 1] != ' ';
    if (constraints->stops)
        automaton_scan(constraints->stops, &to->scans.stop, fresh);
    phrases_scan(&constraints->bad_words, &to->scans.bad, fresh);
    phrases_scan(&constraints->glossary.phrases, &to->scans.forced, fresh);
}

/* Reads the text as if it ended after the token, and sets `to->progress`. */
static void look_ahead(const Constraints *constraints, RowText *to, const RowText *from,
                       Token token)
{
    const Glossary *glossary = &constraints->glossary;
    read_on(constraints, to, from, token, true);
    if (glossary->count == 0)
        return;
    to->progress.met = to->scans.forced;
    phrases_end(&glossary->phrases, &to->progress.met);
    glossary_follow(glossary, &from->progress, token, &to->progress);
}

/* A stop string cuts the text, perhaps before what was settled, so what is left is read afresh. */
static Verdict judge_stopped(RowText *trial, const Beam *beam, Token token)
{
    const Constraints *constraints = beam->spec->constraints;
    if (!constraints->bad_words.automaton && constraints->glossary.count == 0)
        return (Verdict){.may_end = true};
    Error unreported;
    buffer_resize(&trial->fresh, 0);
    text_stream_restart(trial->stream, beam->spec->follows_text);
    trial->failed |= !text_stream_push(trial->stream, beam_output(beam), beam_steps(beam), false,
                                       &trial->fresh, &unreported) ||
                     !text_stream_push(trial->stream, &token, 1, true, &trial->fresh, &unreported);
    fill_unknown(trial, &(UnknownFiller){.texts = beam->spec->unknown_texts}, true);
    const Span left = {trial->fresh.data, trial->failed ? 0 : trial->scans.stop.first};
    const bool has_bad_word = phrases_count_in(&constraints->bad_words, left) > 0;
    const size_t met = phrases_count_in(&constraints->glossary.phrases, left);
    return (Verdict){.is_banned = has_bad_word,
                     .may_end = !has_bad_word && met == constraints->glossary.count,
                     .progress = (float)met};
}

/* A token that ends on a bad word is banned too: the model would mostly mean that word, and then
 * have to garble it. Only a forced phrase is known to go on. */
static Verdict judge_unstopped(const Tracker *tracker, size_t row, Token token)
{
    const Constraints *constraints = tracker->constraints;
    RowText *trial = &tracker->spare[row];
    PhraseScan *bad = &trial->scans.bad;
    const bool has_bad_word = bad->found_count > 0;
    phrases_end(&constraints->bad_words, bad);
    const bool is_clean = bad->found_count == 0;
    if (is_clean && tracker->harmless && !trial->failed)
        tracker->harmless[token] |= tracker->live[row].context;
    const Progress *progress = &trial->progress;
    return (Verdict){.is_banned = has_bad_word || (!is_clean && !progress->nearest),
                     .may_end =
                         is_clean && progress->met.found_count == constraints->glossary.count,
                     .progress = glossary_measure(progress)};
}

/* Makes `to` parse the text of `from`, and then its own fresh text. */
static bool parse_on(const Grammar *grammar, RowText *to, const RowText *from)
{
    parse_copy(grammar, to->parse, from->parse);
    const bool fits = parse_read(grammar, to->parse, (Span){to->fresh.data, to->fresh.size});
    to->failed |= to->fresh.failed || parse_has_failed(to->parse);
    return fits;
}

/* A token that is forced passes whatever it does. If that is the last, the output is said to be
 * cut. */
static bool is_forced(const Beam *beam, Token token)
{
    const GenerationOptions *options = beam->spec->options;
    if (options_forces_first(options, beam->sequence.length))
        return token == options->forced_bos_token_id;
    return beam_steps(beam) + 1 == beam->spec->max_new_tokens &&
           token_list_has(&options->forced_eos_token_id, token);
}

/* An end needs a whole text. Any other token must add to it, but for a first space that is dropped:
 * one that adds nothing could be repeated for ever. */
static bool keeps_to_grammar(const Tracker *tracker, const Beam *beam, Token token)
{
    const Grammar *grammar = &tracker->constraints->grammar;
    const RowText *text = &tracker->live[beam->row];
    RowText *trial = &tracker->spare[beam->row];
    if (is_forced(beam, token))
        return true;
    const bool ends = token_list_has(&beam->spec->options->eos_token_id, token);
    if (ends) {
        read_on(tracker->constraints, trial, text, token, true);
        return parse_on(grammar, trial, text) && parse_is_whole(grammar, trial->parse);
    }
    if (!tokenizer_spells(tracker->constraints->tokenizer, token))
        return false;
    buffer_resize(&trial->fresh, 0);
    text_stream_append_held(text->stream, &trial->fresh);
    const size_t held = trial->fresh.size;
    read_on(tracker->constraints, trial, text, token, false);
    text_stream_append_held(trial->stream, &trial->fresh);
    const size_t first = options_forces_first(beam->spec->options, beam->spec->prompt_length);
    return (trial->fresh.size > held || beam_steps(beam) == first) &&
           parse_on(grammar, trial, text);
}

size_t tracker_list_next(const Tracker *tracker, const Beam *beam, Token *out)
{
    const Grammar *grammar = &tracker->constraints->grammar;
    const RowText *text = &tracker->live[beam->row];
    RowText *trial = &tracker->spare[beam->row];
    buffer_resize(&trial->fresh, 0);
    text_stream_append_held(text->stream, &trial->fresh);
    const bool drops_space =
        text->scans.size == 0 && trial->fresh.size == 0 && !beam->spec->follows_text;
    if (!parse_on(grammar, trial, text))
        return 0;
    const size_t count =
        parse_list_next(grammar, trial->parse, drops_space, beam->spec->vocabulary, out);
    trial->failed |= count == SIZE_MAX;
    return trial->failed ? 0 : count;
}

Verdict tracker_try(const Tracker *tracker, const Beam *beam, Token token)
{
    RowText *trial = &tracker->spare[beam->row];
    if (trial->parse && !keeps_to_grammar(tracker, beam, token))
        return (Verdict){.is_banned = true};
    look_ahead(tracker->constraints, trial, &tracker->live[beam->row], token);
    const bool stops = trial->scans.stop.found && !trial->scans.spoils_prefix;
    Verdict verdict = {.is_banned = true};
    if (stops)
        verdict = judge_stopped(trial, beam, token);
    else if (!trial->scans.spoils_prefix)
        verdict = judge_unstopped(tracker, beam->row, token);
    verdict.finish_reason = rules_finish_reason(beam, token, stops);
    return verdict;
}

static TextContext context_of(const Constraints *constraints, const RowText *text)
{
    const TextScans *scans = &text->scans;
    if (text->filler.texts || !text_stream_is_settled(text->stream) ||
        scans->size < constraints->prefix_size || scans->bad.node != 0 ||
        scans->bad.found_count > 0 || scans->stop.node != 0)
        return CONTEXT_BEGUN;
    return scans->bad.place == AFTER_WORD ? CONTEXT_WORD : CONTEXT_GAP;
}

/* Fails if a row's tries were cut short, and lets each row start afresh. */
static bool settle_work(const Tracker *tracker, Error *err)
{
    for (size_t row = 0; row < tracker->width && tracker->spare->parse; row++) {
        Parse *trial = tracker->spare[row].parse;
        if (parse_is_spent(trial))
            return error_set(err, ERR_INVALID,
                             "'%s' takes too long to check after %zu bytes of text; give it fewer "
                             "ways to match the same text",
                             tracker->constraints->grammar.parameter,
                             tracker->live[row].scans.size);
        trial->work = tracker->live[row].parse->work = 0;
    }
    return true;
}

bool tracker_advance(Tracker *tracker, const Candidates *continuing, Error *err)
{
    const Constraints *constraints = tracker->constraints;
    RowText *next = tracker->spare;
    if (!settle_work(tracker, err))
        return false;
    for (size_t row = 0; row < continuing->count; row++) {
        const Candidate *candidate = &continuing->items[row];
        const RowText *parent = &tracker->live[candidate->row];
        if (constraints->glossary.count > 0)
            look_ahead(constraints, &next[row], parent, candidate->token);
        read_on(constraints, &next[row], parent, candidate->token, false);
        if (parent->parse)
            parse_on(&constraints->grammar, &next[row], parent);
        next[row].context = context_of(constraints, &next[row]);
    }
    tracker->spare = tracker->live;
    tracker->live = next;
    for (size_t row = 0; row < tracker->width; row++) {
        if (next[row].failed)
            return error_set(err, ERR_NO_MEMORY, "out of memory");
    }
    return true;
}
