/* From a body's fields to a job that translates, whichever protocol names them. */
#pragma once

#include "api/http/exchange.h"
#include "engine/jobs/translate/languages/itinerary.h"

/* The state of a handler that translates. */
typedef struct {
    size_t count;
    bool is_list;
    size_t *characters;    /* in each text */
    size_t bytes;          /* in all */
    const Span *unchanged; /* the texts, while `start` runs: the result when there is no job */
    LanguageCode source;
    bool is_source_inferred;
} Translation;

/* The names of a protocol's fields. All share "model", "glossary" and "parameters". */
typedef struct {
    const char *text;
    const char *source;
    const char *target;
} TranslateKeys;

/* A Dialect's read_body, for JSON or a form. */
bool translate_read_body(Exchange *exchange, Error *err);

/* Reads a string. One that is empty, as a form sends what was not filled in, counts as absent. */
bool translate_read_text(const Exchange *exchange, const char *key, const char **out, Error *err);

/* Sets the exchange's state and job from its JSON, or has the handler finish at once. */
bool translate_start(Exchange *exchange, TranslateKeys keys, const Format *format, Error *err);

size_t translate_reply_cost(const Exchange *exchange);
bool translate_result(Exchange *exchange, size_t text, TranslationResult *out, Error *err);

/* Appends each warning as an element of a list. `index` is that of its text, or SIZE_MAX. */
void translate_put_warnings(Buffer *out, const TranslationResult *result, size_t index);

/* Of the served models, or the one that the JSON's "model" names. It lies in the scratch arena. */
bool translate_map_languages(Exchange *exchange, LanguageMap *out, Error *err);

/* Appends its English name, and its script or region, as a string. */
void translate_put_name(Buffer *out, const LanguageCode *code);
