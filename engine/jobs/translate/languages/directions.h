/* What one model translates from and to, and how it is asked for each. */
#pragma once

#include "engine/base/json.h"
#include "engine/jobs/translate/languages/language_code.h"
#include "engine/models/model.h"

typedef struct {
    LanguageCode code;
    LanguageCode listed;  /* as much of that as tells it from the others of its list */
    const char *own_code; /* for "source_lang" or "target_lang"; or NULL */
    const char *prefix;   /* that asks for it as the target; or NULL */
} ModelLanguage;

typedef struct {
    ModelLanguage *items;
    size_t count;
} ModelLanguages;

/* From any of the sources to any other language among the targets. */
typedef struct {
    ModelLanguages sources;
    ModelLanguages targets;
} Direction;

typedef struct Directions {
    Direction *items;
    size_t count;
} Directions;

/* Those of `configured`, a list of {"source", "target", "prefix"}, or if it is NULL the model's
 * own, which may be none. They are kept in the model's arena. */
const Directions *directions_read(Model *model, const cJSON *configured, Error *err);

/* The first that fits best, or NULL. Adds its language_code_fit to *fit. */
const ModelLanguage *model_languages_find(const ModelLanguages *languages,
                                          const LanguageCode *asked, unsigned *fit);
