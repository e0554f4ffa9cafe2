#pragma once

#include "engine/jobs/search_settings.h"

/* Puts the token of "target_lang" in the options and, for a request that has text to tokenize,
 * gives that of "source_lang". A model with no language codes refuses both. */
bool languages_choose(SearchSettings *settings, bool has_text, Token *source, Error *err);
