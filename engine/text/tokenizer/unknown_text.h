/* Finds what an input's unknown tokens stand for, and puts that where a model copies them. */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef struct UnknownTexts UnknownTexts;

/* `ids` are those of `text`, or with `is_cut` of its start. *out is NULL when they have no unknown
 * token, or it cannot be told which characters are theirs. It borrows only from the arena. */
bool unknown_texts_find(const Tokenizer *tokenizer, Span text, const TokenList *ids, bool is_cut,
                        Arena *arena, const UnknownTexts **out, Error *err);

/* Replaces each U+FFFD of a marked stream, where the words beside it show which text it is. The
 * result does not depend on how the stream was pieced. Starts as {.texts}, which may be NULL. */
typedef struct {
    const UnknownTexts *texts;
    Buffer marked; /* the last of what was passed on, and then what waits for its next word */
    size_t passed;
} UnknownFiller;

/* Hears that the mark at an offset of the text became `size` bytes. */
typedef void OnFill(void *context, size_t at, size_t size);

/* Takes the stream's new bytes, those of `text` after `from`, and leaves in their place what is
 * final: with `last`, all the rest. `on_fill` may be NULL. If memory runs out, `text` fails. */
void unknown_filler_pass(UnknownFiller *filler, Buffer *text, size_t from, bool last,
                         OnFill *on_fill, void *context);

static inline size_t unknown_filler_held_size(const UnknownFiller *filler)
{
    return filler->marked.size - filler->passed;
}

/* Makes `to` go on from where `from` is. */
void unknown_filler_copy(UnknownFiller *to, const UnknownFiller *from);
void unknown_filler_free(UnknownFiller *filler);
