/* Encoding is a chain of steps. Each takes a run of text and hands the next step a changed copy (a
 * normalizer) or its parts one by one (a pre-tokenizer). The last step, the model, gives ids. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/tokenizer/regex.h"
#include "engine/text/tokens.h"

enum {
    MAX_STEPS = 24
};

typedef struct Step Step;

/* Where a chain's tokens go. */
typedef struct {
    TokenList *ids;
    RangeList *ranges;      /* NULL unless each token is traced to its place in the input */
    const bool *is_control; /* by id: tokens that no text may give; or NULL */
} ChainOutput;

/* The text that the step at hand was given a part of: the input, or an earlier step's copy. */
typedef struct {
    const char *start;
    const uint32_t *origins; /* for each byte, one of its character in the input; NULL for that */
} Source;

typedef struct {
    const Step *first;
    Span input;
    ChainOutput out;
    Error *err;
    bool past_start; /* the text at hand does not begin the input */
    Source source;   /* while tracing */
    pcre2_match_data *match;
    Buffer scratch[MAX_STEPS];
    Buffer origins[MAX_STEPS];
} Encoding;

/* The text is never empty. */
typedef bool StepRun(const Step *step, Span text, Encoding *encoding);

typedef enum {
    PREPEND_ALWAYS,
    PREPEND_FIRST, /* only at the start of the input */
    PREPEND_NEVER,
    PREPEND_CONFIGURED, /* in a class: as tokenizer_config.json says */
} Prepend;

/* Each kind of step reads the fields that its comment names. */
struct Step {
    StepRun *run;
    const char *pattern; /* a regular expression, or with `literal` plain text */
    bool literal;
    const char *content;
    Prepend prepend;
    int options;
    const void *data;
    pcre2_code *compiled; /* from `pattern` */
};

/* Starts as {0}. */
typedef struct {
    Step steps[MAX_STEPS];
    size_t count;
} Chain;

/* Copies the step, and compiles its pattern. `content` and `data` stay borrowed. */
bool chain_add(Chain *chain, Step step, Error *err);

bool chain_encode(const Chain *chain, Span text, ChainOutput out, Error *err);
void chain_free(Chain *chain);

/* The step's own buffer, emptied. */
Buffer *step_scratch(const Step *step, Encoding *encoding);

/* Hands a part of the step's text to the next step, unless it is empty. */
bool step_forward(const Step *step, Span text, Encoding *encoding);

/* Gives a token for a part of the step's text, which is not empty. */
bool step_emit(Token id, Span text, Encoding *encoding);

/* Gives a token for each byte, from the ids of <0x00> to <0xFF>. Each stands for the whole text. */
bool step_emit_bytes(const Token ids[256], Span text, Encoding *encoding);

/* Takes one piece of a word from a model. */
typedef bool PieceSink(const void *context, Token id, Span text, Encoding *encoding);

static inline bool may_spell(const Encoding *encoding, Token id)
{
    return !encoding->out.is_control || !encoding->out.is_control[id];
}

/* A step's changed copy of its text. Each character comes from one of the old text's, as the
 * tokenizers library aligns them. */
typedef struct {
    const Step *step;
    Encoding *encoding;
    Buffer *text;
    Buffer *origins; /* NULL unless tracing */
} Rewrite;

Rewrite rewrite_begin(const Step *step, Encoding *encoding);

/* Appends a part of the old text. */
void rewrite_keep(const Rewrite *rewrite, Span part);

/* Appends new text that stands for the old text's character at `old`. */
void rewrite_put(const Rewrite *rewrite, Span text, const char *old);

/* The same for the next `size` bytes, when the step has written `text` by itself. */
void rewrite_trace(const Rewrite *rewrite, size_t size, const char *old);

/* Hands the copy to the next step, unless it is empty, and empties it. */
bool rewrite_forward(const Rewrite *rewrite);

/* Normalizers */

enum {
    STRIP_LEFT = 1,
    STRIP_RIGHT = 2,
    BERT_CLEAN = 1,      /* controls go, and white space becomes spaces */
    BERT_IDEOGRAPHS = 2, /* each gets a space on both sides */
};

StepRun normalize_charsmap; /* `data` is a Charsmap */
StepRun normalize_unicode;  /* `options` are UTF8PROC_COMPOSE and UTF8PROC_COMPAT */
StepRun normalize_replace;  /* `pattern` by `content` */
StepRun normalize_prepend;  /* `content` */
StepRun normalize_lowercase;
StepRun normalize_bert;     /* `options` are BERT_CLEAN and BERT_IDEOGRAPHS */
StepRun normalize_unmarked; /* nonspacing marks go */
StepRun normalize_strip;    /* `options` are STRIP_LEFT and STRIP_RIGHT */

/* Fills an empty buffer with what normalize_unicode gives when `form` is its options. */
bool unicode_normalize(Span text, int form, Buffer *out, Error *err);

/* Appends what normalize_lowercase gives. */
void unicode_lowercase(Span text, Buffer *out);

/* Pre-tokenizers */

enum {
    METASPACE_SPLIT = 1, /* each mark starts a new part */
    SPLIT_DROP_MATCHES = 1,
    SPLIT_DROP_GAPS = 2,
};

/* GPT-2's words. */
#define BYTE_LEVEL_PATTERN                                                                         \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* BERT's words, and its marks of punctuation one by one. */
#define BERT_PUNCTUATION "\\p{P}$+<=>^`|~"
#define BERT_PATTERN "[^" BERT_PUNCTUATION "\\s]+|[" BERT_PUNCTUATION "]"

StepRun split_whitespace;
StepRun split_pattern;   /* into matches of `pattern` and gaps; `options` may drop either */
StepRun split_metaspace; /* spaces become SPACE_MARK; `prepend`, `options` */
StepRun prefix_space;    /* `content`, unless the text starts with a space or `prepend` is never */
StepRun spell_bytes;     /* each byte becomes a character of the byte-level alphabet */

/* The byte that a character of the byte-level alphabet stands for, or -1. */
int byte_of_char(int32_t code);
