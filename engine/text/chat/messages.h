/* From OpenAI's messages to those that a template reads. */
#pragma once

#include "engine/base/json.h"

/* Checks the messages, and appends them to the list `out`, but for the first `dropped` turns. Each
 * gets its content as one string, and its role as a raw item. */
bool messages_read(const cJSON *messages, size_t dropped, cJSON *out, Error *err);

/* How many of them are a user's. */
size_t messages_count_turns(const cJSON *messages);
