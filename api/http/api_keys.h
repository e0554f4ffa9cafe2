/* The API keys. Only their digests are kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config/settings.h"

typedef struct {
    unsigned char bytes[32];
} KeyDigest;

/* Starts as {0}, with no keys. */
typedef struct {
    KeyDigest *digests;
    size_t count;
    size_t capacity;
} ApiKeys;

/* Reads those of --api-key and --api-key-file. An error never quotes a key. */
bool api_keys_load(const Settings *settings, ApiKeys *keys, Error *err);
void api_keys_free(ApiKeys *keys);

/* Whether the text, which may be NULL, is one of them. */
bool api_keys_hold(const ApiKeys *keys, const char *text);

/* A number that tells one header's "SCHEME KEY" from another's, whether or not the key is checked.
 * It is 0 for NULL. */
bool api_keys_identify(const char *credentials, uint64_t *out, Error *err);

/* Whether there are no keys, or a header's value, which may be NULL, is "SCHEME KEY" with one of
 * them. The time taken tells nothing of them, not even their lengths. */
bool api_keys_accept(const ApiKeys *keys, const char *scheme, const char *credentials);
