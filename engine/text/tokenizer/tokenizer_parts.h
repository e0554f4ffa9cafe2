/* What a Tokenizer holds, and the stages that fill it from a checkpoint's files. */
#pragma once

#include <stdatomic.h>

#include "engine/text/tokenizer/added_tokens.h"
#include "engine/text/tokenizer/sentencepiece.h"
#include "engine/text/tokenizer/spellings.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "engine/text/tokenizer/tokenizer_classes.h"
#include "engine/text/tokenizer/wordpiece.h"

enum {
    LANGUAGE_SLOT = -2, /* in a frame: the request's source language */
    FIRST_SLOT = -3,    /* and the texts of a pair */
    SECOND_SLOT = -4,
};

typedef struct {
    const char *code;
    Token id;
} Language;

struct Tokenizer {
    const TokenizerClass *class;
    Arena arena;
    Vocab vocab;
    AddedTokens added;
    const char *role_contents[ROLE_COUNT];
    Token unknown;
    bool spells_unknown; /* Unigram falls back to `byte_ids` */
    Token byte_ids[256];
    Unigram unigram;
    Bpe bpe;
    WordPiece wordpiece;
    bool marks_continuations;
    SentencePiece source_model;
    Chain chain;

    /* Where output is segmented in its own way; otherwise these stay empty. */
    Vocab target_vocab;
    SentencePiece target_model;
    Chain target_chain;

    TokenList before, after;
    TokenList pair, pair_types; /* a frame with both slots, or empty */
    bool gives_types;
    bool trims_ranges;       /* a token's range leaves out its spaces */
    bool keeps_prefix_range; /* but for one space that starts the text */
    bool *is_control;        /* by id */
    size_t max_length;
    Language *languages;
    size_t language_count;
    const char *default_language;
    TaggedLanguages tagged;
    Detokenizer detokenizer;
    _Atomic(Spellings *) spellings; /* NULL until they are needed */
};

typedef struct {
    Tokenizer *tokenizer;
    const TokenizerClass *class;
    const char *folder;
    cJSON *config;         /* tokenizer_config.json, or NULL */
    cJSON *special_map;    /* special_tokens_map.json, unless the configuration supersedes it */
    cJSON *older_added;    /* added_tokens.json, likewise */
    cJSON *file;           /* tokenizer.json, or NULL */
    size_t reserved_count; /* T5's sentinels, or the ids that Pegasus sets aside */
    Error *err;
} Loader;

/* load_vocab.c */

/* Fills the vocabulary from whichever files the class reads. */
bool load_vocab(Loader *loader);

/* Ends the chain with the model. */
bool load_model(Loader *loader);

/* load_special_tokens.c */

/* The content of the token that has a role, or NULL. */
const char *role_content(const Loader *loader, Role role);

/* Fails when no token has the role. */
bool role_id(const Loader *loader, Role role, Token *out);

typedef struct {
    char text[32];
} TokenName;

TokenName reserved_name(const Loader *loader, size_t index);

/* Takes the first of a class's language codes from *rest, and gives its token's content. */
TokenName take_language(const Loader *loader, const char **rest);

bool load_added_tokens(Loader *loader);
bool load_languages(Loader *loader);
void load_role_contents(Loader *loader);

/* tokenizer_json.c: each reads one member of tokenizer.json, which may be NULL. */

bool read_normalizer(Loader *loader, const cJSON *json);
bool read_pretokenizer(Loader *loader, const cJSON *json);
bool read_post_processor(Loader *loader, const cJSON *json);
bool read_decoder(Loader *loader, const cJSON *json);

/* Adds BERT's normalizer. tokenizer_config.json has other keys for two of its settings. */
bool add_bert_normalizer(Loader *loader, const cJSON *json, const char *lowercase_key,
                         const char *ideographs_key);

/* Frames pairs with the tokens that frame one text. */
bool frame_pairs(Loader *loader, PairStyle style);

/* The rules of a normalizer's first Precompiled step; none if it has no such step. */
const Charsmap *read_charsmap(Loader *loader, const cJSON *normalizer);
