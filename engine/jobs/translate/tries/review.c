/* Reads a search's results as text, and finds what is wrong with them. */
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/jobs/translate/tries/attempt.h"
#include "engine/text/match/phrases.h"

typedef struct {
    Attempt *attempt;
    Hypothesis found;
    Buffer text;
    Fault fault;
    Error *err;
} Review;

static Span text_of(const Buffer *buffer)
{
    return (Span){buffer_text(buffer), buffer->size};
}

static int32_t last_char(Span text)
{
    return text.size > 0 ? char_at(text, char_start(text, text.size)) : 0;
}

/* Notes, for the next try to ban, a special token and the rest of the word that it spoils. */
static bool note_misspelling(Review *review, size_t index)
{
    Attempt *attempt = review->attempt;
    review->fault = FAULT_UNSPELLED;
    if (attempt->remedies & REMEDY_BAN_UNKNOWN)
        return true;
    const Token *at = review->found.tokens + index;
    const bool is_within = index > 0 && index + 2 < review->found.length;
    const Token words[] = {*at, NO_TOKEN, is_within ? at[-1] : *at, is_within ? at[1] : *at,
                           NO_TOKEN};
    attempt->misspellings =
        (TokenList){.ids = arena_copy(attempt->arena, words, sizeof words, review->err),
                    .count = COUNT_OF(words)};
    return attempt->misspellings.ids != NULL;
}

/* Appends the text that follows a special token, after the capital that it stands for. */
static bool add_after_special(Review *review, size_t index, Span rest)
{
    int32_t capital = 0;
    if (!char_joins_words(last_char(text_of(&review->text))) &&
        !alphabet_missing_capital(&review->attempt->leg->writable, rest, &capital, review->err))
        return false;
    if (capital == 0)
        return note_misspelling(review, index);
    utf8proc_uint8_t bytes[4];
    buffer_append(&review->text, bytes, (size_t)utf8proc_encode_char(capital, bytes));
    buffer_append(&review->text, rest.data, rest.size);
    return true;
}

static bool decode(Review *review)
{
    const Tokenizer *tokenizer = review->attempt->leg->writable.encoder.tokenizer;
    const Token *tokens = review->found.tokens;
    const GenerationOptions *options = review->attempt->options;
    const size_t first = options_forces_first(options, 1) || tokens[0] == options->bos_token_id;
    const size_t count = review->found.length - 1; /* without its EOS */
    TextStream *stream = text_stream_open(tokenizer, review->err);
    Buffer run = {0};
    bool ok = stream != NULL;
    for (size_t start = first, end; ok && !review->fault && start <= count; start = end + 1) {
        for (end = start; end < count && !tokenizer_is_special(tokenizer, tokens[end]);)
            end++;
        buffer_resize(&run, 0);
        text_stream_restart(stream, start > first);
        ok = text_stream_push(stream, tokens + start, end - start, true,
                              start > first ? &run : &review->text, review->err) &&
             (start == first || add_after_special(review, start - 1, text_of(&run)));
    }
    buffer_free(&run);
    text_stream_close(stream);
    return ok && buffer_check(&review->text, review->err);
}

/* A model starts in lower case where it lacks the capital, and starts a later clause as it would a
 * sentence. Short words are seldom names or German nouns. Gives NULL if the case is right. */
static CaseChange *first_letter_change(const Attempt *attempt, Span source, Span target)
{
    enum {
        LONGEST_SMALL_WORD = 4
    };
    const Span word = span_slice(target, 0, word_end(target, 0));
    const bool starts_with_slot = attempt->mask.slot_count > 0 && attempt->mask.slots[0].at == 0;
    if (word.size == 0 || starts_with_slot || span_find(source, 0, word) < source.size)
        return NULL;
    if (utf8proc_isupper(char_at(source, 0)))
        return utf8proc_islower(char_at(word, 0)) ? utf8proc_toupper : NULL;
    const bool is_small = word.size <= LONGEST_SMALL_WORD && char_end(word, 0) < word.size &&
                          utf8proc_islower(char_at(word, char_end(word, 0)));
    return attempt->continues && is_small ? utf8proc_tolower : NULL;
}

static bool tidy(Review *review, Span source, Span *out)
{
    /* Models like to end a heading, or a clause, with a stop. */
    Span target = span_trim(text_of(&review->text));
    if (last_char(target) == '.' && char_joins_words(last_char(source)))
        target = span_trim(span_slice(target, 0, target.size - 1));

    CaseChange *change = first_letter_change(review->attempt, source, target);
    const size_t changed = change ? char_end(target, 0) : 0;
    Buffer tidied = {0};
    append_recased(&tidied, span_slice(target, 0, changed), change);
    buffer_append(&tidied, target.data + changed, target.size - changed);
    out->size = tidied.size;
    const bool ok =
        buffer_check(&tidied, review->err) &&
        (out->data = arena_copy(review->attempt->arena, tidied.data, tidied.size, review->err));
    buffer_free(&tidied);
    return ok;
}

/* In a format string, even a lone percent sign would be a placeholder. */
static bool find_invented(const Review *review, Span target, bool *out)
{
    const Mask *mask = &review->attempt->mask;
    bool is_format = false;
    for (size_t i = 0; i < mask->inner.count; i++)
        is_format |= mask->inner.atoms[i].kind == ATOM_ARGUMENT;
    *out = is_format && memchr(target.data, '%', target.size) &&
           !memchr(mask->text.data, '%', mask->text.size);
    return *out ||
           protector_finds_placeholder(review->attempt->protector, target, out, review->err);
}

static bool has_room_for_pairs(const Mask *mask, Span target)
{
    size_t characters = 0;
    for (size_t at = 0; at < target.size; at = char_end(target, at))
        characters += !char_is_space(char_at(target, at));
    return characters >= mask->mark_count / 2;
}

static bool check(Review *review, SentencePair *pair, Anchor *anchors)
{
    const Attempt *attempt = review->attempt;
    const Hypothesis found = review->found;
    if (has_loop(&attempt->source, found.tokens, found.length))
        review->fault = FAULT_LOOP;
    else if (found.finish_reason != FINISH_EOS)
        review->fault = FAULT_CUT;
    else if (!decode(review))
        return false;
    if (review->fault)
        return true;

    const Span source = span_trim(attempt->mask.text);
    Span target;
    bool is_invented;
    if (!tidy(review, source, &target) || !find_invented(review, target, &is_invented))
        return false;
    pair->target = (TokenizedText){target, found.tokens, found.length};
    const bool is_strict = !attempt->remedies && found.length < attempt_text_tokens(attempt);
    if (span_find(target, 0, span_of("\uFFFD")) < target.size)
        review->fault = FAULT_UNSPELLED;
    else if ((!attempt->remedies && loses_number(source, target)) ||
             !has_room_for_pairs(&attempt->mask, target))
        review->fault = FAULT_SHORT;
    else if (!(review->fault = fault_in_text(source, target, is_strict)))
        review->fault =
            is_invented ? FAULT_INVENTED : mask_find_stand_ins(&attempt->mask, target, anchors);
    return true;
}

bool attempt_review(Attempt *attempt, const Work *work, Wording *out, Fault *fault, Error *err)
{
    const Mask *mask = &attempt->mask;
    Anchor *anchors = arena_alloc(attempt->arena, mask->slot_count, sizeof *anchors, err);
    SentencePair pair = {.source = {mask->text, attempt->source.ids, attempt->source.count},
                         .tokenizer = attempt->leg->settings.generator->tokenizer,
                         .attention = work->attention,
                         .anchors = anchors,
                         .anchor_count = mask->slot_count};
    *fault = FAULT_SPAN; /* if it was forced to write them, and found no way */
    for (size_t rank = 0; anchors && rank < search_result_count(work->search); rank++) {
        Review review = {
            .attempt = attempt, .found = search_result(work->search, rank), .err = err};
        const bool ok = check(&review, &pair, anchors);
        buffer_free(&review.text);
        if (rank == 0 || !review.fault)
            *fault = review.fault;
        if (!ok || !review.fault)
            return ok && mask_restore(mask, &pair, attempt->arena, out, err);
        pair.attention = (CrossAttention){0}; /* it is the best result's */
    }
    return anchors != NULL;
}
