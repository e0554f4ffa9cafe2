#include "engine/jobs/translate/wording/wording.h"

#include <utf8proc.h>

#include "engine/text/match/phrases.h"

bool atom_is_one_of(Atom atom, const char *characters)
{
    const Span choices = span_of(characters);
    return atom.kind == ATOM_PUNCTUATION && span_find(choices, 0, atom.text) < choices.size;
}

bool wording_has_words(Wording wording)
{
    for (size_t i = 0; i < wording.count; i++) {
        if (wording.atoms[i].kind == ATOM_WORD && wording.atoms[i].text.size > 1)
            return true;
    }
    return false;
}

static bool is_in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

static bool extends_cluster(int32_t code)
{
    return code == 0x00AD || code == 0x200C || code == 0x200D ||
           is_in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

/* The end of a character, with the accents, joiners and soft hyphens that follow it. */
static size_t cluster_end(Span text, size_t at)
{
    do
        at = char_end(text, at);
    while (at < text.size && extends_cluster(char_at(text, at)));
    return at;
}

void wording_add(Buffer *atoms, Atom atom)
{
    buffer_append(atoms, &atom, sizeof atom);
}

void wording_add_all(Buffer *atoms, Wording wording)
{
    buffer_append(atoms, wording.atoms, wording.count * sizeof(Atom));
}

static Atom first_atom(Span text)
{
    size_t end = spaces_end(text, 0);
    if (end > 0)
        return (Atom){{text.data, end}, .kind = ATOM_SPACE};

    const bool is_run = char_joins_words(char_at(text, 0));
    bool has_letter = false;
    do {
        has_letter |=
            is_in_categories(char_at(text, end), UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
        end = cluster_end(text, end);
    } while (is_run && end < text.size && char_joins_words(char_at(text, end)));
    const AtomKind other = is_run ? ATOM_NUMBER : ATOM_PUNCTUATION;
    return (Atom){{text.data, end}, .kind = has_letter ? ATOM_WORD : other};
}

void wording_add_text(Buffer *atoms, Span text)
{
    while (text.size > 0) {
        const Atom atom = first_atom(text);
        wording_add(atoms, atom);
        text = span_from(text, atom.text.size);
    }
}

bool wording_finish(Buffer *atoms, Arena *arena, Wording *out, Error *err)
{
    out->count = wording_in(atoms).count;
    out->atoms = buffer_check(atoms, err) ? arena_copy(arena, atoms->data, atoms->size, err) : NULL;
    buffer_free(atoms);
    return out->atoms != NULL;
}
