#include "engine/jobs/translate/alphabet.h"

#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/text/match/phrases.h"

/* Where normalising only picks another form of the same letter: scripts from Hebrew on, kana,
 * ligatures and full-width forms. Protecting those would leave ordinary words untranslated. */
static bool may_be_normalised(int32_t code)
{
    return (code >= 0x0590 && code <= 0x1CFF) || (code >= 0x3000 && code <= 0x30FF) ||
           (code >= 0xFB00 && code <= 0xFF9F);
}

static bool try_spelling(Alphabet *alphabet, Span cluster, bool *out, Error *err)
{
    TargetEncoder *encoder = &alphabet->encoder;
    const EncodeOptions options = {.bare = true, .target = alphabet->is_target};
    TokenList tokens = {0};
    Span composed, written;
    const bool ok = tokenizer_encode(encoder->tokenizer, cluster.data, cluster.size, &options,
                                     &tokens, NULL, err) &&
                    target_normalize(encoder, cluster, UTF8PROC_COMPOSE, &composed, err) &&
                    target_decode(encoder, tokens.ids, tokens.count, &written, err);
    if (ok) {
        written = span_trim(written);
        *out = span_equals(written, cluster) || span_equals(written, composed) ||
               (written.size > 0 && may_be_normalised(char_at(cluster, 0)));
    }
    for (size_t i = 0; i < tokens.count; i++) {
        if (tokenizer_is_special(encoder->tokenizer, tokens.ids[i]) ||
            (size_t)tokens.ids[i] >= encoder->vocabulary)
            *out = false;
    }
    token_list_free(&tokens);
    return ok;
}

static bool spells_cluster(Alphabet *alphabet, Span cluster, bool *out, Error *err)
{
    const int32_t known = string_map_get(&alphabet->known, cluster.data, cluster.size);
    *out = known > 0;
    if (known >= 0)
        return true;
    const char *key = arena_copy(alphabet->encoder.arena, cluster.data, cluster.size, err);
    return key && try_spelling(alphabet, cluster, out, err) &&
           string_map_put(&alphabet->known, key, cluster.size, *out, err);
}

bool alphabet_spells(Alphabet *alphabet, Span text, bool *out, Error *err)
{
    *out = true;
    for (size_t at = 0, end; *out && at < text.size; at = end) {
        end = cluster_end(text, at);
        if (text.data[at] != ' ' && !spells_cluster(alphabet, span_slice(text, at, end), out, err))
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
        if (!spells_cluster(alphabet, spelled, &is_there, err))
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
