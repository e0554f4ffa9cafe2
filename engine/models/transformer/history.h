/* Keeps the keys and values that a decoder-only model has computed, so that a prompt which starts
 * with the same tokens need not compute them again. They lie on the budget's shelf in spans, each
 * under a digest of the model, the work's owner and every token up to the span's end. A prompt's
 * row has the same bits wherever its chunk begins, so an answer is the same with them or without.
 */
#pragma once

#include "engine/models/decoder.h"
#include "engine/ops/attention/kv_cache.h"

/* Starts as {0}, in which state it keeps nothing. */
typedef struct {
    const KvCache *cache;
    const Model *model;
    Token *tokens;  /* of the cache's shared part, as far as it is filled */
    ShelfKey *keys; /* the first stands for the model and the owner, and the rest for spans */
    size_t key_count;
} History;

size_t history_bytes(const KvCapacity *capacity);

/* Close it even if this fails. */
bool history_open(History *history, const Work *work, const KvCache *cache, Error *err);
void history_close(History *history);

/* Fills the cache with what is kept of the start of these tokens, and gives how many that is. */
size_t history_restore(History *history, const Token *tokens, size_t count);

/* Keeps the first `count` of its tokens. */
void history_save(History *history, size_t count);
