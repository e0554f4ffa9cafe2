/* Chooses the models that take a text from one language to another. */
#pragma once

#include "engine/jobs/translate/languages/language_map.h"
#include "engine/jobs/translate/translate.h"

typedef struct {
    const ServedModel *served;
    const ModelLanguage *source;
    const ModelLanguage *target;
} Stretch;

/* It borrows from the translators. */
typedef struct {
    Stretch stretches[MAX_LEGS];
    size_t count; /* 0 when the text is in the target language already */
    LanguageCode source;
    bool is_source_inferred;
} Itinerary;

/* `source` may be NULL or "auto" when only one language leads to the target. Errors list what there
 * is. */
bool itinerary_plan(Translators translators, const char *source, const char *target, Itinerary *out,
                    Error *err);

/* Gives the request its legs and language, and makes the job. There must be a stretch. */
Job *itinerary_create_job(const Itinerary *itinerary, TranslationRequest request, Error *err);
