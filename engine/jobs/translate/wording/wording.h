/* A sentence, or a part of one, as a list of its words, spaces, marks and protected spans. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/buffer.h"
#include "engine/text/span.h"

typedef enum {
    /* A model reads these. */
    ATOM_WORD, /* or one character, in a script that has no spaces */
    ATOM_NUMBER,
    ATOM_PUNCTUATION,
    ATOM_SPACE,

    /* It reads stand-ins for these. */
    ATOM_KEPT,
    ATOM_ARGUMENT, /* kept in its order among its like, as "%s" must be */
    ATOM_SIGN,     /* kept, and no part of the grammar at a sentence's edge: an emoji, a bullet */
    ATOM_TERM,     /* of the glossary */

    /* It does not see these. */
    ATOM_OPEN,
    ATOM_CLOSE,
    ATOM_POINT,
} AtomKind;

typedef struct {
    Span text;     /* borrowed; a term's is the source's */
    uint32_t id;   /* a term's number; or which of its sentence's Inlines it is, from 1; or 0 */
    uint8_t kind;  /* an AtomKind */
    uint8_t fault; /* the Fault for which it is still in the source's language, or 0 */
} Atom;

typedef struct {
    const Atom *atoms;
    size_t count;
} Wording;

static inline bool atom_is_protected(Atom atom)
{
    return atom.kind >= ATOM_KEPT && atom.kind <= ATOM_TERM;
}

static inline bool atom_is_mark(Atom atom)
{
    return atom.kind >= ATOM_OPEN;
}

/* Whether it is punctuation, and one of these characters. */
bool atom_is_one_of(Atom atom, const char *characters);

static inline Wording wording_slice(Wording wording, size_t first, size_t end)
{
    return (Wording){wording.atoms + first, end - first};
}

/* Whether there is anything to translate. A lone Latin letter is taken for a name. */
bool wording_has_words(Wording wording);

/* A soft hyphen only says where a line may break, and a model is not shown it. */
#define SOFT_HYPHEN "\u00AD"

static inline Span before_soft_hyphen(Span text)
{
    return span_slice(text, 0, span_find(text, 0, span_of(SOFT_HYPHEN)));
}

static inline Span after_soft_hyphen(Span text, Span before)
{
    return span_from(text, before.size < text.size ? before.size + strlen(SOFT_HYPHEN) : text.size);
}

/* These build a wording in a buffer. */
void wording_add(Buffer *atoms, Atom atom);
void wording_add_all(Buffer *atoms, Wording wording);
void wording_add_text(Buffer *atoms, Span text);

static inline Wording wording_in(const Buffer *atoms)
{
    return (Wording){(const Atom *)atoms->data, atoms->size / sizeof(Atom)};
}

/* Copies the buffer's atoms to the arena, and frees it, even if this fails. */
bool wording_finish(Buffer *atoms, Arena *arena, Wording *out, Error *err);
