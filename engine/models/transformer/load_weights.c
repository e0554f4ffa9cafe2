#include <math.h>
#include <stdio.h>

#include "engine/base/memory.h"
#include "engine/models/transformer/calibrate.h"
#include "engine/models/transformer/positions.h"
#include "engine/models/transformer/transformer.h"
#include "engine/models/transformer/weight_reader.h"

static AttentionWeights load_attention(WeightReader *reader, const StackSize *size,
                                       const AttentionNames *names, bool is_cross)
{
    const Architecture *architecture = reader->architecture;
    const size_t hidden = architecture->hidden;
    const size_t queries = size->heads * size->head_size;
    const size_t keys = size->kv_heads * size->head_size;
    const LinearPart parts[] = {{names->query, names->key ? queries : queries + 2 * keys},
                                {names->key, keys},
                                {names->value, keys}};
    const LinearPart out = {names->out, hidden};
    const size_t joined = names->key && !is_cross ? 3 : 1;

    AttentionWeights weights = {.norm = reader_norm(reader, names->norm, 1)};
    weights.in = reader_linear(reader, parts, joined, hidden, architecture->qkv_bias);
    weights.out = reader_linear(reader, &out, 1, queries, architecture->attention_out_bias);
    if (is_cross)
        weights.from_input = reader_linear(reader, parts + 1, 2, hidden, architecture->qkv_bias);
    return weights;
}

static Layer load_layer(WeightReader *reader, const StackSize *size, const StackLayout *names)
{
    const Architecture *architecture = reader->architecture;
    Layer layer = {.self = load_attention(reader, size, &names->self, false)};
    if (names->cross.norm)
        layer.cross = load_attention(reader, size, &names->cross, true);

    const FeedForwardNames *modules = &names->feed_forward;
    const bool gated = architecture->gated;
    const bool has_bias = architecture->feed_forward_bias;
    const LinearPart up[] = {{gated ? modules->gate : modules->up, size->inner},
                             {modules->gated_up, size->inner}};
    const LinearPart down = {modules->down, architecture->hidden};
    layer.feed_forward_norm = reader_norm(reader, modules->norm, 1);
    layer.up = reader_linear(reader, up, gated ? 2 : 1, architecture->hidden, has_bias);
    layer.up.activation = gated ? ACTIVATION_NONE : architecture->activation;
    layer.down = reader_linear(reader, &down, 1, size->inner, has_bias);
    return layer;
}

/* The name of a stack's token table: its own, else whichever of its tied aliases was saved. */
static const char *find_embedding(const WeightReader *reader, const Stack *stack)
{
    const Architecture *architecture = reader->architecture;
    const Family *family = reader->family;
    const char *const aliases[] = {
        architecture->tied && architecture->stale_copies ? "shared" : NULL,
        stack->layout->embedding,
        "shared",
        family->encoder ? family->encoder->embedding : NULL,
        family->decoder ? family->decoder->embedding : NULL,
        architecture->tied ? "lm_head" : NULL,
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        if (aliases[i] && reader_find(reader, aliases[i], ".weight"))
            return aliases[i];
    }
    return stack->layout->embedding;
}

static void load_token_front(WeightReader *reader, Stack *stack)
{
    const Architecture *architecture = reader->architecture;
    const LinearParams table =
        reader_token_table(reader, find_embedding(reader, stack), stack->size.vocabulary, 1, NULL);
    stack->tokens = (EmbeddingParams){
        .table = table.weights,
        .scale = architecture->scale_embedding ? (float)sqrt((double)architecture->hidden) : 1,
        .smoothing = table.smoothing};
}

static void load_language_head(WeightReader *reader, Stack *stack)
{
    const Architecture *architecture = reader->architecture;
    const size_t vocabulary = stack->size.vocabulary;
    const bool is_stored = !architecture->tied || (!architecture->stale_copies &&
                                                   reader_find(reader, "lm_head", ".weight"));
    float *bias = NULL;
    if (reader_find(reader, "final_logits_bias", "")) {
        bias = reader_alloc(reader, vocabulary, sizeof *bias);
        reader_vector(reader, "final_logits_bias", "", vocabulary, bias);
    }
    stack->logits =
        reader_token_table(reader, is_stored ? "lm_head" : find_embedding(reader, stack),
                           vocabulary, reader->packer.kernels->panel_width, bias);
}

/* Each reads with an empty scope. */
typedef void PartLoader(WeightReader *reader, Stack *stack);

static PartLoader *const front_loaders[] = {[FRONT_TOKENS] = load_token_front};
static PartLoader *const head_loaders[] = {
    [HEAD_LANGUAGE] = load_language_head, [HEAD_CROSS_KEYS] = NULL, /* its weights are in the
                                                                       decoder's layers */
};

static void load_stack(WeightReader *reader, const Transformer *model, Stack *stack)
{
    const Architecture *architecture = &model->architecture;
    const StackLayout *layout = stack->layout;
    if (!layout)
        return;
    /* The head comes first, since a tied front can read the head's panels. */
    reader->scope[0] = '\0';
    if (head_loaders[layout->head])
        head_loaders[layout->head](reader, stack);
    front_loaders[layout->front](reader, stack);

    snprintf(reader->scope, sizeof reader->scope, "%s", layout->prefix);
    positions_load(reader, model, stack);
    if (layout->embedding_norm)
        stack->embedding_norm = reader_norm(reader, layout->embedding_norm, 1);
    const bool is_scaled = layout->head == HEAD_LANGUAGE && architecture->scale_output;
    if (model->family->norm_order == PRE_NORM)
        stack->final_norm = reader_norm(reader, layout->final_norm,
                                        is_scaled ? (float)pow(architecture->hidden, -0.5) : 1);

    stack->layers = reader_alloc(reader, stack->size.layers, sizeof *stack->layers);
    for (size_t i = 0; i < stack->size.layers && !reader->failed; i++) {
        snprintf(reader->scope, sizeof reader->scope, "%s%s%zu.", layout->prefix, layout->layers,
                 i);
        stack->layers[i] = load_layer(reader, &stack->size, layout);
    }
}

bool transformer_load_weights(Transformer *model, const char *folder, const Packer *packer,
                              const TokenSample *sample, Error *err)
{
    const Architecture *architecture = &model->architecture;
    const StackSize *size = &architecture->decoder;
    model->encoder = (Stack){.layout = model->family->encoder, .size = architecture->encoder};
    model->decoder = (Stack){.layout = model->family->decoder, .size = *size, .is_decoder = true};
    model->kv = (KvShape){size->layers, size->kv_heads, size->head_size,
                          packer->kernels->panel_width, packer->int8 ? DTYPE_F16 : DTYPE_F32};

    WeightFiles files;
    if (!weight_files_open(folder, architecture->weights_file, &files, err))
        return false;
    WeightReader reader = {.files = &files,
                           .family = model->family,
                           .architecture = architecture,
                           .packer = *packer,
                           .err = err};
    reader.packer.arena = &model->weights;
    load_stack(&reader, model, &model->decoder);
    load_stack(&reader, model, &model->encoder);
    if (!reader.failed && reader.waiting_count > 0)
        reader.failed = !transformer_calibrate(model, &reader, sample);
    const bool ok = mapped_files_check(files.files, err) && !reader.failed;
    free(reader.waiting);
    weight_files_close(&files);
    return ok;
}
