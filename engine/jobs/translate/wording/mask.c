#include "engine/jobs/translate/wording/mask.h"

#include <stdio.h>
#include <utf8proc.h>

#include "engine/text/match/phrases.h"

/* Whether the atom at a wording's start, or its end, is better left out of the model's sight. */
static bool is_edge(Wording wording, size_t index, bool is_start)
{
    const Atom atom = wording.atoms[index];
    if (atom.kind == ATOM_SIGN) /* unless it is a number's unit */
        return wording.atoms[is_start ? index + 1 : index - 1].kind != ATOM_NUMBER;
    return atom.kind == ATOM_SPACE || atom_is_mark(atom) ||
           atom_is_one_of(atom, is_start ? ",;:.)]-–—=*|" : ",;:([-–—=*|");
}

/* Follows a mark through a count of the pairs that are open. Gives whether it ends one that is not
 * among them. Going backwards, pairs open at ATOM_CLOSE. */
static bool is_unmatched(Atom atom, AtomKind opening, size_t *depth)
{
    if (atom.kind == opening)
        ++*depth;
    else if (atom.kind == ATOM_OPEN || atom.kind == ATOM_CLOSE) {
        if (*depth == 0)
            return true;
        --*depth;
    }
    return false;
}

/* A pair that starts or ends among the words needs both its marks placed. */
static void find_inner(Wording wording, size_t *first, size_t *end)
{
    for (*first = 0; is_edge(wording, *first, true);)
        ++*first;
    for (*end = wording.count; is_edge(wording, *end - 1, false);)
        --*end;
    size_t unopened = 0, unclosed = 0;
    for (size_t i = *first; i < *end; i++)
        unopened += is_unmatched(wording.atoms[i], ATOM_OPEN, &unclosed);
    for (size_t i = *first, depth = 0; unopened > 0 && i-- > 0;) {
        if (is_unmatched(wording.atoms[i], ATOM_CLOSE, &depth)) {
            *first = i;
            unopened--;
        }
    }
    for (size_t i = *end, depth = 0; unclosed > 0 && i < wording.count; i++) {
        if (is_unmatched(wording.atoms[i], ATOM_OPEN, &depth)) {
            *end = i + 1;
            unclosed--;
        }
    }
}

static bool is_kept(Atom atom)
{
    return atom_is_protected(atom) && atom.kind != ATOM_TERM;
}

/* The end of a kept atom, or of a pair that has such atoms and no words; otherwise `first`. */
static size_t kept_end(Wording wording, size_t first)
{
    bool has_kept = false;
    for (size_t i = first, depth = 0; i < wording.count; i++) {
        const Atom atom = wording.atoms[i];
        if (atom.kind == ATOM_WORD || atom.kind == ATOM_TERM || atom.kind == ATOM_POINT ||
            (atom.kind == ATOM_CLOSE && depth == 0))
            break;
        has_kept |= is_kept(atom);
        depth += atom.kind == ATOM_OPEN;
        depth -= atom.kind == ATOM_CLOSE;
        if (depth == 0)
            return has_kept ? i + 1 : first;
    }
    return first;
}

/* A slot goes on over what is kept right after it, as in "%s:%d", and a sign takes its number. */
static size_t slot_end(Wording wording, size_t first)
{
    if (wording.atoms[first].kind == ATOM_TERM)
        return first + 1;
    size_t end = kept_end(wording, first);
    while (end > first && end < wording.count) {
        const Atom gap = wording.atoms[end];
        const bool is_spaced = gap.kind == ATOM_SPACE;
        const size_t next = end + (is_spaced || atom_is_one_of(gap, ":/.,=@-_+|"));
        const bool takes_number = next < wording.count && wording.atoms[next].kind == ATOM_NUMBER &&
                                  (!is_spaced || wording.atoms[end - 1].kind == ATOM_SIGN);
        const size_t further = takes_number ? next + 1 : kept_end(wording, next);
        if (further == next)
            break;
        end = further;
    }
    return end;
}

static bool is_in_capitals(Wording wording)
{
    enum {
        LEAST_LETTERS = 5 /* fewer are likely an abbreviation */
    };
    size_t capitals = 0;
    for (size_t i = 0; i < wording.count; i++) {
        const Span text = wording.atoms[i].text;
        for (size_t at = 0; wording.atoms[i].kind == ATOM_WORD && at < text.size;
             at = char_end(text, at)) {
            if (utf8proc_category(char_at(text, at)) == UTF8PROC_CATEGORY_LU)
                capitals++;
            else if (utf8proc_category(char_at(text, at)) <= UTF8PROC_CATEGORY_LO)
                return false;
        }
    }
    return capitals >= LEAST_LETTERS;
}

bool is_titled(Span word)
{
    for (size_t at = 0; at < word.size; at = char_end(word, at)) {
        if (utf8proc_isupper(char_at(word, at)) != (at == 0))
            return false;
    }
    return word.size > 1;
}

void append_recased(Buffer *out, Span text, CaseChange *change)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        utf8proc_uint8_t bytes[4];
        if (code == L'ß' && change == utf8proc_toupper)
            buffer_append_text(out, "SS");
        else
            buffer_append(out, bytes, (size_t)utf8proc_encode_char(change(code), bytes));
    }
}

typedef struct {
    const MaskOptions *options;
    Mask *mask;
    Buffer text;
    Buffer slots;
    Buffer marks;
    bool follows_slot; /* with no text between */
    Error *err;
} Masking;

static bool ends_in_word(const Buffer *buffer)
{
    const Span text = {buffer->data, buffer->size};
    return text.size > 0 && char_joins_words(char_at(text, char_start(text, text.size)));
}

/* Parts a stand-in from the word that is about to follow it. */
static void leave_slot(Masking *masking)
{
    if (masking->follows_slot && !masking->slots.failed) {
        ((MaskSlot *)(masking->slots.data + masking->slots.size))[-1].joins_after = true;
        buffer_append_text(&masking->text, " ");
    }
}

/* Recased, a title's "File" goes to lower case, and "GNU" only when all is in capitals. */
static void add_word(Masking *masking, Span word)
{
    Buffer *text = &masking->text;
    const bool is_capitals = masking->mask->is_capitals;
    const bool recases = is_capitals || masking->options->remedies & REMEDY_RECASE;
    const bool is_lowered = is_capitals ? !span_equals(word, span_of("I")) : is_titled(word);
    if (recases && text->size == 0) {
        append_recased(text, span_slice(word, 0, char_end(word, 0)), utf8proc_toupper);
        word = span_from(word, char_end(word, 0));
    }
    while (word.size > 0) {
        const Span part = before_soft_hyphen(word);
        if (recases && is_lowered)
            append_recased(text, part, utf8proc_tolower);
        else
            buffer_append(text, part.data, part.size);
        word = after_soft_hyphen(word, part);
    }
}

static void add_text(Masking *masking, Atom atom)
{
    Buffer *text = &masking->text;
    if (atom.kind != ATOM_SPACE && char_joins_words(char_at(atom.text, 0)))
        leave_slot(masking);
    masking->follows_slot = false;
    if (atom.kind == ATOM_WORD)
        add_word(masking, atom.text);
    else if (atom.kind != ATOM_SPACE)
        buffer_append(text, atom.text.data, atom.text.size);
    else if (text->size > 0 && text->data[text->size - 1] != ' ')
        buffer_append_text(text, " ");
}

/* A term's own translation is the best stand-in, as the words around it then agree with it. Of
 * others, models copy a letter and a number as well as any, and no text looks like that. */
static bool choose_stand_in(Masking *masking, MaskSlot *slot)
{
    const MaskOptions *options = masking->options;
    const Atom first = slot->atoms.atoms[0];
    if (first.kind == ATOM_TERM && options->terms && !(options->remedies & REMEDY_HIDE_TERMS)) {
        bool is_readable;
        slot->stand_in = options->terms->targets[first.id];
        if (!alphabet_spells(options->readable, slot->stand_in, &is_readable, masking->err))
            return false;
        if (is_readable)
            return true;
    }
    char name[24];
    const size_t size =
        (size_t)snprintf(name, sizeof name, "X%zu", masking->slots.size / sizeof *slot + 1);
    slot->stand_in = (Span){arena_copy(options->arena, name, size, masking->err), size};
    return slot->stand_in.data != NULL;
}

static bool add_slot(Masking *masking, Wording atoms)
{
    leave_slot(masking);
    MaskSlot slot = {.atoms = atoms, .joins_before = ends_in_word(&masking->text)};
    for (size_t i = 0; i < atoms.count; i++)
        slot.has_argument |= atoms.atoms[i].kind == ATOM_ARGUMENT;
    if (!choose_stand_in(masking, &slot))
        return false;
    buffer_append_text(&masking->text, slot.joins_before ? " " : "");
    slot.at = masking->text.size;
    buffer_append(&masking->text, slot.stand_in.data, slot.stand_in.size);
    buffer_append(&masking->slots, &slot, sizeof slot);
    masking->follows_slot = true;
    return true;
}

static bool add_inner(Masking *masking)
{
    static const InlineKind kinds[] = {
        [ATOM_OPEN] = INLINE_OPEN, [ATOM_CLOSE] = INLINE_CLOSE, [ATOM_POINT] = INLINE_POINT};
    const Wording inner = masking->mask->inner;
    for (size_t i = 0; i < inner.count;) {
        const Atom atom = inner.atoms[i];
        const size_t end = slot_end(inner, i);
        if (end > i && !add_slot(masking, wording_slice(inner, i, end)))
            return false;
        if (end == i && atom_is_mark(atom))
            buffer_append(&masking->marks, &(Mark){kinds[atom.kind], masking->text.size, i},
                          sizeof(Mark));
        else if (end == i)
            add_text(masking, atom);
        i = end > i ? end : i + 1;
    }
    return true;
}

static const void *keep(Masking *masking, const Buffer *buffer)
{
    return buffer_check(buffer, masking->err)
               ? arena_copy(masking->options->arena, buffer->data, buffer->size, masking->err)
               : NULL;
}

bool mask_make(Wording wording, const MaskOptions *options, Mask *out, Error *err)
{
    size_t first, end;
    find_inner(wording, &first, &end);
    *out = (Mask){.before = wording_slice(wording, 0, first),
                  .inner = wording_slice(wording, first, end),
                  .after = wording_slice(wording, end, wording.count),
                  .is_capitals = is_in_capitals(wording)};
    Masking masking = {.options = options, .mask = out, .err = err};
    const bool ok = add_inner(&masking) && (out->text.data = keep(&masking, &masking.text)) &&
                    (out->slots = keep(&masking, &masking.slots)) &&
                    (out->marks = keep(&masking, &masking.marks));
    out->text.size = masking.text.size;
    out->slot_count = masking.slots.size / sizeof(MaskSlot);
    out->mark_count = masking.marks.size / sizeof(Mark);
    buffer_free(&masking.text);
    buffer_free(&masking.slots);
    buffer_free(&masking.marks);
    return ok;
}
