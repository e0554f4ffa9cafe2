/* SentencePiece model files, and encoding as that library does it. */
#pragma once

#include "engine/text/tokenizer/bpe.h"
#include "engine/text/tokenizer/charsmap.h"
#include "engine/text/tokenizer/encoding_chain.h"
#include "engine/text/tokenizer/unigram.h"

/* The values are the file format's. */
typedef enum {
    PIECE_NORMAL = 1,
    PIECE_UNKNOWN = 2,
    PIECE_CONTROL = 3,
    PIECE_USER_DEFINED = 4,
    PIECE_UNUSED = 5,
    PIECE_BYTE = 6,
} PieceKind;

/* Starts as {0}, and must not move once read. */
typedef struct {
    Vocab vocab;
    PieceKind *kinds; /* by id */
    Charsmap charsmap;
    bool is_bpe;
    bool byte_fallback;
    bool add_prefix;
    bool remove_extra_spaces;
    Arena arena;

    /* From sentencepiece_add_steps. */
    Unigram unigram;
    Bpe bpe;
    Trie user_defined;
    const Vocab *numbering;
    Token *renumbered; /* by id */
    Token unknown;
    Token byte_ids[256];
} SentencePiece;

bool sentencepiece_read(SentencePiece *model, const void *data, size_t size, Error *err);
bool sentencepiece_read_file(SentencePiece *model, const char *path, Error *err);

/* Ends a chain with the model. Its pieces get their ids from `numbering`, or else `unknown`. */
bool sentencepiece_add_steps(SentencePiece *model, const Vocab *numbering, Token unknown,
                             Chain *chain, Error *err);

void sentencepiece_free(SentencePiece *model);
