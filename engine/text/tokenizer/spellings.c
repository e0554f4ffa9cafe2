#include "engine/text/tokenizer/spellings.h"

#include "engine/base/memory.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

static int compare_spellings(const void *left, const void *right)
{
    return span_compare(((const Spelling *)left)->bytes, ((const Spelling *)right)->bytes);
}

/* The piece is not decoded, which would replace a byte that is only part of a character. */
static bool add_spelling(Spellings *spellings, TextStream *stream, Span piece, Token token,
                         Buffer *bytes, Error *err)
{
    buffer_resize(bytes, 0);
    text_stream_restart(stream, true);
    text_stream_add_piece(stream, piece);
    text_stream_append_held(stream, bytes);
    if (!buffer_check(bytes, err) || bytes->size == 0)
        return !bytes->failed;
    const char *copy = arena_copy(&spellings->arena, bytes->data, bytes->size, err);
    spellings->items[spellings->count++] = (Spelling){{copy, bytes->size}, token};
    return copy;
}

static Spellings *make_spellings(const Tokenizer *tokenizer, Error *err)
{
    const size_t count = tokenizer->detokenizer.id_count;
    Spellings *spellings = mem_alloc(1, sizeof *spellings + count * sizeof(Spelling), err);
    TextStream *stream = spellings ? text_stream_open(tokenizer, err) : NULL;
    Buffer bytes = {0};
    bool ok = stream;
    for (Token token = 0; ok && (size_t)token < count; token++) {
        if (tokenizer_spells(tokenizer, token))
            ok = add_spelling(spellings, stream, tokenizer->detokenizer.pieces[token], token,
                              &bytes, err);
    }
    buffer_free(&bytes);
    text_stream_close(stream);
    if (!ok) {
        spellings_free(spellings);
        return NULL;
    }
    qsort(spellings->items, spellings->count, sizeof(Spelling), compare_spellings);
    return spellings;
}

const Spellings *tokenizer_spellings(const Tokenizer *tokenizer, Error *err)
{
    _Atomic(Spellings *) *kept = &((Tokenizer *)tokenizer)->spellings;
    Spellings *earlier = atomic_load(kept);
    if (earlier)
        return earlier;
    Spellings *made = make_spellings(tokenizer, err);
    if (!made || atomic_compare_exchange_strong(kept, &earlier, made))
        return made;
    spellings_free(made);
    return earlier;
}

bool tokenizer_spells(const Tokenizer *tokenizer, Token token)
{
    return !detokenizer_skips(&tokenizer->detokenizer, token);
}

void spellings_free(Spellings *spellings)
{
    if (spellings)
        arena_free(&spellings->arena);
    free(spellings);
}
