/* Parameters whose values come as plain text, from a command's flags or a form's fields. */
#pragma once

#include "engine/search/options.h"

/* Adds `text` as the JSON that it spells, if that suits the kind, or else as a string. NULL is
 * true. A list may be given again and again, with one item or several. Fails only for lack of
 * memory. */
bool spelled_value_add(cJSON *parameters, const char *key, const char *text, ParameterKind kind);
