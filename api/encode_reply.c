#include "api/encode_reply.h"

#include "api/codec/decimal.h"
#include "api/codec/json_writer.h"
#include "engine/base/memory.h"
#include "engine/jobs/encode/entities.h"
#include "engine/jobs/encode/scores.h"

enum {
    NUMBER_BYTES = 10,
    OBJECT_BYTES = 40,
};

void encode_put_vector(Buffer *out, const Job *job, size_t input)
{
    const size_t count = encode_settings(job)->dimensions;
    buffer_append_text(out, "[");
    char *room = buffer_reserve(out, count * DECIMAL_ROOM);
    if (!room)
        return;
    char *end = decimal_write_floats(room, encode_result(job, input)->values, count);
    end[-1] = ']'; /* for the last comma */
    buffer_resize(out, (size_t)(end - out->data));
}

void encode_put_truncated(Buffer *out, bool truncated)
{
    buffer_append_text(out, truncated ? ",\"truncated\":true" : "");
}

static void open_scored(Buffer *out, const char *key, const char *label, float score)
{
    json_put_comma(out);
    buffer_append_text(out, "{");
    json_put_member(out, key, label);
    json_put_key(out, "score");
    json_put_float(out, score);
}

bool encode_put_labels(Buffer *out, const Job *job, size_t input, size_t count, Error *err)
{
    Ranked *ranked = encode_rank_labels(job, input, err);
    if (!ranked)
        return false;
    for (size_t i = 0; i < count; i++) {
        open_scored(out, "label", encode_encoder(job)->labels[ranked[i].index], ranked[i].score);
        encode_put_truncated(out, encode_result(job, input)->truncated);
        buffer_append_text(out, "}");
    }
    mem_free(ranked);
    return true;
}

static void put_count(Buffer *out, const char *key, size_t count)
{
    json_put_key(out, key);
    json_put_integer(out, (int64_t)count);
}

static bool put_entities(Buffer *out, const Job *job, size_t input, Error *err)
{
    const bool are_tokens = encode_settings(job)->grouping == GROUP_NONE;
    Entities entities = {0};
    const bool ok = encode_find_entities(job, input, &entities, err);
    for (size_t i = 0; ok && i < entities.count; i++) {
        const Entity *entity = &entities.items[i];
        open_scored(out, are_tokens ? "entity" : "entity_group", entity->label, entity->score);
        if (are_tokens)
            put_count(out, "index", entity->index);
        json_put_key(out, "word");
        json_put_string(out, entity->word.data, entity->word.size);
        put_count(out, "start", entity->start);
        put_count(out, "end", entity->end);
        buffer_append_text(out, "}");
    }
    entities_free(&entities);
    return ok;
}

bool encode_put_result(Buffer *out, const Job *job, size_t input, Error *err)
{
    const EncoderTask task = encode_encoder(job)->task;
    if (task == ENCODER_EMBEDS) {
        encode_put_vector(out, job, input);
        return true;
    }
    buffer_append_text(out, "[");
    const bool ok = task == ENCODER_CLASSIFIES
                        ? encode_put_labels(out, job, input, encode_settings(job)->top_k, err)
                        : put_entities(out, job, input, err);
    buffer_append_text(out, "]");
    return ok;
}

size_t encode_reply_cost(const Job *job)
{
    const TextEncoder *encoder = encode_encoder(job);
    if (encoder->task == ENCODER_LABELS_TOKENS)
        return encode_total_tokens(job) * (OBJECT_BYTES + encoder->width);
    return encode_result_count(job) * encoder->width *
           (encoder->task == ENCODER_EMBEDS ? NUMBER_BYTES : OBJECT_BYTES);
}
