#include "engine/jobs/translate/alignment/words.h"

#include <ctype.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/letters.h"
#include "engine/text/match/phrases.h"

enum {
    MOST_SKIPPED = 48, /* characters of a text and its tokens, where they differ */
    AGREEING = 3,      /* characters that show that they agree again */
};

static GlyphKind kind_at(Span text, size_t at)
{
    const int32_t code = char_at(text, at);
    if (char_is_space(code))
        return GLYPH_SPACE;
    const bool is_within_number = (code == '.' || code == ',') && at > 0 && at + 1 < text.size &&
                                  isdigit((unsigned char)text.data[at - 1]) &&
                                  isdigit((unsigned char)text.data[at + 1]);
    if (char_joins_words(code) || is_within_number)
        return GLYPH_LETTER;
    return char_is_letter(code) ? GLYPH_UNSPACED : GLYPH_SIGN;
}

static size_t anchor_start(const Anchor *anchor, Side side)
{
    return side == SIDE_SOURCE ? anchor->source_start : anchor->target_start;
}

static size_t anchor_end(const Anchor *anchor, Side side)
{
    return side == SIDE_SOURCE ? anchor->source_end : anchor->target_end;
}

/* `anchors` has the one that starts at each byte, if any. */
static size_t glyph_end(Span text, size_t start, const Anchor *const *anchors)
{
    utf8proc_int32_t state = 0;
    size_t last = start;
    size_t end = char_end(text, start);
    while (end < text.size && !anchors[end] &&
           !utf8proc_grapheme_break_stateful(char_at(text, last), char_at(text, end), &state)) {
        last = end;
        end = char_end(text, end);
    }
    return end;
}

static void add_glyph(Words *words, size_t start, size_t end, const Anchor *anchor)
{
    Glyph glyph = {.at = start, .kind = anchor ? GLYPH_LETTER : kind_at(words->text, start)};
    glyph.continues_word = glyph.kind == GLYPH_LETTER && !anchor &&
                           kind_before(words, words->glyph_count) == GLYPH_LETTER &&
                           !words->words[words->word_count - 1].anchor;
    if (glyph.continues_word)
        words->words[words->word_count - 1].text.size += end - start;
    else if (glyph.kind != GLYPH_SPACE)
        words->words[words->word_count++] = (Word){.text = span_slice(words->text, start, end),
                                                   .first_glyph = words->glyph_count,
                                                   .is_sign = glyph.kind == GLYPH_SIGN,
                                                   .anchor = anchor};
    words->glyphs[words->glyph_count++] = glyph;
}

bool words_split(const SentencePair *pair, Side side, Arena *arena, Words *out, Error *err)
{
    const Span text = side == SIDE_SOURCE ? pair->source.text : pair->target.text;
    const Anchor **anchors = arena_alloc(arena, text.size + 1, sizeof(Anchor *), err);
    *out = (Words){.text = text,
                   .glyphs = arena_alloc(arena, text.size + 1, sizeof(Glyph), err),
                   .words = arena_alloc(arena, text.size + 1, sizeof(Word), err)};
    if (!anchors || !out->glyphs || !out->words)
        return false;
    for (const Anchor *anchor = pair->anchors; anchor != pair->anchors + pair->anchor_count;
         anchor++) {
        if (anchor_start(anchor, side) < anchor_end(anchor, side))
            anchors[anchor_start(anchor, side)] = anchor;
    }
    for (size_t at = 0, end; at < text.size; at = end) {
        end = anchors[at] ? anchor_end(anchors[at], side) : glyph_end(text, at, anchors);
        add_glyph(out, at, end, anchors[at]);
    }
    out->glyphs[out->glyph_count] = (Glyph){.at = text.size, .kind = GLYPH_SPACE};
    return true;
}

size_t words_cut_at(const Words *words, size_t at)
{
    size_t cut = 0;
    while (cut < words->glyph_count && words->glyphs[cut].at < at)
        cut++;
    return cut;
}

WordRange words_within(const Words *words, size_t start, size_t end)
{
    WordRange range = {0};
    for (size_t i = 0; i < words->word_count; i++) {
        const size_t at = words->glyphs[words->words[i].first_glyph].at;
        range.first += at + words->words[i].text.size <= start;
        range.end += at < end;
    }
    return range;
}

/* A character that is no space, in lower case, and the number of the word or token that has it. */
typedef struct {
    int32_t code;
    uint32_t owner;
} Letter;

static void append_letters(Buffer *letters, Span text, size_t owner)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const Letter letter = {utf8proc_tolower(char_at(text, at)), (uint32_t)owner};
        if (!char_is_space(letter.code))
            buffer_append(letters, &letter, sizeof letter);
    }
}

/* Letters that are not matched yet. */
typedef struct {
    const Letter *items;
    size_t count;
} Letters;

static Letters letters_in(const Buffer *buffer)
{
    return (Letters){(const Letter *)buffer->data, buffer->size / sizeof(Letter)};
}

static bool end_alike(Letters a, Letters b)
{
    for (size_t i = 1; i <= AGREEING && i <= a.count && i <= b.count; i++) {
        if (a.items[a.count - i].code != b.items[b.count - i].code)
            return false;
    }
    return true;
}

/* Drops the fewest letters after which both end alike, or none if that would take too many. */
static void skip_difference(Letters *a, Letters *b)
{
    for (size_t skipped = 1; skipped <= MOST_SKIPPED; skipped++) {
        for (size_t of_a = 0; of_a <= skipped && of_a < a->count; of_a++) {
            const size_t of_b = skipped - of_a;
            const Letters rest_of_a = {a->items, a->count - of_a};
            const Letters rest_of_b = {b->items, b->count - of_b};
            if (of_b < b->count && end_alike(rest_of_a, rest_of_b)) {
                *a = rest_of_a;
                *b = rest_of_b;
                return;
            }
        }
    }
}

/* From the end, as the tokens may start with a prefix. */
static void match_letters(Letters written, Letters spelled, WordRange *ranges)
{
    while (written.count > 0 && spelled.count > 0) {
        if (written.items[written.count - 1].code != spelled.items[spelled.count - 1].code)
            skip_difference(&written, &spelled);
        const Letter of_word = written.items[--written.count];
        const Letter of_token = spelled.items[--spelled.count];
        WordRange *range = &ranges[of_token.owner];
        if (of_word.code == of_token.code)
            *range = (WordRange){of_word.owner, size_max(range->end, of_word.owner + 1)};
    }
}

WordRange *words_of_tokens(const Words *words, const TokenizedText *tokenized,
                           const Tokenizer *tokenizer, Arena *arena, Error *err)
{
    WordRange *ranges = arena_alloc(arena, tokenized->token_count, sizeof *ranges, err);
    Buffer written = {0}, spelled = {0}, pieces = {0};
    for (size_t i = 0; i < words->word_count; i++)
        append_letters(&written, words->words[i].text, i);
    bool ok = ranges != NULL;
    for (size_t i = 0; ok && i < tokenized->token_count; i++) {
        const size_t start = pieces.size;
        ok = tokenizer_decode(tokenizer, &tokenized->tokens[i], 1, &pieces, err);
        append_letters(&spelled, (Span){buffer_text(&pieces) + start, pieces.size - start}, i);
    }
    ok = ok && buffer_check(&written, err) && buffer_check(&spelled, err);
    if (ok)
        match_letters(letters_in(&written), letters_in(&spelled), ranges);
    buffer_free(&written);
    buffer_free(&spelled);
    buffer_free(&pieces);
    return ok ? ranges : NULL;
}
