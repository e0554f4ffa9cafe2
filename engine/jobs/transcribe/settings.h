/* What a request asks of all the windows of its recordings. */
#pragma once

#include "engine/jobs/search_settings.h"
#include "engine/jobs/transcribe/spoken_languages.h"

/* Starts as {0}. */
typedef struct {
    const Transcriber *transcriber;
    SearchSettings search;
    Arena arena;

    /* The checkpoint's. */
    SpokenLanguages languages;
    Timestamps timestamps;
    Token start;
    Token no_speech;
    TokenList symbols; /* that start a caption, such as "["; the options own them */

    const SpokenLanguage *language; /* NULL to detect it */
    Token task;                     /* NO_TOKEN for a model that knows only English */
    bool translates;
    TokenList context; /* the user's prompt, after the token that announces it */
    bool safeguards;
    bool wants_timestamps;
    bool wants_words;
    const char *whole_constraint; /* the name of one that is about the output as a whole */

    Lengths lengths[2]; /* of a search without timestamps, and of one with them */
} SpeechSettings;

/* The objects are as in a TranscriptionRequest. Free the settings even if this fails. */
bool speech_settings_read(SpeechSettings *settings, const Model *model, const cJSON *defaults,
                          const cJSON *parameters, Error *err);
void speech_settings_free(SpeechSettings *settings);

/* Writes the tokens of a prompt that follow its context, and gives their count. */
size_t speech_settings_opening(const SpeechSettings *settings, const SpokenLanguage *language,
                               bool has_timestamps, Token *out);

/* A search under the request's options, whose prompt is still to be set. */
SearchSpec speech_settings_spec(const SpeechSettings *settings, bool has_timestamps);
