/* A Hugging Face checkpoint that is only an encoder: it embeds or classifies what it reads. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/budget.h"
#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/graph/census.h"
#include "engine/models/families/family_table.h"
#include "engine/models/kinds/kinds.h"
#include "engine/models/transformer/feed_texts.h"
#include "engine/models/transformer/sentence_modules.h"

typedef struct {
    Transformer transformer; /* first, as its decoder takes the model's `self` for one */
    TextEncoder encoder;
    Tokenizer *tokenizer;
    cJSON *config;
    cJSON *sentence_config;
    Arena arena;
} EncoderCheckpoint;

enum {
    MOST_LABELS = 1 << 20,
    LANE_TEXTS = 256, /* enough short ones to fill several runs */
};

static bool recognises(const char *path)
{
    const Path file = path_join(path, "config.json");
    Error err = {0};
    cJSON *config = path_is_file(file.text) ? json_read_python_file(file.text, &err) : NULL;
    const Family *family = config ? family_named(config, &err) : NULL;
    cJSON_Delete(config);
    if (err.code == ERR_NO_MEMORY)
        errno = ENOMEM; /* for model_load */
    return family && !family->decoder;
}

/* Any other head, such as the one for masked words, is left unused, as sentence-transformers
 * leaves it. */
static bool read_task(EncoderCheckpoint *checkpoint, const char *folder, Error *err)
{
    const cJSON *names = json_get(checkpoint->config, "architectures");
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(names, 0));
    EncoderTask *task = &checkpoint->encoder.task;
    if (name && strstr(name, "ForSequenceClassification"))
        *task = ENCODER_CLASSIFIES;
    else if (name && strstr(name, "ForTokenClassification"))
        *task = ENCODER_LABELS_TOKENS;
    else if (name && (strstr(name, "ForQuestionAnswering") || strstr(name, "ForMultipleChoice")))
        return error_set(err, ERR_UNSUPPORTED,
                         "the architecture '%.100s' is not supported; an encoder may embed, or "
                         "classify texts or tokens",
                         name);
    else
        *task = ENCODER_EMBEDS;
    return *task == ENCODER_EMBEDS || sentence_modules_refuse(folder, err);
}

static bool read_labels(EncoderCheckpoint *checkpoint, Error *err)
{
    const cJSON *named = json_get(checkpoint->config, "id2label"), *label;
    size_t count = named ? (size_t)cJSON_GetArraySize(named) : 2;
    if (!named &&
        !json_read_size(json_get(checkpoint->config, "num_labels"), 1, MOST_LABELS, &count, err))
        return false;
    if (named && (!cJSON_IsObject(named) || count == 0))
        return error_set(err, ERR_BAD_MODEL, "'id2label' must be an object that has labels");
    const char **labels = arena_alloc(&checkpoint->arena, count, sizeof *labels, err);
    if (!labels)
        return false;
    cJSON_ArrayForEach (label, named) {
        char *end;
        const unsigned long id = strtoul(label->string, &end, 10);
        if (end == label->string || *end || id >= count || labels[id] || !cJSON_IsString(label))
            return error_set(err, ERR_BAD_MODEL, "'id2label' must name each id from 0 to %zu",
                             count - 1);
        labels[id] = label->valuestring;
    }
    for (size_t id = 0; !named && id < count; id++) {
        char name[32];
        const int size = snprintf(name, sizeof name, "LABEL_%zu", id);
        if (!(labels[id] = arena_copy(&checkpoint->arena, name, (size_t)size, err)))
            return false;
    }
    checkpoint->encoder.labels = labels;
    checkpoint->transformer.label_count = count;
    checkpoint->transformer.labels_tokens = checkpoint->encoder.task == ENCODER_LABELS_TOKENS;
    return true;
}

/* sentence-transformers' own limit replaces the tokenizer's. */
static bool read_length(EncoderCheckpoint *checkpoint, const char *folder, Error *err)
{
    TextEncoder *encoder = &checkpoint->encoder;
    size_t limit = checkpoint->tokenizer ? tokenizer_max_length(checkpoint->tokenizer) : 0;
    const Path path = path_join(folder, "sentence_bert_config.json");
    if (path_is_file(path.text)) {
        cJSON *config = json_read_python_file(path.text, err);
        const bool ok = config && config_size(config, "max_seq_length", &limit, err) &&
                        config_flag(config, "do_lower_case", &encoder->lowers_case, err);
        cJSON_Delete(config);
        if (!ok)
            return error_prefix(err, "%s", path_basename(path.text));
    }
    encoder->max_tokens = size_min(limit ? limit : SIZE_MAX, checkpoint->transformer.max_positions);
    return true;
}

static bool check_prompts(const TextEncoder *encoder, Error *err)
{
    if (encoder->prompts && !cJSON_IsObject(encoder->prompts))
        return error_set(err, ERR_BAD_MODEL, "'prompts' must be an object");
    const cJSON *prompt;
    cJSON_ArrayForEach (prompt, encoder->prompts) {
        if (!cJSON_IsString(prompt) && !cJSON_IsNull(prompt))
            return error_set(err, ERR_BAD_MODEL, "each of 'prompts' must be a string");
    }
    return !encoder->default_prompt || json_get(encoder->prompts, encoder->default_prompt) ||
           error_set(err, ERR_BAD_MODEL, "'default_prompt_name' must be one of 'prompts'");
}

static bool read_prompts(EncoderCheckpoint *checkpoint, const char *folder, Error *err)
{
    TextEncoder *encoder = &checkpoint->encoder;
    const Path path = path_join(folder, "config_sentence_transformers.json");
    if (!path_is_file(path.text))
        return true;
    const cJSON *config = checkpoint->sentence_config = json_read_python_file(path.text, err);
    if (!config)
        return false;
    encoder->sentence_config = config;
    encoder->prompts = json_get(config, "prompts");
    const cJSON *name = json_get(config, "default_prompt_name");
    return (json_read_string(name, &encoder->default_prompt, err) && check_prompts(encoder, err)) ||
           error_prefix(err, "%s", path_basename(path.text));
}

static bool read_small_files(EncoderCheckpoint *checkpoint, const char *folder, Error *err)
{
    Transformer *model = &checkpoint->transformer;
    TextEncoder *encoder = &checkpoint->encoder;
    checkpoint->config = json_read_python_file(path_join(folder, "config.json").text, err);
    if (!checkpoint->config)
        return false;
    model->family = family_read(checkpoint->config, &model->architecture, err);
    if (!model->family)
        return error_prefix(err, "config.json");
    if (model->family->decoder)
        return file_changed("config.json", err);
    model->max_positions = model->architecture.max_positions;
    if (!read_task(checkpoint, folder, err) ||
        (encoder->task != ENCODER_EMBEDS && !read_labels(checkpoint, err)) ||
        !tokenizer_open(folder, model->family->model_type, &checkpoint->tokenizer, err))
        return false;
    encoder->family = model->family->model_type;
    encoder->tokenizer = checkpoint->tokenizer;
    encoder->vocabulary = model->architecture.encoder.vocabulary;
    encoder->type_count = model->architecture.token_types;
    encoder->config = checkpoint->config;
    encoder->pools_prompt = true;
    return read_length(checkpoint, folder, err) && read_prompts(checkpoint, folder, err);
}

static void free_checkpoint(void *self)
{
    EncoderCheckpoint *checkpoint = self;
    if (!checkpoint)
        return;
    transformer_free(&checkpoint->transformer);
    tokenizer_close(checkpoint->tokenizer);
    cJSON_Delete(checkpoint->config);
    cJSON_Delete(checkpoint->sentence_config);
    arena_free(&checkpoint->arena);
    free(checkpoint);
}

static bool check(const char *folder, Error *err)
{
    EncoderCheckpoint *checkpoint = mem_alloc(1, sizeof *checkpoint, err);
    const bool ok = checkpoint && read_small_files(checkpoint, folder, err);
    free_checkpoint(checkpoint);
    return ok;
}

static bool load(Model *model, const char *folder, const Packer *packer, Error *err)
{
    EncoderCheckpoint *checkpoint = model->self = mem_alloc(1, sizeof *checkpoint, err);
    TokenSample sample = {0};
    if (!checkpoint || !read_small_files(checkpoint, folder, err) ||
        (packer->int8 && !token_sample_make(checkpoint->tokenizer, NO_TOKEN, &sample, err)))
        return false;
    Transformer *transformer = &checkpoint->transformer;
    TextEncoder *encoder = &checkpoint->encoder;
    if (!transformer_load_weights(transformer, folder, packer, &sample, err) ||
        (encoder->task == ENCODER_EMBEDS &&
         !sentence_modules_load(transformer, folder, packer, &encoder->pools_prompt, err)))
        return false;
    encoder->width = transformer->encoder.readout.width;
    model->bytes = transformer->weights.bytes;
    return transformer_build_graphs(transformer, err);
}

static bool describe(const Model *model, const char *signature, Buffer *out, Error *err)
{
    static const char *const results[] = {[ENCODER_EMBEDS] = "Dimensions",
                                          [ENCODER_CLASSIFIES] = "Labels of a text",
                                          [ENCODER_LABELS_TOKENS] = "Labels of a token"};
    const EncoderCheckpoint *checkpoint = model->self;
    const TextEncoder *encoder = &checkpoint->encoder;
    buffer_printf(
        out, "Family: %s\nVocabulary: %zu tokens%s\nLongest input: %zu tokens\n%s: %zu\n%s",
        encoder->family, encoder->vocabulary, encoder->tokenizer ? "" : ", with no tokenizer",
        encoder->max_tokens, results[encoder->task], encoder->width, signature);
    return graph_census("Operators", checkpoint->transformer.reader, out, err);
}

static TextEncoder *text_encoder(const Model *model)
{
    return &((EncoderCheckpoint *)model->self)->encoder;
}

static Generator *no_generator(const Model *model, Error *err)
{
    error_format(err, ERR_UNSUPPORTED, "this model %s, and does not generate text",
                 text_encoder(model)->task == ENCODER_EMBEDS ? "embeds" : "classifies");
    return NULL;
}

static void add_needs(const Work *work, WorkNeeds *needs)
{
    needs->bytes += budget_padded(text_work_bytes(work));
    needs->cost += ((const EncoderInput *)work->inputs)->count;
}

static size_t lane_rows(const Model *model, size_t threads)
{
    (void)model, (void)threads;
    return LANE_TEXTS;
}

const ModelKind encoder_kind = {.platform = "transformers",
                                .recognises = recognises,
                                .check = check,
                                .load = load,
                                .free = free_checkpoint,
                                .describe = describe,
                                .generator = no_generator,
                                .text_encoder = text_encoder,
                                .decoder = &text_decoder,
                                .add_needs = add_needs,
                                .reserves_memory = true,
                                .lane_rows = lane_rows};
