/* One model's settings for a document, and the tokens that it reads. */
#pragma once

#include "engine/jobs/search_settings.h"
#include "engine/jobs/translate/request.h"
#include "engine/jobs/translate/wording/alphabet.h"

typedef struct {
    Model *model;
    SearchSettings settings;
    Token source_lang;
    Token decoder_start;
    Span prefix;
    TokenList frame; /* the tokens of the prefix alone */
    size_t most_new_tokens;
    Alphabet readable;
    Alphabet writable;
} Leg;

/* Starts from {0}, and retains the model. Free it even if this fails. */
bool leg_open(Leg *leg, const TranslationLeg *given, const cJSON *parameters, Arena *arena,
              Error *err);
void leg_free(Leg *leg);

/* Tokenizes text after the prefix. It is not plain if any of it is a special or unknown token. */
bool leg_encode(const Leg *leg, Span text, TokenList *out, bool *is_plain, Error *err);
