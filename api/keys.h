/* The API keys. Only their digests are kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "config/settings.h"

typedef struct {
    unsigned char bytes[32];
} KeyDigest;

/* Starts as {0}, with no keys. */
typedef struct {
    KeyDigest *digests;
    size_t count;
    size_t capacity;
} Keys;

/* Reads those of --api-key and --api-key-file. An error never quotes a key. */
bool keys_load(const Settings *settings, Keys *keys, Error *err);
void keys_free(Keys *keys);

/* Whether there are no keys, or a header's value, which may be NULL, is "SCHEME KEY" with one of
 * them. The time taken tells nothing of them, not even their lengths. */
bool keys_accept(const Keys *keys, const char *scheme, const char *credentials);
