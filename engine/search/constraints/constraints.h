/* What a request asks of its output's text, made ready once for all of its searches. */
#pragma once

#include "engine/search/constraints/glossary.h"
#include "engine/search/constraints/grammar.h"

/* Starts as {0}, which asks nothing. */
typedef struct {
    Arena arena;
    const Tokenizer *tokenizer;
    const Automaton *stops; /* or NULL */
    Phrases bad_words;
    Glossary glossary;
    Grammar grammar;
    Tokenization prefix;
    size_t prefix_size; /* of its text, with any final space that its tokens lack */
    /* Where its last space ends, or 0. Later tokens could leave that out or have it cleaned up. */
    size_t prefix_space_end;

    /* When there are choices, they are those that meet the rest, which is then left empty. */
    TokenTrie choices;
    size_t longest_choice;

    bool starts_with_space; /* after a prompt: the prefix does, or else every choice */
} Constraints;

/* Refuses constraints that cannot be met, and fits the options to the others. `tokenizer` is the
 * output's, or NULL, and `has_prompt` says that the output continues the input. The result borrows
 * nothing from the options. Free it even if this fails. */
bool constraints_read(Constraints *constraints, GenerationOptions *options,
                      const Tokenizer *tokenizer, size_t vocabulary, bool has_prompt, Error *err);
void constraints_free(Constraints *constraints);

/* Whether the output's text keeps its first space. A prefix or a choice comes out as it was
 * written, though a tokenizer such as Llama 2's spells it with a space either way. */
static inline bool constraints_follow_text(const Constraints *constraints, bool prompt_has_text)
{
    const bool is_written = constraints->prefix.count > 0 || constraints->choices.begin;
    return is_written ? constraints->starts_with_space : prompt_has_text;
}

/* A search for a stop string, which starts after the prefix. */
static inline AutomatonScan constraints_stop_scan(const Constraints *constraints)
{
    return (AutomatonScan){.skipped = constraints->prefix_size};
}

/* The tokens that the decoder is given after a prompt of this length: the prefix, and any forced
 * one before it. They are in the output, but count towards neither its score nor its length. */
size_t constraints_given_tokens(const Constraints *constraints, const GenerationOptions *options,
                                size_t prompt);

/* The new tokens that are sure to have room for the choices or the phrases, or 0. `prompt` counts
 * given tokens too. */
size_t constraints_needed_tokens(const Constraints *constraints, const GenerationOptions *options,
                                 size_t prompt);
