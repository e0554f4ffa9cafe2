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

typedef struct {
    const Step *first;
    TokenList *out;
    Error *err;
    bool past_start; /* the text at hand does not begin the input */
    pcre2_match_data *match;
    Buffer scratch[MAX_STEPS];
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

bool chain_encode(const Chain *chain, Span text, TokenList *out, Error *err);
void chain_free(Chain *chain);

/* The step's own buffer, emptied. */
Buffer *step_scratch(const Step *step, Encoding *encoding);

/* These hand text to the next step, unless it is empty. */
bool step_forward(const Step *step, Span text, Encoding *encoding);
bool step_forward_buffer(const Step *step, const Buffer *text, Encoding *encoding);

/* Gives a token that takes the place of some text. */
bool step_emit(Token id, Encoding *encoding);

/* Normalizers */

enum {
    STRIP_LEFT = 1,
    STRIP_RIGHT = 2,
};

StepRun normalize_charsmap; /* `data` is a Charsmap */
StepRun normalize_unicode;  /* `options` are UTF8PROC_COMPOSE and UTF8PROC_COMPAT */
StepRun normalize_replace;  /* `pattern` by `content` */
StepRun normalize_prepend;  /* `content` */
StepRun normalize_lowercase;
StepRun normalize_strip; /* `options` are STRIP_LEFT and STRIP_RIGHT */

/* Fills an empty buffer with what normalize_unicode gives when `form` is its options. */
bool unicode_normalize(Span text, int form, Buffer *out, Error *err);

/* Pre-tokenizers */

enum {
    METASPACE_SPLIT = 1, /* each mark starts a new part */
    SPLIT_DROP_MATCHES = 1,
    SPLIT_DROP_GAPS = 2,
};

/* GPT-2's words. */
#define BYTE_LEVEL_PATTERN                                                                         \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

StepRun split_whitespace;
StepRun split_pattern;   /* into matches of `pattern` and gaps; `options` may drop either */
StepRun split_metaspace; /* spaces become SPACE_MARK; `prepend`, `options` */
StepRun prefix_space;    /* `content`, unless the text starts with a space or `prepend` is never */
StepRun spell_bytes;     /* each byte becomes a character of the byte-level alphabet */

/* The byte that a character of the byte-level alphabet stands for, or -1. */
int byte_of_char(int32_t code);
