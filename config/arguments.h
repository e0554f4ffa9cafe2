/* A command line, split into options and other words. It borrows from argv. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

/* "--max-queue 4" and "--max-queue=4" both have the key "max_queue". */
typedef struct {
    char key[64];
    const char *flag;       /* as typed, perhaps with "=VALUE" */
    const char *value;      /* NULL when none follows */
    const char **word_slot; /* in the words, where a value that was a word of its own would be */
    bool taken;
} Option;

typedef struct {
    Option *options;
    size_t option_count;
    const char **words;
    size_t word_count;
} Arguments;

/* `switches` are the keys that never take the next word as their value, and end with NULL. All that
 * follows "--" is words. */
bool arguments_parse(int count, char *const *argv, const char *const *switches, Arguments *out,
                     Error *err);

/* Accepts a zeroed value. */
void arguments_free(Arguments *arguments);

/* Marks the first option with this key that is not yet taken, and gives it; else NULL. */
const Option *arguments_take(Arguments *arguments, const char *key);

/* Takes an option that needs one value. Gives NULL if it is absent. */
bool arguments_take_value(Arguments *arguments, const char *key, const char **out, Error *err);

/* Turns the word after an option from its value into one of the words. That moves the later words,
 * so go from the last option to the first. */
void arguments_return_value(Arguments *arguments, Option *option);

/* Refuses any option that is not taken. */
bool arguments_check_taken(const Arguments *arguments, Error *err);
