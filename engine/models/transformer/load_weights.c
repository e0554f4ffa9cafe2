#include <math.h>
#include <stdio.h>

#include "engine/base/memory.h"
#include "engine/kernels/screen.h"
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
    const LinearPart parts[] = {
        {.module = names->query, .columns = names->key ? queries : queries + 2 * keys},
        {.module = names->key, .columns = keys, .lacks_bias = names->key_lacks_bias},
        {.module = names->value, .columns = keys}};
    const LinearPart out = {.module = names->out, .columns = hidden};
    const size_t joined = names->key && !is_cross ? 3 : 1;

    AttentionWeights weights = {.norm = reader_norm(reader, names->norm, hidden, 1)};
    weights.head_norms.query = reader_norm(reader, names->query_norm, size->head_size, 1);
    weights.head_norms.key = reader_norm(reader, names->key_norm, size->head_size, 1);
    weights.head_norms.query_heads = size->heads;
    weights.head_norms.key_heads = size->kv_heads;
    weights.out_norm = reader_norm(reader, names->out_norm, hidden, 1);
    weights.in = reader_linear(reader, parts, joined, hidden, architecture->qkv_bias);
    weights.out = reader_linear(reader, &out, 1, queries, architecture->attention_out_bias);
    if (is_cross)
        weights.from_input = reader_linear(reader, parts + 1, 2, hidden, architecture->qkv_bias);
    return weights;
}

static Layer load_layer(WeightReader *reader, const Stack *stack, bool is_first)
{
    const Architecture *architecture = reader->architecture;
    const StackSize *size = &stack->size;
    const StackLayout *names = stack->layout;
    AttentionNames self = names->self;
    if (is_first && names->first_layer_lacks_norm)
        self.norm = NULL;
    Layer layer = {.self = load_attention(reader, size, &self, false)};
    if (names->cross.norm)
        layer.cross = load_attention(reader, size, &names->cross, true);

    const FeedForwardNames *modules = &names->feed_forward;
    const bool gated = architecture->gated;
    const bool has_bias = architecture->feed_forward_bias;
    const bool is_joined = gated && !modules->gated_up;
    const LinearPart up[] = {
        {.module = gated ? modules->gate : modules->up, .columns = (1 + is_joined) * size->inner},
        {.module = modules->gated_up, .columns = size->inner}};
    const LinearPart down = {.module = modules->down, .columns = architecture->hidden};
    layer.feed_forward_norm = reader_norm(reader, modules->norm, architecture->hidden, 1);
    layer.down_norm = reader_norm(reader, modules->out_norm, architecture->hidden, 1);
    layer.up =
        reader_linear(reader, up, gated && !is_joined ? 2 : 1, architecture->hidden, has_bias);
    layer.up.activation = gated ? ACTIVATION_NONE : architecture->activation;
    layer.down = reader_linear(reader, &down, 1, size->inner, has_bias);
    return layer;
}

static const char *output_name(const Family *family)
{
    return family->decoder && family->decoder->output ? family->decoder->output : "lm_head";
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
        architecture->tied ? output_name(family) : NULL,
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
    if (stack->layout->types)
        stack->types = (EmbeddingParams){.table = reader_exact_table(reader, stack->layout->types,
                                                                     architecture->token_types,
                                                                     architecture->hidden),
                                         .scale = 1};
}

/* The first convolution is small, and sees the features themselves, so it is never rounded. */
static void load_audio_front(WeightReader *reader, Stack *stack)
{
    const Architecture *architecture = reader->architecture;
    const bool int8 = reader->packer.int8;
    reader->packer.int8 = false;
    stack->convolutions[0] = reader_convolution(reader, "encoder.conv1", architecture->mel_bins);
    reader->packer.int8 = int8;
    stack->convolutions[1] = reader_convolution(reader, "encoder.conv2", architecture->hidden);
    stack->convolutions[0].activation = stack->convolutions[1].activation = ACTIVATION_GELU;
}

/* It is small, and its result is the answer, so it is never rounded. */
static void load_classifier(WeightReader *reader, const Transformer *model, Stack *stack)
{
    const ClassifierNames *names = &stack->layout->classifier;
    const Classifier *classifier = &model->architecture.classifier;
    const size_t hidden = model->architecture.hidden;
    const bool int8 = reader->packer.int8;
    reader->packer.int8 = false;
    Readout *readout = &stack->readout;
    *readout =
        (Readout){.pooling = {.modes = {classifier->takes_mean ? POOLING_MEAN : POOLING_FIRST},
                              .count = model->labels_tokens ? 0 : 1},
                  .width = model->label_count};
    if (!model->labels_tokens || names->serves_tokens) {
        const LinearPart dense = {.module = names->dense, .columns = hidden};
        DenseLayer *layer = &readout->layers[readout->layer_count++];
        layer->linear = reader_linear(reader, &dense, 1, hidden, classifier->has_bias);
        layer->linear.activation = classifier->activation;
        layer->norm = reader_norm(reader, names->norm, hidden, 1);
    }
    const LinearPart out = {.module = model->labels_tokens ? "classifier" : names->out,
                            .columns = model->label_count};
    readout->layers[readout->layer_count++].linear = reader_linear(reader, &out, 1, hidden, true);
    reader->packer.int8 = int8;
}

static void load_language_head(WeightReader *reader, Stack *stack)
{
    const Architecture *architecture = reader->architecture;
    const size_t vocabulary = stack->size.vocabulary;
    const char *output = output_name(reader->family);
    const bool is_stored = !architecture->tied ||
                           (!architecture->stale_copies && reader_find(reader, output, ".weight"));
    const bool is_screened = screen_pays(&reader->packer, architecture->hidden, vocabulary);
    const bool has_bias = reader_find(reader, "final_logits_bias", "");
    /* Smoothing adds to the bias. */
    float *bias =
        has_bias || reader->packer.int8 ? reader_alloc(reader, vocabulary, sizeof *bias) : NULL;
    if (has_bias)
        reader_vector(reader, "final_logits_bias", "", vocabulary, bias);
    const size_t width = is_screened ? 1 : reader->packer.kernels->panel_width;
    stack->logits = reader_token_table(reader, is_stored ? output : find_embedding(reader, stack),
                                       vocabulary, width, bias);
}

/* For an output layer that was packed as a table, once that has its values. */
static void make_screen(WeightReader *reader, Stack *stack)
{
    if (reader->failed || stack->logits.weights.width != 1)
        return;
    const Norm last = stack->final_norm.weight
                          ? stack->final_norm
                          : stack->layers[stack->size.layers - 1].feed_forward_norm;
    stack->screen = reader_alloc(reader, 1, sizeof *stack->screen);
    if (!stack->screen)
        return;
    *stack->screen = (Screen){.table = stack->logits.weights, .bias = stack->logits.bias};
    reader->failed = !screen_fill(stack->screen, &reader->packer,
                                  stack->logits.smoothing.scales ? &(Norm){0} : &last, reader->err);
}

static void (*const front_loaders[])(WeightReader *reader, Stack *stack) = {
    [FRONT_TOKENS] = load_token_front,
    [FRONT_AUDIO] = load_audio_front,
};

static void load_stack(WeightReader *reader, const Transformer *model, Stack *stack)
{
    const Architecture *architecture = &model->architecture;
    const StackLayout *layout = stack->layout;
    if (!layout)
        return;
    /* The head comes first, since a tied front can read the head's panels. */
    reader->scope[0] = '\0';
    if (layout->head == HEAD_LANGUAGE)
        load_language_head(reader, stack);
    else if (model->label_count > 0)
        load_classifier(reader, model, stack);
    front_loaders[layout->front](reader, stack);

    snprintf(reader->scope, sizeof reader->scope, "%s", layout->prefix);
    positions_load(reader, model, stack);
    stack->embedding_norm = reader_norm(reader, layout->embedding_norm, architecture->hidden, 1);
    const bool is_scaled = layout->head == HEAD_LANGUAGE && architecture->scale_output;
    if (model->family->norm_order == PRE_NORM)
        stack->final_norm = reader_norm(reader, layout->final_norm, architecture->hidden,
                                        is_scaled ? (float)pow(architecture->hidden, -0.5) : 1);

    stack->layers = reader_alloc(reader, stack->size.layers, sizeof *stack->layers);
    for (size_t i = 0; i < stack->size.layers && !reader->failed; i++) {
        snprintf(reader->scope, sizeof reader->scope, "%s%s%zu.", layout->prefix, layout->layers,
                 i);
        stack->layers[i] = load_layer(reader, stack, i == 0);
    }
}

bool transformer_load_weights(Transformer *model, const char *folder, const Packer *packer,
                              const TokenSample *sample, Error *err)
{
    const Architecture *architecture = &model->architecture;
    const StackSize *size = &architecture->decoder;
    model->encoder =
        (Stack){.layout = model->family->encoder,
                .size = architecture->encoder,
                .max_positions = family_listens(model->family) ? architecture->audio_positions
                                                               : model->max_positions};
    model->decoder = (Stack){.layout = model->family->decoder,
                             .size = *size,
                             .is_decoder = true,
                             .max_positions = model->max_positions};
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
    make_screen(&reader, &model->decoder);
    const bool ok = mapped_files_check(files.files, err) && !reader.failed;
    free(reader.waiting);
    weight_files_close(&files);
    return ok;
}
