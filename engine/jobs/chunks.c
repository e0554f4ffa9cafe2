#include "engine/jobs/chunks.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    FRAGMENTS_PER_CHUNK = 8, /* of a sentence that must be cut */
    PARAGRAPH_LEEWAY = 4,    /* a chunk may be off by one part in this many to end a paragraph */
};

/* A sentence, or a fragment of a long one. */
typedef struct {
    Piece piece;
    size_t tokens_through; /* from the text's start to its end */
    size_t chunks_needed;  /* for it and all that follow */
} Unit;

typedef struct {
    const Tokenizer *tokenizer;
    size_t room;
    const char *counted; /* the end of the last unit */
    Unit *units;
    size_t count;
    size_t capacity;
    TokenList scratch;
    Error *err;
} Cutting;

static size_t tokens_before(const Cutting *cutting, size_t unit)
{
    return unit > 0 ? cutting->units[unit - 1].tokens_through : 0;
}

static const char *end_of(Piece piece)
{
    return piece.text.data + piece.text.size;
}

/* Halves a piece until its parts have up to `most` tokens. A `guess` over that saves counting. */
static bool add_units(Cutting *cutting, Piece piece, size_t most, size_t guess)
{
    Piece first, second;
    const bool can_halve = piece_halve(piece, &first, &second);
    size_t tokens = guess;
    cutting->scratch.count = 0;
    if ((guess <= most || !can_halve) &&
        !tokenizer_encode(cutting->tokenizer, cutting->counted,
                          (size_t)(end_of(piece) - cutting->counted),
                          &(EncodeOptions){.bare = true}, &cutting->scratch, &tokens, cutting->err))
        return false;
    if (tokens > most && can_halve) {
        const size_t fragment = cutting->room / FRAGMENTS_PER_CHUNK + 1;
        return add_units(cutting, first, fragment, tokens / 2) &&
               add_units(cutting, second, fragment, tokens / 2);
    }
    if (!ARRAY_RESERVE(cutting->units, cutting->capacity, cutting->count + 1, cutting->err))
        return false;
    const size_t through = tokens_before(cutting, cutting->count) + tokens;
    cutting->units[cutting->count++] = (Unit){.piece = piece, .tokens_through = through};
    cutting->counted = end_of(piece);
    return true;
}

/* Filling chunks from the end takes the fewest for each tail of the text. */
static void count_needed_chunks(Cutting *cutting)
{
    size_t needed = 0, chunk_end = 0;
    for (size_t i = cutting->count; i-- > 0;) {
        if (needed == 0 || chunk_end - tokens_before(cutting, i) > cutting->room) {
            needed++;
            chunk_end = cutting->units[i].tokens_through;
        }
        cutting->units[i].chunks_needed = needed;
    }
}

/* A single line break may part paragraphs too, or only wrap one. */
static size_t mid_paragraph_cost(Bytes gap, size_t share)
{
    size_t breaks = 0;
    for (size_t i = 0; i < gap.size && breaks < 2; i++)
        breaks += gap.data[i] == '\n';
    return share / PARAGRAPH_LEEWAY * (2 - breaks) / 2;
}

/* The unit that starts the next chunk: the nearest to an even share that costs no further one. */
static size_t find_cut(const Cutting *cutting, size_t first)
{
    const size_t before = tokens_before(cutting, first);
    const size_t needed = cutting->units[first].chunks_needed;
    const size_t share = (tokens_before(cutting, cutting->count) - before) / needed;
    size_t best = cutting->count, least_cost = SIZE_MAX;
    for (size_t i = first + 1; i < cutting->count; i++) {
        const size_t size = tokens_before(cutting, i) - before;
        if (size > cutting->room && i > first + 1)
            break;
        const size_t cost = size_max(size, share) - size_min(size, share) +
                            mid_paragraph_cost(cutting->units[i].piece.separator, share);
        if (cutting->units[i].chunks_needed < needed && cost < least_cost) {
            best = i;
            least_cost = cost;
        }
    }
    return best;
}

static bool add_chunks(const Cutting *cutting, Bytes separator, Pieces *out)
{
    for (size_t first = 0, end; first < cutting->count; first = end) {
        end = find_cut(cutting, first);
        Piece chunk = cutting->units[first].piece;
        chunk.text.size = (size_t)(end_of(cutting->units[end - 1].piece) - chunk.text.data);
        if (first == 0)
            chunk.separator = separator;
        if (!ARRAY_RESERVE(out->items, out->capacity, out->count + 1, cutting->err))
            return false;
        out->items[out->count++] = chunk;
    }
    return true;
}

bool chunks_cut(const Tokenizer *tokenizer, Piece text, size_t room, Pieces *out, Error *err)
{
    Cutting cutting = {.tokenizer = tokenizer, .room = room, .counted = text.text.data, .err = err};
    bool ok = true;
    size_t done = 0;
    for (Piece sentence; ok && piece_next(text.text, &done, &sentence);)
        ok = add_units(&cutting, sentence, room, 0);
    count_needed_chunks(&cutting);
    ok = ok && add_chunks(&cutting, text.separator, out);
    token_list_free(&cutting.scratch);
    free(cutting.units);
    return ok;
}
