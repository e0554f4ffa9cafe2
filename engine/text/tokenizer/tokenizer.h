/* A checkpoint's tokenizer, with the ids and text of transformers' AutoTokenizer. It is read-only
 * once open, so threads share it. */
#pragma once

#include "engine/text/tokenizer/detokenizer.h"

typedef struct Tokenizer Tokenizer;

/* Opens the tokenizer of a checkpoint folder, whose config.json has this `model_type`. When the
 * folder has no tokenizer files, it succeeds and *out is NULL. */
bool tokenizer_open(const char *folder, const char *model_type, Tokenizer **out, Error *err);

/* Opens a tokenizer.json by itself, as the tokenizers library does. */
Tokenizer *tokenizer_open_file(const char *path, Error *err);

void tokenizer_close(Tokenizer *tokenizer);

/* The configuration's model_max_length, or 0 when it sets none. */
size_t tokenizer_max_length(const Tokenizer *tokenizer);

/* One more than the largest id. */
size_t tokenizer_id_count(const Tokenizer *tokenizer);

typedef struct {
    bool bare;         /* leave out the special tokens that frame an input */
    bool is_start;     /* more will follow, so leave out those that close it */
    bool plain;        /* the text is a user's: nothing in it is read as a special token */
    bool target;       /* the text is output, which Marian segments in its own way */
    Token source_lang; /* from tokenizer_language; unused by tokenizers without languages */
    size_t max_tokens; /* cut the text's end to fit this, framing included; 0 for no limit */
} EncodeOptions;

/* Appends the ids of UTF-8 text to `out`. *uncut_count is how many there are before any cut. */
bool tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t size,
                      const EncodeOptions *options, TokenList *out, size_t *uncut_count,
                      Error *err);

/* Appends the ids of a plain text, bare, and where in the text each comes from. */
bool tokenizer_locate(const Tokenizer *tokenizer, Span text, TokenList *ids, RangeList *ranges,
                      Error *err);

/* An encoder's input, with a type for each id. Starts as {0}. */
typedef struct {
    TokenList ids, types;
} FramedText;

/* Appends bare ids in their frame of special tokens. `second` is NULL but for a pair of texts. */
bool tokenizer_frame(const Tokenizer *tokenizer, const TokenList *first, const TokenList *second,
                     FramedText *out, Error *err);

/* The tokens that a frame adds, and those of them that come before a lone text. */
size_t tokenizer_frame_size(const Tokenizer *tokenizer, bool is_pair);
size_t tokenizer_opening_size(const Tokenizer *tokenizer);

/* Cuts the ends of a pair to `room` tokens in all, the longer text first. */
void cut_pair(TokenList *first, TokenList *second, size_t room);

/* An id as the vocabulary spells it, such as "##ing"; empty for special tokens and unused ids. */
Span tokenizer_piece(const Tokenizer *tokenizer, Token id);

/* Whether a prefix marks the pieces that continue a word. */
bool tokenizer_marks_continuations(const Tokenizer *tokenizer);

/* Whether inputs carry a language token, as mBART's, M2M100's and NLLB's do. */
bool tokenizer_has_languages(const Tokenizer *tokenizer);

/* Its language codes, by number; NULL past the last. */
const char *tokenizer_language_code(const Tokenizer *tokenizer, size_t index);

/* The token of the configuration's src_lang, or NO_TOKEN. */
Token tokenizer_saved_language(const Tokenizer *tokenizer);

/* The token of a language code. For a wrong or NULL code, the error names `parameter` and lists the
 * choices. */
bool tokenizer_language(const Tokenizer *tokenizer, const char *parameter, const char *code,
                        Token *out, Error *err);

/* What a Marian checkpoint says of its languages. Other tokenizers have none of this. */
typedef struct {
    const char *source; /* these two may be NULL, or name a group of languages */
    const char *target;
    const char **tags; /* "de" for ">>de<<" */
    size_t tag_count;
} TaggedLanguages;

const TaggedLanguages *tokenizer_tagged_languages(const Tokenizer *tokenizer);

/* The size of a leading Marian tag such as ">>de<<", with the white space after it; otherwise 0. */
size_t tokenizer_tag_size(const Tokenizer *tokenizer, const char *text, size_t size);

typedef struct {
    const char *name;    /* such as "bos_token" */
    const char *content; /* NULL if there is no such token */
} NamedToken;

/* The tokens that have roles, by number; false past the last. */
bool tokenizer_named_token(const Tokenizer *tokenizer, size_t index, NamedToken *out);

/* Whether decoding leaves the id out. */
bool tokenizer_is_special(const Tokenizer *tokenizer, Token id);

/* Whether the id stands for text that the vocabulary lacks. */
bool tokenizer_is_unknown(const Tokenizer *tokenizer, Token id);

/* Appends the text of ids, without special tokens or ids that the vocabulary lacks. */
bool tokenizer_decode(const Tokenizer *tokenizer, const Token *ids, size_t count, Buffer *out,
                      Error *err);

/* The stream's pieces join to tokenizer_decode's text. */
TextStream *text_stream_open(const Tokenizer *tokenizer, Error *err);
