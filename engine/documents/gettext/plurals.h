/* A catalogue's Plural-Forms. */
#pragma once

#include "engine/text/span.h"

typedef struct {
    size_t count;
    size_t singular;       /* the form for 1; `count` when there is only one form */
    bool singular_is_rare; /* it is not also the form for 21, 31 and so on */
} Plurals;

/* Reads "nplurals=2; plural=n != 1;". False for anything else, such as a template's blanks. */
bool plurals_read(Span rule, Plurals *out);

/* The usual rule for a code such as "de" or "pt-BR", or NULL. */
const char *plurals_of_language(const char *language);
