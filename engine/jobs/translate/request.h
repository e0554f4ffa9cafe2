/* What the translate job is given, and what it gives back. */
#pragma once

#include "engine/base/json.h"
#include "engine/documents/document.h"
#include "engine/models/model.h"

enum {
    MAX_LEGS = 2
};

/* One model's part of the way. The objects may be NULL, and each overrides the one before. */
typedef struct {
    Model *model;
    const cJSON *defaults;  /* from its configuration */
    const cJSON *direction; /* "prefix", or "source_lang" and "target_lang" */
} TranslationLeg;

typedef struct {
    TranslationLeg legs[MAX_LEGS]; /* the second translates what the first writes */
    size_t leg_count;
    const char *language; /* the target, as an ISO 639 code */
    const Format *format;
    const Span *texts;
    size_t text_count;
    const cJSON *glossary;   /* {"source term": "target term"}, or NULL */
    const cJSON *parameters; /* of generation, for each leg; or NULL */
} TranslationRequest;

/* A piece that was left in the source's language. */
typedef struct {
    size_t offset;      /* in bytes, where its passage starts in the source */
    size_t line;        /* of that, from 1, plus the line breaks in its text before the piece */
    const char *text;   /* the piece, as a reader sees it */
    const char *reason; /* a phrase for people */
} TranslationWarning;

typedef struct {
    Span text; /* a NUL follows it */
    const TranslationWarning *warnings;
    size_t warning_count;
} TranslationResult;
