/* The form that a whole output must have: that of `regex`, or of `json_schema`. */
#pragma once

#include "engine/search/options.h"
#include "engine/text/grammar/json_prefix.h"
#include "engine/text/grammar/regex_prefix.h"
#include "engine/text/tokenizer/spellings.h"

/* Starts as {0}, which asks nothing. */
typedef struct {
    const char *parameter; /* its name, or NULL */
    const JsonShape *shape;
    WholeRegex regex; /* when there is no shape */
    const Spellings *spellings;
    bool skips_first_space; /* for a job that trims it */
} Grammar;

/* How far a text has come. */
typedef struct {
    bool is_begun;
    size_t work; /* of all that was read with it, and since its owner cleared this; not copied */
    RegexPrefix regex;
    JsonPrefix json;
} Parse;

/* Free it even if this fails. */
bool grammar_read(Grammar *grammar, const GenerationOptions *options, const Tokenizer *tokenizer,
                  Arena *arena, Error *err);
void grammar_free(Grammar *grammar);

void parse_start(const Grammar *grammar, Parse *parse);
void parse_copy(const Grammar *grammar, Parse *to, const Parse *from);
void parse_free(Parse *parse);

/* Gives whether the text can still be completed. The bytes may end within a character. */
bool parse_read(const Grammar *grammar, Parse *parse, Span bytes);
bool parse_is_whole(const Grammar *grammar, Parse *parse);

/* Whether it has done all the work that choosing one token may take. Nothing then fits. */
bool parse_is_spent(const Parse *parse);

static inline bool parse_has_failed(const Parse *parse)
{
    return parse->regex.text.failed;
}

/* Lists the tokens under `vocabulary` whose first bytes could come next, with or without a leading
 * space if the text's first is dropped. Gives their number, or SIZE_MAX if memory ran out. The
 * work counts as that of `parse`. */
size_t parse_list_next(const Grammar *grammar, Parse *parse, bool drops_space, size_t vocabulary,
                       Token *out);
