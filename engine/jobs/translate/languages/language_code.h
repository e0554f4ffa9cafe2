/* Language codes, as people and checkpoints spell them: de, DE, de-AT, de_DE, deu_Latn. */
#pragma once

#include <stdbool.h>

/* A part that the code lacks is empty. */
typedef struct {
    char language[4]; /* of ISO 639-1 where that has one, and otherwise as it was given */
    char script[5];   /* "Hant" */
    char region[4];   /* "BR" */
} LanguageCode;

typedef struct {
    char text[sizeof(LanguageCode)];
} LanguageLabel;

/* Gives false for text that does not have the shape of a code. */
bool language_code_parse(const char *text, LanguageCode *out);

/* "zh-Hant", as BCP 47 spells it. */
LanguageLabel language_code_label(const LanguageCode *code);

/* How well a language serves one who asks for another. It is 0 when they are different languages,
 * or in different scripts. Another region will do, but scores lower. */
unsigned language_code_fit(const LanguageCode *asked, const LanguageCode *offered);

/* In English; NULL for a language that ISO 639-1 lacks. */
const char *language_code_name(const LanguageCode *code);
