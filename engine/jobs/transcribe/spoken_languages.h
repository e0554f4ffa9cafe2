/* The languages that a Whisper checkpoint has tokens for. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/json.h"
#include "engine/text/tokens.h"

typedef struct {
    Token token; /* NO_TOKEN for a model that knows only English */
    char code[8];
    char name[24];
} SpokenLanguage;

typedef struct {
    SpokenLanguage *items;
    size_t count;
} SpokenLanguages;

/* From a generation_config.json. */
bool spoken_languages_read(SpokenLanguages *out, const cJSON *config, size_t vocabulary,
                           Arena *arena, Error *err);

/* By a code such as "de", "de-AT" or "<|de|>", or by an English name, in any case. */
const SpokenLanguage *spoken_languages_find(const SpokenLanguages *languages, const char *asked,
                                            Error *err);

/* Whether it is written with spaces between its words. */
bool spoken_language_has_spaces(const SpokenLanguage *language);
