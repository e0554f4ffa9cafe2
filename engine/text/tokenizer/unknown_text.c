#include "engine/text/tokenizer/unknown_text.h"

#include <strings.h>
#include <utf8proc.h>

#include "engine/text/letters.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

enum {
    MARK_SIZE = sizeof REPLACEMENT_CHAR - 1,
    SIGHT = 32,           /* the bytes to each side of a mark that count */
    LONGEST_TEXT = 256,   /* as a model may write a mark any number of times */
    MOST_READ = 64 << 10, /* of an input, most of which is cut off if it has more */
    NO_MATCH = -1,
};

/* The nearest word on one side of a mark; it may be empty. */
typedef struct {
    Span word;
    bool touches;
} Neighbour;

typedef struct {
    Neighbour left, right;
} Surroundings;

typedef struct {
    Span text;
    size_t at; /* of its mark, in the marked input */
    Surroundings around;
} UnknownText;

struct UnknownTexts {
    size_t count;
    UnknownText items[];
};

static bool is_in_word(Span text, size_t at)
{
    const int32_t code = char_at(text, at);
    return char_is_letter(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

static Neighbour left_of(Span text, size_t mark)
{
    const size_t least = mark > SIGHT ? mark - SIGHT : 0;
    size_t end = mark;
    while (end > least && !is_in_word(text, char_start(text, end)))
        end = char_start(text, end);
    size_t start = end;
    while (start > least && is_in_word(text, char_start(text, start)))
        start = char_start(text, start);
    return (Neighbour){span_slice(text, start, end), start < end && end == mark};
}

static Neighbour right_of(Span text, size_t mark)
{
    const size_t after = mark + MARK_SIZE;
    const size_t most = text.size > after + SIGHT ? after + SIGHT : text.size;
    size_t start = after;
    while (start < most && !is_in_word(text, start))
        start = char_end(text, start);
    size_t end = start;
    while (end < most && is_in_word(text, end))
        end = char_end(text, end);
    return (Neighbour){span_slice(text, start, end), start < end && start == after};
}

/* An input on its way to having a mark for each run of unknown characters. */
typedef struct {
    const Tokenizer *tokenizer;
    UnknownTexts *found; /* with room for one more than `wanted` */
    size_t wanted;
    Buffer marked;
    Buffer run;
    TokenList ids;
    Arena *arena;
    Error *err;
} Marking;

static bool end_run(Marking *marking)
{
    Buffer *run = &marking->run;
    if (run->size == 0 || marking->found->count > marking->wanted)
        return buffer_check(run, marking->err);
    Span text = run->size > LONGEST_TEXT ? span_of(REPLACEMENT_CHAR) : (Span){run->data, run->size};
    text.data = arena_copy(marking->arena, text.data, text.size, marking->err);
    marking->found->items[marking->found->count++] =
        (UnknownText){.text = text, .at = marking->marked.size};
    buffer_append_text(&marking->marked, REPLACEMENT_CHAR);
    buffer_resize(run, 0);
    return text.data != NULL;
}

static bool mark_text(Marking *marking, Span text, int form);

static bool mark_char(Marking *marking, Span character, int form)
{
    TokenList *ids = &marking->ids;
    ids->count = 0;
    if (!tokenizer_encode(marking->tokenizer, character.data, character.size,
                          &(EncodeOptions){.bare = true}, ids, NULL, marking->err))
        return false;
    if (!token_list_has(ids, marking->tokenizer->detokenizer.unknown)) {
        const bool ok = end_run(marking);
        buffer_append(&marking->marked, character.data, character.size);
        return ok;
    }
    /* More than a space and the token: "½" was read as "1⁄2", of which only a part is unknown. */
    if (ids->count > 2 && !(form & UTF8PROC_COMPAT))
        return mark_text(marking, character, form | UTF8PROC_COMPAT);
    buffer_append(&marking->run, character.data, character.size);
    return true;
}

static bool mark_text(Marking *marking, Span text, int form)
{
    Buffer normal = {0};
    bool ok = unicode_normalize(text, form, &normal, marking->err);
    text = (Span){normal.data, normal.size};
    for (size_t at = 0; ok && at < text.size && marking->found->count <= marking->wanted;
         at = char_end(text, at))
        ok = mark_char(marking, span_slice(text, at, char_end(text, at)), form);
    buffer_free(&normal);
    return ok;
}

static bool find_surroundings(const Marking *marking)
{
    const Buffer *marked = &marking->marked;
    const Span kept = {arena_copy(marking->arena, marked->data, marked->size, marking->err),
                       marked->size};
    for (size_t i = 0; kept.data && i < marking->found->count; i++) {
        UnknownText *item = &marking->found->items[i];
        item->around = (Surroundings){left_of(kept, item->at), right_of(kept, item->at)};
    }
    return kept.data != NULL;
}

bool unknown_texts_find(const Tokenizer *tokenizer, Span text, const TokenList *ids, bool is_cut,
                        Arena *arena, const UnknownTexts **out, Error *err)
{
    Marking marking = {.tokenizer = tokenizer, .arena = arena, .err = err};
    for (size_t i = 0; i < ids->count; i++)
        marking.wanted += tokenizer_is_unknown(tokenizer, ids->ids[i]);
    *out = NULL;
    if (marking.wanted == 0)
        return true;
    if (text.size > MOST_READ)
        text.size = char_start(text, MOST_READ + 1);
    UnknownTexts *found = marking.found =
        arena_alloc(arena, 1, sizeof *found + (marking.wanted + 1) * sizeof *found->items, err);
    const bool ok = found && mark_text(&marking, text, UTF8PROC_COMPOSE) && end_run(&marking) &&
                    buffer_check(&marking.marked, err) && find_surroundings(&marking);
    if (ok && (found->count == marking.wanted || (is_cut && found->count > marking.wanted))) {
        found->count = marking.wanted;
        *out = found;
    }
    buffer_free(&marking.marked);
    buffer_free(&marking.run);
    token_list_free(&marking.ids);
    return ok;
}

static bool is_same_word(Span a, Span b)
{
    return a.size > 0 && a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static bool touches_letters(Neighbour side)
{
    return side.touches && char_is_letter(char_at(side.word, 0));
}

/* How strongly the words around an output's mark speak for one of the input's. */
static int evidence(const UnknownText *candidate, Surroundings mark)
{
    enum {
        SAME_WORD = 8,      /* "Dvo?ák" */
        SAME_NEIGHBOUR = 2, /* "? 5" */
        OTHER_SIDE = 1,     /* "500 ?" for "?500" */
    };
    const Surroundings own = candidate->around;
    int score = 0;
    if (is_same_word(own.left.word, mark.left.word))
        score += own.left.touches && mark.left.touches ? SAME_WORD : SAME_NEIGHBOUR;
    if (is_same_word(own.right.word, mark.right.word))
        score += own.right.touches && mark.right.touches ? SAME_WORD : SAME_NEIGHBOUR;
    if (score >= SAME_WORD)
        return score;

    /* The model may be spelling a word of its own, such as "Öffnen" or "À". */
    const bool is_symbol = !char_is_letter(char_at(candidate->text, 0));
    const bool ends_word_alike = is_symbol && touches_letters(own.left);
    const bool is_part_of_word =
        !is_symbol && (touches_letters(own.left) || touches_letters(own.right));
    if (touches_letters(mark.right) || (touches_letters(mark.left) && !ends_word_alike) ||
        is_part_of_word)
        return NO_MATCH;
    if (is_same_word(own.left.word, mark.right.word) ||
        is_same_word(own.right.word, mark.left.word))
        score += OTHER_SIDE;
    return score > 0 || (own.left.word.size == 0) == (mark.left.word.size == 0) ? score : NO_MATCH;
}

/* A guess between two texts could change the meaning unseen, so the mark then stays. */
static Span choose_text(const UnknownTexts *texts, Surroundings mark)
{
    Span chosen = span_of(REPLACEMENT_CHAR);
    int best = NO_MATCH;
    for (const UnknownText *item = texts->items; item < texts->items + texts->count; item++) {
        const int score = evidence(item, mark);
        if (score > best)
            chosen = item->text;
        else if (score == best && !span_equals(chosen, item->text))
            chosen = span_of(REPLACEMENT_CHAR);
        best = score > best ? score : best;
    }
    return chosen;
}

/* Keeps only what a later mark could see. */
static void forget_passed(UnknownFiller *filler)
{
    Buffer *marked = &filler->marked;
    if (filler->passed <= SIGHT)
        return;
    const size_t start = char_start((Span){marked->data, marked->size}, filler->passed - SIGHT + 1);
    memmove(marked->data, marked->data + start, marked->size - start);
    buffer_resize(marked, marked->size - start);
    filler->passed -= start;
}

void unknown_filler_pass(UnknownFiller *filler, Buffer *text, size_t from, bool last,
                         OnFill *on_fill, void *context)
{
    if (!filler->texts)
        return;
    buffer_append(&filler->marked, buffer_text(text) + from, text->size - from);
    buffer_resize(text, from);
    const Span marked = {buffer_text(&filler->marked), filler->marked.size};
    while (filler->passed < marked.size) {
        const size_t mark = span_find(marked, filler->passed, span_of(REPLACEMENT_CHAR));
        buffer_append(text, marked.data + filler->passed, mark - filler->passed);
        filler->passed = mark;
        if (mark == marked.size)
            break;
        const Surroundings around = {left_of(marked, mark), right_of(marked, mark)};
        const Span next = around.right.word;
        if (!last && next.data + next.size == marked.data + marked.size)
            break;
        const Span chosen = choose_text(filler->texts, around);
        if (on_fill)
            on_fill(context, text->size, chosen.size);
        buffer_append(text, chosen.data, chosen.size);
        filler->passed += MARK_SIZE;
    }
    forget_passed(filler);
    text->failed |= filler->marked.failed;
}

void unknown_filler_copy(UnknownFiller *to, const UnknownFiller *from)
{
    to->texts = from->texts;
    buffer_resize(&to->marked, 0);
    if (from->marked.size > 0)
        buffer_append(&to->marked, from->marked.data, from->marked.size);
    to->passed = to->marked.failed ? 0 : from->passed;
}

void unknown_filler_free(UnknownFiller *filler)
{
    buffer_free(&filler->marked);
}
