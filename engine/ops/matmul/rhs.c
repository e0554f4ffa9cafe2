#include "engine/ops/matmul/rhs.h"

#include "engine/base/memory.h"
#include "engine/kernels/spills.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/quant/int8.h"

static bool pack_floats(const Rhs *rhs, size_t index, const Tensor *weights, const Packer *packer,
                        Packed *out, Error *err)
{
    const size_t size = rhs->depth * rhs->columns;
    if (rhs->stays_wide) {
        *out = packed_describe(DTYPE_F32, rhs->depth, rhs->columns, packer->kernels->panel_width);
        out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
        if (out->data)
            packer->kernels->pack_columns(out, floats_of(weights) + index * size, rhs->depth);
        return out->data != NULL;
    }
    float *derived = NULL;
    if (rhs->derive) {
        derived = mem_alloc(size, sizeof *derived, err);
        if (!derived)
            return false;
        rhs->derive(derived, weights);
    }
    const MatrixView view = {.data = derived ? derived : floats_of(weights) + index * size,
                             .dtype = DTYPE_F32,
                             .depth = rhs->depth,
                             .columns = rhs->columns,
                             .depth_stride = rhs->transposed ? 1 : rhs->columns,
                             .column_stride = rhs->transposed ? rhs->depth : 1};
    const bool packed = weights_pack(packer, &view, 1, packer->kernels->panel_width, out, err);
    if (derived)
        mem_free_pages(derived, size * sizeof *derived);
    return packed;
}

static bool pack_int8(const Rhs *rhs, size_t index, const Node *node, const Tensor *weights,
                      const Packer *packer, Packed *out, Error *err)
{
    const size_t width = packer->kernels->panel_width;
    *out = packed_describe(DTYPE_I8, rhs->depth, rhs->columns, width);
    out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
    out->scales = arena_alloc(packer->arena, rhs->columns, sizeof *out->scales, err);
    out->sums = arena_alloc(packer->arena, rhs->columns, sizeof *out->sums, err);
    if (!out->data || !out->scales || !out->sums)
        return false;

    const Tensor *steps = &node_attribute(node, FUSED_WEIGHT_SCALES)->value;
    const int8_t *matrix = (const int8_t *)weights->data + index * rhs->depth * rhs->columns;
    const size_t stride = rhs->transposed ? 1 : rhs->columns;
    for (size_t c = 0; c < round_up(rhs->columns, width); c++) {
        int8_t *packed = (int8_t *)packed_panel(out, c / width) + c % width * WORD_BYTES;
        const size_t start = rhs->transposed ? c * rhs->depth : c;
        int32_t sum = 0;
        for (size_t k = 0; k < rhs->depth; k++) {
            const int8_t value = c < rhs->columns ? matrix[start + k * stride] : 0;
            packed[k / WORD_BYTES * width * WORD_BYTES + k % WORD_BYTES] = value;
            sum += value;
        }
        if (c < rhs->columns) {
            out->sums[c] = sum;
            out->scales[c] =
                floats_of(steps)[(index * rhs->columns + c) % shape_count(&steps->shape)];
        }
    }
    return !packer->kernels->likes_bundles || packed_spill(out, packer->arena, err);
}

static Rhs *find(const PrepackCache *cache, const void *data)
{
    const int32_t index =
        cache ? string_map_get(&cache->indices, (const char *)&data, sizeof data) : -1;
    return index >= 0 ? &cache->entries[index] : NULL;
}

static bool remember(PrepackCache *cache, const void *data, const Rhs *rhs, Error *err)
{
    const char *key = arena_copy(&cache->keys, &data, sizeof data, err);
    if (!key || !ARRAY_RESERVE(cache->entries, cache->capacity, cache->count + 1, err))
        return false;
    cache->entries[cache->count] = *rhs;
    return string_map_put(&cache->indices, key, sizeof data, (int32_t)cache->count++, err);
}

void prepack_cache_forget(PrepackCache *cache, const void *data)
{
    Rhs *rhs = find(cache, data);
    if (rhs)
        *rhs = (Rhs){0};
}

void prepack_cache_free(PrepackCache *cache)
{
    string_map_free(&cache->indices);
    arena_free(&cache->keys);
    free(cache->entries);
}

static bool pack_anew(Rhs *rhs, const Node *node, const Tensor *constant, const Packer *packer,
                      Error *err)
{
    Packed *packed = arena_alloc(packer->arena, rhs->count, sizeof *packed, err);
    if (!packed)
        return false;
    rhs->packed = packed;
    const bool is_bytes = constant->dtype == DTYPE_I8; /* whose scales are the node's own */
    for (size_t i = 0; i < rhs->count; i++) {
        if (is_bytes ? !pack_int8(rhs, i, node, constant, packer, &packed[i], err)
                     : !pack_floats(rhs, i, constant, packer, &packed[i], err))
            return false;
    }
    return is_bytes || !packer->prepacked || remember(packer->prepacked, constant->data, rhs, err);
}

bool rhs_prepack(Rhs *rhs, Node *node, const Tensor *constant, const Packer *packer, Error *err)
{
    const Rhs *earlier = find(packer->prepacked, constant->data);
    if (earlier && earlier->count == rhs->count && earlier->depth == rhs->depth &&
        earlier->columns == rhs->columns && earlier->transposed == rhs->transposed &&
        earlier->stays_wide == rhs->stays_wide && earlier->derive == rhs->derive)
        rhs->packed = earlier->packed;
    else if (!pack_anew(rhs, node, constant, packer, err))
        return false;
    rhs->shape = constant->shape;
    node->inputs[rhs->input] = NO_VALUE;
    return true;
}

static Packed describe(const Rhs *rhs, const OpPlan *plan)
{
    return packed_describe(DTYPE_F32, rhs->depth, rhs->columns, plan->kernels->panel_width);
}

OpPhase rhs_plan(Rhs *rhs, OpPlan *plan)
{
    if (rhs->packed)
        return (OpPhase){0};
    const Packed matrix = describe(rhs, plan);
    rhs->offset = shared_reserve(plan, rhs->count * packed_bytes(&matrix));
    return (OpPhase){.items = rhs->count * packed_panels(&matrix), .cost = 8 * rhs->depth};
}

void rhs_pack(const Rhs *rhs, const OpPlan *plan, const float *source, const OpWork *work)
{
    const size_t panels = divide_up(rhs->columns, plan->kernels->panel_width);
    for (size_t item = work->begin; item < work->end; item++) {
        Packed panel = rhs_matrix(rhs, plan, item / panels);
        const size_t column = item % panels * panel.width;
        panel.data = packed_panel(&panel, item % panels);
        panel.columns = size_min(panel.width, rhs->columns - column);
        const float *matrix = source + item / panels * rhs->depth * rhs->columns;
        if (rhs->transposed)
            plan->kernels->pack_columns(&panel, matrix + column * rhs->depth, rhs->depth);
        else
            plan->kernels->pack_rows(&panel, matrix + column, rhs->columns);
    }
}

Packed rhs_matrix(const Rhs *rhs, const OpPlan *plan, size_t index)
{
    if (rhs->packed)
        return rhs->packed[index];
    Packed matrix = describe(rhs, plan);
    matrix.data = shared_at(plan, rhs->offset + index * packed_bytes(&matrix));
    return matrix;
}

Matmul rhs_matmul(const Rhs *rhs, const OpPlan *plan, size_t rows)
{
    return (Matmul){
        .a_stride = rhs->depth, .rows = rows, .b = describe(rhs, plan), .out_stride = rhs->columns};
}

OpPhase rhs_phase(const Rhs *rhs, const OpPlan *plan, const Matmul *job)
{
    const OpPhase one = matmul_phase(plan->kernels, job);
    return (OpPhase){one.items * rhs->count, one.cost};
}

void rhs_multiply(const Rhs *rhs, const OpPlan *plan, const Matmul *first, MatmulSteps steps,
                  Interval items)
{
    const size_t each = matmul_phase(plan->kernels, first).items;
    Matmul job = *first;
    for (size_t item = items.begin; item < items.end; item++) {
        const size_t index = item / each;
        job.a = first->a + index * steps.a;
        job.b = rhs_matrix(rhs, plan, index);
        job.out = first->out + index * steps.out;
        job.bias = first->bias ? first->bias + index * steps.bias : NULL;
        matmul_items(plan->kernels, &job, item % each, item % each + 1);
    }
}

void rhs_count_load(const Rhs *rhs, OpPlan *plan, size_t rows)
{
    plan->load.multiply_adds += rows * rhs->depth * rhs->columns;
    for (size_t i = 0; rhs->packed && i < rhs->count; i++)
        op_count_product(plan, 0, &rhs->packed[i]);
}
