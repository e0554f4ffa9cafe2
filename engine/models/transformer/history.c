#include "engine/models/transformer/history.h"

#include <gnutls/crypto.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/model.h"

typedef struct {
    const KvCache *cache;
    size_t first;
} SpanPlace;

static size_t most_keys(const KvCapacity *capacity)
{
    return capacity->shared_tokens / KV_SPAN_TOKENS + 1;
}

size_t history_bytes(const KvCapacity *capacity)
{
    return capacity->shared_tokens * sizeof(Token) + most_keys(capacity) * sizeof(ShelfKey);
}

bool history_open(History *history, const Work *work, const KvCache *cache, Error *err)
{
    *history = (History){.cache = cache, .model = work->model, .key_count = 1};
    history->keys = mem_alloc(most_keys(&cache->capacity), sizeof *history->keys, err);
    if (!history->keys)
        return false;
    const uint64_t root[] = {work->model->serial, work->owner};
    memcpy(history->keys, root, sizeof root);
    history->tokens = mem_alloc(cache->capacity.shared_tokens, sizeof *history->tokens, err);
    return history->tokens;
}

void history_close(History *history)
{
    free(history->tokens);
    free(history->keys);
}

/* Finds the keys of the whole spans among the first `count` tokens, and gives how many have one. */
static size_t digest_spans(History *history, size_t count)
{
    for (; history->key_count <= count / KV_SPAN_TOKENS; history->key_count++) {
        const size_t span = history->key_count - 1;
        struct {
            ShelfKey before;
            Token tokens[KV_SPAN_TOKENS];
        } message = {.before = history->keys[span]};
        memcpy(message.tokens, history->tokens + span * KV_SPAN_TOKENS, sizeof message.tokens);
        if (gnutls_hash_fast(GNUTLS_DIG_SHA256, &message, sizeof message, &history->keys[span + 1]))
            break;
    }
    return size_min(history->key_count - 1, count / KV_SPAN_TOKENS);
}

static void restore_span(void *context, void *data)
{
    const SpanPlace *place = context;
    kv_span_restore(place->cache, place->first, data);
}

static void save_span(void *context, void *data)
{
    const SpanPlace *place = context;
    kv_span_save(place->cache, place->first, data);
}

size_t history_restore(History *history, const Token *tokens, size_t count)
{
    if (!history->tokens)
        return 0;
    memcpy(history->tokens, tokens, count * sizeof *tokens);
    Shelf *shelf = &history->cache->pool->budget->shelf;
    const size_t spans = digest_spans(history, count);
    SpanPlace place = {history->cache, 0};
    for (size_t i = 0; i < spans && shelf_read(shelf, &history->keys[i + 1], restore_span, &place);
         i++)
        place.first += KV_SPAN_TOKENS;
    return place.first;
}

/* A span is of no use without those before it, so they are made the newer. */
void history_save(History *history, size_t count)
{
    if (!history->tokens)
        return;
    Budget *budget = history->cache->pool->budget;
    const size_t bytes = kv_span_bytes(&history->cache->shape);
    for (size_t span = digest_spans(history, count); span-- > 0;) {
        const ShelfKey *key = &history->keys[span + 1];
        if (shelf_read(&budget->shelf, key, NULL, NULL))
            continue;
        SpanPlace place = {history->cache, span * KV_SPAN_TOKENS};
        shelf_add(&budget->shelf, key, history->model, bytes, save_span, &place);
        budget_settle(budget);
    }
}
