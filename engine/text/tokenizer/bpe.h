/* Byte-pair encoding: a word starts as characters, and neighbours merge, lowest rank first. */
#pragma once

#include "engine/text/tokenizer/encoding_chain.h"
#include "engine/text/tokenizer/vocab.h"

typedef struct Merge Merge;

/* Set the first five fields, then call bpe_prepare. */
typedef struct {
    const Vocab *vocab;
    Token unknown;      /* with NO_TOKEN, unknown characters are dropped */
    bool fuse_unknown;  /* a run of them gives one token */
    bool byte_fallback; /* they are spelled as <0xNN> pieces */
    bool ignore_merges; /* a word that is a piece is taken whole */
    Token byte_ids[256];
    Token char_ids[0x180]; /* covers the byte-level alphabet */
    Merge *merges;         /* a hash table */
    size_t merge_count;
    size_t merge_capacity;
} Bpe;

bool bpe_prepare(Bpe *model, Error *err);

/* Reads the "merges" of tokenizer.json, or a merges.txt. */
bool bpe_read_merges(Bpe *model, const cJSON *list, Error *err);
bool bpe_read_merges_file(Bpe *model, const char *path, Error *err);

typedef enum {
    RANK_BY_ID,    /* as transformers converts a SentencePiece model */
    RANK_BY_SCORE, /* as SentencePiece runs it */
} MergeOrder;

/* Lets two pieces merge whenever they spell a third that `usable` marks (any, when it is NULL). */
bool bpe_derive_merges(Bpe *model, MergeOrder order, const bool *usable, Error *err);

bool bpe_encode(const Bpe *model, Span word, Buffer *scratch, PieceSink *sink, const void *context,
                Encoding *encoding);

void bpe_free(Bpe *model);
