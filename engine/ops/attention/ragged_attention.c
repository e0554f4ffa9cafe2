#include "engine/ops/attention/ragged_attention.h"

#include <string.h>

#include "engine/ops/attention/attend_rounded.h"
#include "engine/tensor/half.h"

enum {
    WINDOW_ROWS = 48,   /* that are given the same range of keys */
    ITEMS_A_THREAD = 8, /* enough to share out evenly */
    LONG_SEGMENT = 16,  /* rows, which repay a phase that only stores their keys */
};

/* One item of work: a segment's rows under one key head, or under one of its query heads. */
typedef struct {
    const Segment *segment;
    size_t head;
    size_t first_query;
    size_t queries;
    bool is_stored;
    const float *rows; /* the segment's part of the input */
    size_t stride;
} HeadWork;

static HeadWork head_work(const OpPlan *plan, size_t item)
{
    const AttentionParams *params = plan->node->params;
    const size_t heads = params->kv.heads, group = params->query_heads / heads;
    const Segment *segment = &plan->batch->segments[item / heads];
    const size_t stride = (size_t)plan->in[0]->shape.dims[1];
    return (HeadWork){.segment = segment,
                      .head = item % heads,
                      .first_query = item % heads * group,
                      .queries = group,
                      .rows = (const float *)plan->in[0]->data + segment->first_row * stride,
                      .stride = stride};
}

/* Keys and values are the input's last columns. */
static const float *first_key(const KvShape *kv, const HeadWork *work)
{
    return work->rows + work->stride - (2 * kv->heads - work->head) * kv->head_size;
}

/* Puts a key in the middle of a panel, which the packing kernels cannot. */
static void insert_key(const Packed *keys, size_t column, const float *key)
{
    void *panel = packed_panel(keys, column / keys->width);
    for (size_t i = 0, at = column % keys->width; i < keys->depth; i++, at += keys->width) {
        if (keys->dtype == DTYPE_F32)
            ((float *)panel)[at] = key[i];
        else
            ((uint16_t *)panel)[at] = f16_from_float(key[i]);
    }
}

/* Packs the segment's rows at its position. */
static void pack_head(const OpPlan *plan, const HeadWork *work, KvHead head)
{
    const KvShape *kv = &((const AttentionParams *)plan->node->params)->kv;
    const size_t position = work->segment->position;
    const size_t end = position + work->segment->rows;
    const float *keys = first_key(kv, work);
    head.values.data =
        (char *)head.values.data + position * kv->panel_width * dtype_size(kv->dtype);
    head.values.depth = work->segment->rows;
    plan->kernels->pack_rows(&head.values, keys + kv->heads * kv->head_size, work->stride);

    size_t column = position;
    for (; column % kv->panel_width != 0 && column < end; column++, keys += work->stride)
        insert_key(&head.keys, column, keys);
    if (column == end)
        return;
    if (work->segment->appends && end % kv->panel_width != 0) /* for keys that are inserted later */
        memset(packed_panel(&head.keys, end / kv->panel_width), 0, head.keys.panel_bytes);
    head.keys.data = packed_panel(&head.keys, column / kv->panel_width);
    head.keys.columns = end - column;
    plan->kernels->pack_columns(&head.keys, keys, work->stride);
}

static void store_vector(const Kernels *kernels, const KvShape *kv, float *slot,
                         const float *vector)
{
    if (kv->dtype == DTYPE_F32)
        memcpy(slot, vector, kv->head_size * sizeof *vector);
    else
        kernels->convert(slot, kv->dtype, vector, DTYPE_F32, kv->head_size);
}

static AttentionKind kind_for(const AttentionParams *params, const Segment *segment)
{
    return params->kind == ATTENTION_STEP && segment->appends ? ATTENTION_PROMPT : params->kind;
}

static bool has_paths(AttentionKind kind)
{
    return kind == ATTENTION_STEP || kind == ATTENTION_PREFIX;
}

/* Puts the rows' keys and values in `head`, or in the slots that were last added to the paths. */
static void store_head(const OpPlan *plan, const HeadWork *work, KvHead head)
{
    const AttentionParams *params = plan->node->params;
    const KvShape *kv = &params->kv;
    if (!has_paths(kind_for(params, work->segment))) {
        pack_head(plan, work, head);
        return;
    }
    const KvCache *cache = work->segment->cache;
    const size_t rows = work->segment->rows;
    const size_t offset = kv_slot_offset(kv, params->layer, work->head);
    for (size_t row = 0; row < rows; row++) {
        const size_t at = params->kind == ATTENTION_STEP
                              ? row * cache->capacity.steps + cache->length - 1
                              : cache->length - rows + row;
        const float *key = first_key(kv, work) + row * work->stride;
        float *slot = cache->paths[at] + offset;
        store_vector(plan->kernels, kv, slot, key);
        store_vector(plan->kernels, kv, slot + kv_vector_room(kv), key + kv->heads * kv->head_size);
    }
}

/* Those that the segment's last row sees, shared and on its path. */
static size_t count_keys(AttentionKind kind, const Segment *segment)
{
    if (kind == ATTENTION_CROSS)
        return segment->cache->capacity.shared_tokens;
    return segment->position + (kind == ATTENTION_STEP ? 1 : segment->rows);
}

/* Gives each block of an encoder's rows only the keys that its windows hold. */
static void attend_nearby(const Kernels *kernels, const Attend *whole, size_t reach, float *scratch)
{
    const size_t width = whole->keys.width;
    for (size_t row = 0; row < whole->rows; row += WINDOW_ROWS) {
        const size_t first = (row - size_min(row, reach)) / width * width;
        Attend job = *whole;
        job.rows = size_min(WINDOW_ROWS, whole->rows - row);
        job.queries += row * job.query_stride;
        job.out += row * job.out_stride;
        job.bias += (ptrdiff_t)first - (ptrdiff_t)row;
        job.keys.data = packed_panel(&job.keys, first / width);
        job.values.data = (char *)job.values.data + first * width * dtype_size(job.values.dtype);
        job.keys.columns = job.values.depth = size_min(whole->rows, row + job.rows + reach) - first;
        attend(kernels, &job, scratch);
    }
}

/* It depends on the segment alone, so the bits are the same in any batch. */
static bool is_rounded(const OpPlan *plan, const Segment *segment)
{
    const AttentionParams *params = plan->node->params;
    return params->kind == ATTENTION_ENCODE && params->may_round && params->window_reach == 0 &&
           !params->reports &&
           attend_rounded_suits(plan->kernels, segment->rows, params->kv.head_size);
}

/* A lone row's query heads that share keys become the job's rows, and read those keys once. */
static void join_queries(Attend *job, const AttentionParams *params, size_t group)
{
    job->rows = group;
    job->query_stride = job->out_stride = params->kv.head_size;
    job->path_stride = 0;
    job->bias_stride = (ptrdiff_t)params->bias.head_stride;
    job->causal = false;
}

static void attend_head(const OpPlan *plan, const HeadWork *work, char *scratch)
{
    const AttentionParams *params = plan->node->params;
    const AttentionKind kind = kind_for(params, work->segment);
    const KvShape *kv = &params->kv;
    const Segment *segment = work->segment;
    const bool rounds = is_rounded(plan, segment);

    KvHead head = kv_head_in(kv, segment->rows, scratch);
    if (kind != ATTENTION_ENCODE)
        head = kv_cache_head(segment->cache, params->layer, work->head);
    else if (!rounds)
        scratch += kv_head_bytes(kv, segment->rows);
    if (kind != ATTENTION_CROSS && !rounds && !work->is_stored)
        store_head(plan, work, head);

    Attend job = {.query_stride = work->stride,
                  .rows = segment->rows,
                  .out_stride = params->query_heads * kv->head_size,
                  .keys = head.keys,
                  .values = head.values,
                  .scale = params->scale,
                  .bias_stride = kind == ATTENTION_STEP ? 0 : -1,
                  .causal = kind == ATTENTION_PROMPT || kind == ATTENTION_PREFIX,
                  .visible = segment->position + 1};
    if (has_paths(kind)) {
        job.paths = segment->cache->paths;
        job.path_stride = kind == ATTENTION_STEP ? segment->cache->capacity.steps : 0;
        job.path_length = segment->cache->length;
        job.path_offset = kv_slot_offset(kv, params->layer, work->head);
        job.value_offset = kv_vector_room(kv);
        job.path_ahead = work->head + 1 < kv->heads ? kv_slot_offset(kv, 0, 1) : 0;
    }
    job.keys.columns = job.values.depth = count_keys(kind, segment) - job.path_length;

    float *out = (float *)plan->out[0]->data + segment->first_row * job.out_stride;
    const RelativeBias *bias = &params->bias;
    const bool joins = segment->rows == 1 && kind != ATTENTION_ENCODE && !params->reports;
    if (joins)
        join_queries(&job, params, work->queries);
    for (size_t member = 0; member < (joins ? 1 : work->queries); member++) {
        const size_t query = work->first_query + member;
        job.queries = work->rows + query * kv->head_size;
        job.out = out + query * kv->head_size;
        if (bias->table)
            job.bias = bias->table + query * bias->head_stride + bias->reach - segment->position;
        if (segment->input_bias && (kind == ATTENTION_ENCODE || kind == ATTENTION_CROSS)) {
            job.bias = segment->input_bias;
            job.bias_stride = 0;
        }
        const int32_t place = params->reports ? params->reports[query] : NOT_REPORTED;
        job.weight_sums = segment->weight_sums && place != NOT_REPORTED
                              ? segment->weight_sums + (size_t)place * segment->weight_stride
                              : NULL;
        if (rounds) {
            const float *keys = first_key(kv, work);
            const HeadRows rows = {keys, keys + kv->heads * kv->head_size, work->stride};
            attend_rounded(plan->kernels, &job, &rows, scratch);
        } else if (kind == ATTENTION_ENCODE && params->window_reach > 0) {
            attend_nearby(plan->kernels, &job, params->window_reach, (float *)scratch);
        } else {
            attend(plan->kernels, &job, (float *)scratch);
        }
    }
}

static OpPhase storing_phase(const OpPlan *plan)
{
    const AttentionParams *params = plan->node->params;
    const size_t items = plan->batch->count * params->kv.heads;
    return (OpPhase){.items = items, .cost = shape_count(&plan->in[0]->shape) / items};
}

static void store_run(const OpPlan *plan, const OpWork *work)
{
    const AttentionParams *params = plan->node->params;
    for (size_t item = work->begin; item < work->end; item++) {
        const HeadWork head = head_work(plan, item);
        store_head(plan, &head, kv_cache_head(head.segment->cache, params->layer, head.head));
    }
}

/* A prompt's few key heads would leave threads idle. They are then stored in a phase of their own,
 * and each query head is an item of the next. */
static bool splits_groups(const OpPlan *plan)
{
    const AttentionParams *params = plan->node->params;
    const size_t segments = plan->batch->count;
    return plan->threads > 1 && params->query_heads > params->kv.heads &&
           params->kind != ATTENTION_ENCODE && params->kind != ATTENTION_CROSS &&
           segments * params->kv.heads < ITEMS_A_THREAD * plan->threads &&
           (size_t)plan->in[0]->shape.dims[0] >= LONG_SEGMENT * segments;
}

static bool attention_configure(OpPlan *plan, Error *err)
{
    (void)err;
    const AttentionParams *params = plan->node->params;
    const RaggedBatch *batch = plan->batch;
    size_t most_keys = 0;
    size_t pairs = 0;
    size_t all_keys = 0;
    size_t most_rounded = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const Segment *segment = &batch->segments[i];
        const size_t keys = count_keys(params->kind, segment);
        most_keys = size_max(most_keys, keys);
        pairs += keys * segment->rows;
        all_keys += keys;
        most_rounded = size_max(most_rounded, is_rounded(plan, segment) ? keys : 0);
    }

    const size_t width = params->query_heads * params->kv.head_size;
    const Shape shape = shape_matrix((size_t)plan->in[0]->shape.dims[0], width);
    tensor_describe(plan->out[0], DTYPE_F32, &shape);
    plan->thread_bytes = attend_scratch_bytes(most_keys);
    if (params->kind == ATTENTION_ENCODE)
        plan->thread_bytes += kv_head_bytes(&params->kv, most_keys);
    if (most_rounded > 0)
        plan->thread_bytes =
            size_max(plan->thread_bytes, attend_rounded_scratch_bytes(plan->kernels, most_rounded,
                                                                      params->kv.head_size));
    const bool splits = batch->count > 0 && splits_groups(plan);
    const size_t items = batch->count * (splits ? params->query_heads : params->kv.heads);
    if (splits)
        plan->phases[0] = storing_phase(plan);
    plan->phases[1] = (OpPhase){.items = items, .cost = pairs * width / size_max(items, 1)};
    /* A prompt's rows see half of their keys, and beams may share the whole of their paths. */
    plan->load.multiply_adds = pairs * width * (params->kind == ATTENTION_PROMPT ? 1 : 2);
    if (params->kind != ATTENTION_ENCODE)
        plan->load.stored_bytes =
            all_keys * params->kv.heads * 2 * kv_vector_room(&params->kv) * sizeof(float);
    return true;
}

static void attention_run(const OpPlan *plan, const OpWork *work)
{
    const AttentionParams *params = plan->node->params;
    if (work->phase == 0) {
        store_run(plan, work);
        return;
    }
    const size_t parts = plan->phases[0].items > 0 ? params->query_heads / params->kv.heads : 1;
    for (size_t item = work->begin; item < work->end; item++) {
        HeadWork head = head_work(plan, item / parts);
        head.queries /= parts;
        head.first_query += item % parts;
        head.is_stored = parts > 1;
        /* Later heads are prefetched while the one before is read. */
        if (has_paths(kind_for(params, head.segment)) && (item == work->begin || head.head == 0))
            kv_cache_prefetch(head.segment->cache, params->layer, head.head);
        attend_head(plan, &head, work->scratch);
    }
}

static bool store_configure(OpPlan *plan, Error *err)
{
    (void)err;
    plan->phases[0] = storing_phase(plan);
    return true;
}

const OpDef op_ragged_attention = {.name = "RaggedAttention",
                                   .min_inputs = 1,
                                   .max_inputs = 1,
                                   .max_outputs = 1,
                                   .configure = attention_configure,
                                   .run = attention_run};

const OpDef op_store_keys = {.name = "StoreKeys",
                             .min_inputs = 1,
                             .max_inputs = 1,
                             .configure = store_configure,
                             .run = store_run};
