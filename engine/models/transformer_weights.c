#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/positions.h"
#include "engine/models/transformer.h"
#include "engine/models/weight_reader.h"

static AttentionWeights load_attention(WeightReader *reader, const Architecture *architecture,
                                       const StackSize *size, const AttentionNames *names,
                                       bool is_cross)
{
    const size_t hidden = architecture->hidden;
    const size_t queries = size->heads * size->head_size;
    const size_t keys = size->kv_heads * size->head_size;
    const LinearPart parts[] = {{names->query, names->key ? queries : queries + 2 * keys},
                                {names->key, keys},
                                {names->value, keys}};
    const LinearPart out = {names->out, hidden};
    const size_t joined = names->key && !is_cross ? 3 : 1;

    AttentionWeights weights = {.norm = reader_norm(reader, names->norm, architecture, 1)};
    weights.in = reader_linear(reader, parts, joined, hidden, architecture->qkv_bias);
    weights.out = reader_linear(reader, &out, 1, queries, architecture->attention_out_bias);
    if (is_cross)
        weights.from_input = reader_linear(reader, parts + 1, 2, hidden, architecture->qkv_bias);
    return weights;
}

static Layer load_layer(WeightReader *reader, const Architecture *architecture,
                        const StackSize *size, const StackNames *names)
{
    Layer layer = {.self = load_attention(reader, architecture, size, &names->self, false)};
    if (names->cross.norm)
        layer.cross = load_attention(reader, architecture, size, &names->cross, true);

    const FeedForwardNames *modules = &names->feed_forward;
    const bool gated = architecture->gated;
    const bool has_bias = architecture->feed_forward_bias;
    const LinearPart up[] = {{gated ? modules->gate : modules->up, size->inner},
                             {modules->gated_up, size->inner}};
    const LinearPart down = {modules->down, architecture->hidden};
    layer.feed_forward_norm = reader_norm(reader, modules->norm, architecture, 1);
    layer.up = reader_linear(reader, up, gated ? 2 : 1, architecture->hidden, has_bias);
    layer.up.activation = gated ? ACTIVATION_NONE : architecture->activation;
    layer.down = reader_linear(reader, &down, 1, size->inner, has_bias);
    return layer;
}

/* Spreads the stored value of each bucket over the distances that fall in it. */
static RelativeBias load_relative_bias(WeightReader *reader, const Transformer *model,
                                       const Stack *stack, const char *module)
{
    const size_t heads = stack->size.heads;
    const size_t reach = model->max_positions;
    const Packed buckets = reader_exact_table(reader, module, model->architecture.buckets, heads);
    float *values = reader_alloc(reader, heads, sizeof *values);
    float *table = reader_alloc(reader, heads * (2 * reach + 1), sizeof *table);
    for (size_t at = 0; at <= 2 * reach && table; at++) {
        const ptrdiff_t distance = (ptrdiff_t)at - (ptrdiff_t)reach;
        const bool both_ways = stack == &model->encoder;
        packed_read_column(&buckets, positions_bucket(&model->architecture, distance, both_ways),
                           values);
        for (size_t head = 0; head < heads; head++)
            table[head * (2 * reach + 1) + at] = values[head];
    }
    return (RelativeBias){table, reach};
}

static Packed load_position_table(WeightReader *reader, const Transformer *model,
                                  const char *module)
{
    const PositionKind kind = model->family->positions;
    const Architecture *architecture = &model->architecture;
    const size_t hidden = architecture->hidden;
    size_t rows = model->max_positions + model->family->position_offset;
    if (kind == POSITIONS_LEARNED ||
        (kind == POSITIONS_SINUSOID && reader_find(reader, module, ".weight")))
        return reader_exact_table(reader, module, rows, hidden);

    rows += kind == POSITIONS_SINUSOID ? 0 : architecture->pad_token + 1;
    Packed table = packed_describe(DTYPE_F32, hidden, rows, 1);
    table.data = reader_alloc(reader, rows * hidden, sizeof(float));
    if (table.data && kind == POSITIONS_SINUSOID)
        positions_sinusoid(table.data, rows, hidden);
    else if (table.data)
        positions_sinusoid_after_pad(table.data, rows, hidden, architecture->pad_token);
    return table;
}

static void load_positions(WeightReader *reader, const Transformer *model, Stack *stack,
                           const char *module)
{
    const StackSize *size = &stack->size;
    if (model->family->positions == POSITIONS_RELATIVE_BIAS) {
        stack->relative_bias = load_relative_bias(reader, model, stack, module);
    } else if (model->family->positions == POSITIONS_ROTARY) {
        float *frequencies = reader_alloc(reader, size->head_size / 2, sizeof *frequencies);
        if (frequencies)
            positions_rotary_frequencies(frequencies, &model->architecture.rotary, size->head_size);
        stack->rotary = (RotaryParams){frequencies, size->head_size, size->heads + size->kv_heads};
    } else {
        stack->positions = (EmbeddingParams){load_position_table(reader, model, module), 1};
    }
}

static void load_stack(WeightReader *reader, const Transformer *model, Stack *stack,
                       const StackNames *names, float output_scale)
{
    const Architecture *architecture = &model->architecture;
    reader_set_scope(reader, "%s", names->prefix);
    load_positions(reader, model, stack, names->positions);
    if (model->family->has_embedding_norm)
        stack->embedding_norm = reader_norm(reader, names->embedding_norm, architecture, 1);
    if (model->family->has_final_norm)
        stack->final_norm = reader_norm(reader, names->final_norm, architecture, output_scale);

    stack->layers = reader_alloc(reader, stack->size.layers, sizeof *stack->layers);
    for (size_t i = 0; i < stack->size.layers && !reader->failed; i++) {
        reader_set_scope(reader, "%s%s%zu.", names->prefix, names->layers, i);
        stack->layers[i] = load_layer(reader, architecture, &stack->size, names);
    }
}

/* A stack's token table: its own, else whichever of its tied aliases was saved. */
static MatrixView find_embedding(WeightReader *reader, const Transformer *model,
                                 const StackNames *own, size_t vocabulary)
{
    const StackNames *encoder = model->family->encoder ? model->family->encoder : own;
    const StackNames *decoder = model->family->decoder;
    const char *const aliases[][2] = {
        {own->prefix, own->embedding},
        {"", "shared"},
        {encoder->prefix, encoder->embedding},
        {decoder->prefix, decoder->embedding},
        {"", "lm_head"},
    };
    const Architecture *architecture = &model->architecture;
    reader_set_scope(reader, "%s", "");
    if (architecture->tied && architecture->stale_copies &&
        reader_find(reader, "shared", ".weight"))
        return reader_matrix(reader, "shared", vocabulary, architecture->hidden);
    const size_t usable = COUNT_OF(aliases) - !architecture->tied;
    size_t chosen = 0;
    for (size_t i = usable; i-- > 0;) {
        reader_set_scope(reader, "%s", aliases[i][0]);
        chosen = reader_find(reader, aliases[i][1], ".weight") ? i : chosen;
    }
    reader_set_scope(reader, "%s", aliases[chosen][0]);
    return reader_matrix(reader, aliases[chosen][1], vocabulary, model->architecture.hidden);
}

/* Tied tables are often saved under each of their names, and are then held once. */
static bool same_table(const MatrixView *a, const MatrixView *b)
{
    if (a->dtype != b->dtype || a->columns != b->columns || a->depth_stride != b->depth_stride ||
        a->column_stride != b->column_stride)
        return false;
    if (a->data == b->data)
        return true;
    const size_t bytes = a->columns * a->depth * dtype_size(a->dtype);
    bool same = a->depth_stride == 1 && a->column_stride == a->depth;
    for (size_t at = 0; at < bytes && same; at += 4 * MEBIBYTE) {
        const size_t size = size_min(4 * MEBIBYTE, bytes - at);
        same = memcmp((const char *)a->data + at, (const char *)b->data + at, size) == 0;
        file_evict((const char *)a->data + at, size);
        file_evict((const char *)b->data + at, size);
    }
    return same;
}

static void load_vocabulary(WeightReader *reader, Transformer *model)
{
    const Architecture *architecture = &model->architecture;
    const size_t hidden = architecture->hidden;
    const size_t vocabulary = architecture->decoder.vocabulary;
    const MatrixView target = find_embedding(reader, model, model->family->decoder, vocabulary);

    reader_set_scope(reader, "%s", "");
    const bool has_head = !architecture->tied || (!architecture->stale_copies &&
                                                  reader_find(reader, "lm_head", ".weight"));
    const MatrixView head =
        has_head ? reader_matrix(reader, "lm_head", vocabulary, hidden) : target;
    model->head.weights = reader_pack(reader, &head, 1, reader->packer.kernels->panel_width);
    if (reader_find(reader, "final_logits_bias", "")) {
        float *bias = reader_alloc(reader, vocabulary, sizeof *bias);
        reader_vector(reader, "final_logits_bias", "", vocabulary, bias);
        model->head.bias = bias;
    }

    EmbeddingParams tokens = {model->head.weights,
                              architecture->scale_embedding ? (float)sqrt((double)hidden) : 1};
    if (!same_table(&target, &head))
        tokens.table = reader_pack(reader, &target, 1, 1);
    model->decoder.tokens = tokens;
    if (!model->family->encoder)
        return;
    const MatrixView source =
        find_embedding(reader, model, model->family->encoder, architecture->encoder.vocabulary);
    if (!same_table(&source, &target))
        tokens.table = reader_pack(reader, &source, 1, 1);
    model->encoder.tokens = tokens;
}

static bool check_positions(const Transformer *model, Error *err)
{
    const Architecture *architecture = &model->architecture;
    const PositionKind kind = model->family->positions;
    if (kind == POSITIONS_RELATIVE_BIAS &&
        (architecture->buckets < 4 || architecture->max_distance <= architecture->buckets / 2))
        return error_set(err, ERR_BAD_MODEL, "%zu buckets do not suit a maximum distance of %zu",
                         architecture->buckets, architecture->max_distance);
    const size_t halved =
        kind == POSITIONS_ROTARY ? architecture->decoder.head_size : architecture->hidden;
    if (kind != POSITIONS_RELATIVE_BIAS && kind != POSITIONS_LEARNED && (halved % 2 || halved < 4))
        return error_set(err, ERR_UNSUPPORTED, "positions need an even width, not %zu", halved);
    return true;
}

bool transformer_load_weights(Transformer *model, const char *folder, const Packer *packer,
                              Error *err)
{
    const Architecture *architecture = &model->architecture;
    const StackSize *size = &architecture->decoder;
    model->encoder.size = architecture->encoder;
    model->decoder.size = *size;
    model->kv = (KvShape){size->layers, size->kv_heads, size->head_size,
                          packer->kernels->panel_width, packer->int8 ? DTYPE_F16 : DTYPE_F32};

    WeightFiles files;
    if (!check_positions(model, err) ||
        !weight_files_open(folder, architecture->weights_file, &files, err))
        return false;
    WeightReader reader = {.files = &files, .family = model->family, .packer = *packer, .err = err};
    reader.packer.arena = &model->weights;
    load_vocabulary(&reader, model);
    if (model->family->encoder)
        load_stack(&reader, model, &model->encoder, model->family->encoder, 1);
    const double output_scale = architecture->scale_output ? pow(architecture->hidden, -0.5) : 1;
    load_stack(&reader, model, &model->decoder, model->family->decoder, (float)output_scale);
    const bool ok = weight_files_check(&files, err) && !reader.failed;
    weight_files_close(&files);
    return ok;
}
