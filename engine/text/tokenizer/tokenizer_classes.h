/* transformers' tokenizer classes, as data. A class takes the vocabulary from the checkpoint's
 * files, and brings its own steps. */
#pragma once

#include "engine/text/tokenizer/detokenizer.h"
#include "engine/text/tokenizer/encoding_chain.h"

typedef enum {
    MODEL_OF_FILE, /* the whole pipeline is as tokenizer.json says */
    MODEL_UNIGRAM,
    MODEL_BPE,
    MODEL_WORDPIECE,     /* with BERT's normalizer, as the configuration sets it */
    MODEL_SENTENCEPIECE, /* run by that library, with ids from vocab.json */
    MODEL_BYTES,         /* an id for each byte, with no file */
} SubwordModel;

/* The tokens that tokenizer_config.json names, in the order in which they are added. */
typedef enum {
    ROLE_NONE,
    ROLE_BOS,
    ROLE_EOS,
    ROLE_UNK,
    ROLE_SEP,
    ROLE_PAD,
    ROLE_CLS,
    ROLE_MASK,
    ROLE_COUNT,
    ROLE_LANGUAGE = ROLE_COUNT, /* in a frame: the request's source language */
} Role;

/* How pieces are numbered when there is no tokenizer.json. */
typedef enum {
    LAYOUT_PLAIN,
    LAYOUT_T5,      /* sentinels follow */
    LAYOUT_FAIRSEQ, /* four special tokens replace the first three; languages and the mask follow */
    LAYOUT_CAMEMBERT, /* five special tokens replace the first; the mask follows */
    LAYOUT_PEGASUS,   /* masks and reserved tokens follow the first two */
    LAYOUT_BYT5,      /* three special tokens, the bytes, and sentinels */
} Layout;

/* The special tokens around an input. */
typedef struct {
    Role before;
    Role after[2];
} FrameRoles;

/* How two texts share a frame. */
typedef enum {
    PAIRS_NONE,
    PAIRS_BERT,    /* [CLS] A [SEP] B [SEP], in which B and its separator are of type 1 */
    PAIRS_ROBERTA, /* <s> A </s> </s> B </s> */
} PairStyle;

typedef struct {
    const char *names;       /* with spaces between, and without "Fast" */
    const char *model_types; /* those that have it when no file names a class, if any */
    SubwordModel model;
    Layout layout;
    const char *model_file;    /* SentencePiece's; NULL for vocab.json with merges.txt */
    const char *target_file;   /* SentencePiece's for the output, if it has its own */
    const char *const *tokens; /* the default for each role */

    Step normalizers[3]; /* each list ends at a step with no `run` */
    Step pretokenizers[4];
    bool prefix_space; /* the default of add_prefix_space */
    bool prefixes_all; /* and that is for every word, not only the first */
    bool has_unknown;  /* for BPE: unknown characters are not dropped */
    bool byte_fallback;
    bool has_tags; /* a leading >>xx<< is one token */
    DecodeRules decoding;
    const char *silent_shape; /* a glob for added tokens that have no text, special or not */

    FrameRoles frame;        /* empty to follow the files */
    FrameRoles legacy_frame; /* under legacy_behaviour, if it has one */
    PairStyle pairs;
    bool gives_types;  /* the default of whether model_input_names has token_type_ids */
    bool trims_ranges; /* the default of trim_offsets */
    bool mask_takes_space;
    bool mask_is_normalized;
    size_t max_length;

    const char *language_shape; /* a glob that its language tokens match */
    const char *languages;      /* those that it always has, with spaces between */
    const char *wmt21_languages;
} TokenizerClass;

/* Whether transformers runs the class in Python: it then reads no tokenizer.json, normalizes no
 * added token, and keeps the ids that the files list for them. */
static inline bool class_is_python(const TokenizerClass *class)
{
    return class->model == MODEL_SENTENCEPIECE || class->model == MODEL_BYTES;
}

/* `name` is what the files call the class, or NULL. */
const TokenizerClass *tokenizer_class_find(const char *name, const char *model_type, Error *err);

extern const TokenizerClass *const generic_tokenizer_class;
