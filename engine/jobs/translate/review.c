/* Reads a search's results as text, and finds what is wrong with them. */
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/jobs/translate/attempt.h"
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
    const size_t first = options_forces_first(review->attempt->options, 1);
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

/* Models like to end a heading with a stop, and start in lower case if they lack the capital. */
static bool tidy(Review *review, Span *out)
{
    const Span source = span_trim(review->attempt->mask.text);
    Span target = span_trim(text_of(&review->text));
    if (last_char(target) == '.' &&
        span_find(source, source.size - size_min(source.size, 3), span_of(".")) == source.size)
        target = span_trim(span_slice(target, 0, target.size - 1));

    const Mask *mask = &review->attempt->mask;
    const Span word = span_slice(target, 0, word_end(target, 0));
    const bool starts_with_slot = mask->slot_count > 0 && mask->slots[0].at == 0;
    const bool wants_capital =
        target.size > 0 && !starts_with_slot && utf8proc_isupper(char_at(source, 0)) &&
        utf8proc_islower(char_at(target, 0)) && span_find(source, 0, word) == source.size;
    const size_t changed = wants_capital ? char_end(target, 0) : 0;
    Buffer tidied = {0};
    append_recased(&tidied, span_slice(target, 0, changed), utf8proc_toupper);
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

    bool is_invented;
    pair->target = (TokenizedText){.tokens = found.tokens, .token_count = found.length};
    if (!tidy(review, &pair->target.text) ||
        !find_invented(review, pair->target.text, &is_invented))
        return false;
    const Span target = pair->target.text;
    if (span_find(target, 0, span_of("\uFFFD")) < target.size)
        review->fault = FAULT_UNSPELLED;
    else if (!(review->fault = fault_in_text(attempt->mask.text, target)))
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
    *fault = FAULT_CUT;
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
