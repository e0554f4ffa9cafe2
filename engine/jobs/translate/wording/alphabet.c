#include "engine/jobs/translate/wording/alphabet.h"

#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/match/phrases.h"

enum {
    EMOJI_SELECTOR = 0xFE0F
};

/* Where normalising only picks another form of the same letter: scripts from Hebrew on, kana,
 * ligatures and full-width forms. Protecting those would leave ordinary words untranslated. */
static bool may_be_normalised(int32_t code)
{
    return (code >= 0x0590 && code <= 0x1CFF) || (code >= 0x3000 && code <= 0x30FF) ||
           (code >= 0xFB00 && code <= 0xFF9F);
}

/* Normalisers drop the characters that have no shape, and models the pictures. */
static bool is_liable_to_loss(Span text)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        const utf8proc_category_t category = utf8proc_category(code);
        const bool is_picture = (category == UTF8PROC_CATEGORY_SO && code >= 0x2190) ||
                                code == EMOJI_SELECTOR || (code >= 0x1F000 && code <= 0x1FFFF);
        if (is_picture || category >= UTF8PROC_CATEGORY_CC)
            return true;
    }
    return false;
}

/* Tokenizers normalise by about NFKC. Decoding would not tell, as a model's output may have a
 * vocabulary of its own. */
static bool try_spelling(Alphabet *alphabet, Span text, bool *out, Error *err)
{
    TargetEncoder *encoder = &alphabet->encoder;
    const EncodeOptions options = {.bare = true, .target = alphabet->is_target};
    TokenList tokens = {0};
    Span composed, folded;
    const bool ok =
        tokenizer_encode(encoder->tokenizer, text.data, text.size, &options, &tokens, NULL, err) &&
        target_normalize(encoder, text, UTF8PROC_COMPOSE, &composed, err) &&
        target_normalize(encoder, text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT, &folded, err);
    *out = ok && tokens.count > 0 &&
           (may_be_normalised(char_at(text, 0)) ||
            (span_equals(composed, folded) && !is_liable_to_loss(text)));
    for (size_t i = 0; i < tokens.count; i++) {
        if (tokenizer_is_special(encoder->tokenizer, tokens.ids[i]) ||
            (size_t)tokens.ids[i] >= encoder->vocabulary)
            *out = false;
    }
    token_list_free(&tokens);
    return ok;
}

static bool spells_part(Alphabet *alphabet, Span text, bool *out, Error *err)
{
    const int32_t known = string_map_get(&alphabet->known, text.data, text.size);
    *out = known > 0;
    if (known >= 0)
        return true;
    const char *key = arena_copy(alphabet->encoder.arena, text.data, text.size, err);
    return key && try_spelling(alphabet, text, out, err) &&
           string_map_put(&alphabet->known, key, text.size, *out, err);
}

bool alphabet_spells(Alphabet *alphabet, Span text, bool *out, Error *err)
{
    *out = true;
    for (Span part; *out && text.size > 0; text = after_soft_hyphen(text, part)) {
        part = before_soft_hyphen(text);
        if (part.size > 0 && !spells_part(alphabet, part, out, err))
            return false;
    }
    return true;
}

bool alphabet_protect(Alphabet *alphabet, Wording wording, Wording *out, Error *err)
{
    Atom *copy = NULL;
    for (size_t i = 0; i < wording.count; i++) {
        const Atom atom = wording.atoms[i];
        bool spells = true;
        if (atom.kind <= ATOM_PUNCTUATION && !alphabet_spells(alphabet, atom.text, &spells, err))
            return false;
        if (spells)
            continue;
        if (!copy && !(copy = arena_copy(alphabet->encoder.arena, wording.atoms,
                                         wording.count * sizeof *copy, err)))
            return false;
        copy[i].kind = atom.kind == ATOM_PUNCTUATION ? ATOM_SIGN : ATOM_KEPT;
    }
    *out = (Wording){copy ? copy : wording.atoms, wording.count};
    return true;
}

static bool list_word_starts(Alphabet *alphabet, Error *err)
{
    Buffer *list = &alphabet->word_starts;
    buffer_append_text(list, "\n");
    TextStream *stream = text_stream_open(alphabet->encoder.tokenizer, err);
    bool ok = stream != NULL;
    for (Token id = 0; ok && (size_t)id < alphabet->encoder.vocabulary; id++) {
        const size_t start = list->size;
        text_stream_restart(stream, false);
        ok = text_stream_push(stream, &id, 1, true, list, err) && buffer_check(list, err);
        const int32_t first =
            list->size > start ? char_at((Span){list->data, list->size}, start) : 0;
        if (first >= L'à' && first <= L'ț' && utf8proc_islower(first))
            buffer_append_text(list, "\n");
        else
            buffer_resize(list, start);
    }
    text_stream_close(stream);
    return ok && buffer_check(list, err);
}

/* How well a token, after its first letter, matches the word that `rest` starts with. */
static size_t likeness(Span token, Span rest)
{
    enum {
        LEAST_SHARED = 3
    };
    size_t shared = 0;
    while (shared < size_min(token.size, rest.size) && token.data[shared] == rest.data[shared])
        shared++;
    const bool is_whole = shared > 0 && shared == token.size &&
                          (shared == rest.size || !char_joins_words(char_at(rest, shared)));
    return is_whole ? shared + LEAST_SHARED : shared >= LEAST_SHARED ? shared : 0;
}

bool alphabet_missing_capital(Alphabet *alphabet, Span rest, int32_t *out, Error *err)
{
    if (alphabet->word_starts.size == 0 && !list_word_starts(alphabet, err))
        return false;
    const Span list = {alphabet->word_starts.data, alphabet->word_starts.size};
    size_t best = 0;
    *out = 0;
    for (size_t at = 1, end; at < list.size; at = end + 1) {
        end = span_find(list, at, span_of("\n"));
        const size_t score =
            end > at ? likeness(span_slice(list, char_end(list, at), end), rest) : 0;
        if (score == 0 || score < best)
            continue;
        const int32_t capital = utf8proc_toupper(char_at(list, at));
        char bytes[4];
        const Span spelled = {bytes,
                              (size_t)utf8proc_encode_char(capital, (utf8proc_uint8_t *)bytes)};
        bool is_there;
        if (!spells_part(alphabet, spelled, &is_there, err))
            return false;
        if (is_there)
            continue;
        *out = score > best || *out == capital ? capital : 0;
        best = score;
    }
    return true;
}

void alphabet_free(Alphabet *alphabet)
{
    target_encoder_free(&alphabet->encoder);
    string_map_free(&alphabet->known);
    buffer_free(&alphabet->word_starts);
}
