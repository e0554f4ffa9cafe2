/* A Hugging Face checkpoint with a decoder: a transformer, its tokenizer and its generation
 * settings. */
#include "engine/base/budget.h"
#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/graph/census.h"
#include "engine/models/families/family_table.h"
#include "engine/models/kinds/kinds.h"
#include "engine/models/transformer/attention_log.h"
#include "engine/models/transformer/feed.h"

typedef struct {
    Transformer transformer; /* first, as its decoder takes the model's `self` for one */
    Generator generator;
    Transcriber transcriber; /* when its family listens */
    Tokenizer *tokenizer;
    ChatFormat *chat;
    cJSON *generation_config;
    Arena arena;
} Checkpoint;

/* Relative positions have no end of their own. */
enum {
    RELATIVE_POSITIONS = 4096,
    MOST_RELATIVE_POSITIONS = 65536,
};

/* Of the Whisper models whose errors have been counted with their silence thinned. */
enum {
    THINNED_WIDTH = 512
};

static void set_limits(Checkpoint *checkpoint)
{
    Transformer *model = &checkpoint->transformer;
    const size_t declared = model->architecture.max_positions;
    model->max_positions = checkpoint->generator.max_input_tokens = declared;
    if (model->family->positions != POSITIONS_RELATIVE_BIAS)
        return;

    size_t trained = checkpoint->tokenizer ? tokenizer_max_length(checkpoint->tokenizer) : 0;
    if (trained == 0 || trained > MOST_RELATIVE_POSITIONS)
        trained = declared ? size_min(declared, MOST_RELATIVE_POSITIONS) : RELATIVE_POSITIONS;
    checkpoint->generator.max_input_tokens = trained;
    model->max_positions = size_max(trained, RELATIVE_POSITIONS);
}

static bool read_options(const void *context, GenerationOptions *out, Error *err)
{
    const Checkpoint *checkpoint = context;
    *out = options_default();
    return options_read_checkpoint(out, checkpoint->generation_config,
                                   checkpoint->generator.vocabulary, err);
}

/* Where generation_config.json exists, config.json's generation settings do not count at all. */
static bool read_generation_config(Checkpoint *checkpoint, const char *folder, Error *err)
{
    const Path own_file = path_join(folder, "generation_config.json");
    const char *name = "config.json";
    if (path_is_file(own_file.text)) {
        name = path_basename(own_file.text);
        cJSON_Delete(checkpoint->generation_config);
        checkpoint->generation_config = json_read_python_file(own_file.text, err);
        if (!checkpoint->generation_config)
            return false;
    }
    /* Whisper's prompt comes from the request's language and task. */
    if (family_listens(checkpoint->transformer.family))
        cJSON_DeleteItemFromObjectCaseSensitive(checkpoint->generation_config,
                                                "forced_decoder_ids");
    GenerationOptions options;
    const bool ok = read_options(checkpoint, &options, err);
    options_free(&options);
    return ok || error_prefix(err, "%s", name);
}

static bool read_tasks(Checkpoint *checkpoint, const cJSON *config, Error *err)
{
    Generator *generator = &checkpoint->generator;
    const cJSON *task = json_get(json_get(config, "task_specific_params"), "summarization");
    const char *summary = cJSON_GetStringValue(json_get(task, "prefix"));
    if (summary && !(generator->summary_prefix =
                         arena_copy(&checkpoint->arena, summary, strlen(summary), err)))
        return false;
    return translation_prefixes_read(config, &checkpoint->arena, &generator->translation_prefixes,
                                     err);
}

/* Gives each of the checkpoint's alignment heads its own place. */
static bool read_alignment_heads(Checkpoint *checkpoint, int32_t *reports, Error *err)
{
    Transformer *model = &checkpoint->transformer;
    const StackSize *size = &model->architecture.decoder;
    for (size_t i = 0; i < size->layers * size->heads; i++)
        reports[i] = NOT_REPORTED;
    const cJSON *pairs = json_get(checkpoint->generation_config, "alignment_heads"), *pair;
    cJSON_ArrayForEach (pair, pairs) {
        size_t layer = 0, head = 0;
        if (cJSON_GetArraySize(pair) != 2 ||
            !json_read_size(pair->child, 0, INT32_MAX, &layer, err) ||
            !json_read_size(pair->child->next, 0, INT32_MAX, &head, err))
            return error_set(err, ERR_BAD_MODEL, "'alignment_heads' must list [layer, head] pairs");
        /* Some distilled models kept the list of their teacher, which has more layers. */
        if (layer < size->layers && head < size->heads &&
            reports[layer * size->heads + head] == NOT_REPORTED)
            reports[layer * size->heads + head] = (int32_t)model->report_count++;
    }
    return true;
}

/* Chooses the heads of cross-attention whose weights a job can ask for. */
static bool choose_reports(Checkpoint *checkpoint, Error *err)
{
    Transformer *model = &checkpoint->transformer;
    const StackSize *size = &model->architecture.decoder;
    if (!model->family->encoder)
        return true;
    int32_t *reports =
        arena_alloc(&checkpoint->arena, size->layers * size->heads, sizeof *reports, err);
    if (!reports)
        return false;
    model->reports = reports;
    if (family_listens(model->family))
        return read_alignment_heads(checkpoint, reports, err);
    attention_log_choose_heads(size, reports);
    model->report_count = size->heads;
    return true;
}

static bool read_small_files(Checkpoint *checkpoint, const char *folder, Error *err)
{
    Transformer *model = &checkpoint->transformer;
    checkpoint->generation_config =
        json_read_python_file(path_join(folder, "config.json").text, err);
    if (!checkpoint->generation_config)
        return false;
    model->family = family_read(checkpoint->generation_config, &model->architecture, err);
    if (!model->family)
        return error_prefix(err, "config.json");
    if (!model->family->decoder)
        return file_changed("config.json", err);
    checkpoint->generator.vocabulary = model->architecture.decoder.vocabulary;
    if (!read_tasks(checkpoint, checkpoint->generation_config, err) ||
        !read_generation_config(checkpoint, folder, err) ||
        !tokenizer_open(folder, model->family->model_type, &checkpoint->tokenizer, err) ||
        !chat_format_open(folder, checkpoint->tokenizer, &checkpoint->chat, err))
        return false;
    set_limits(checkpoint);
    return true;
}

static void free_checkpoint(void *self)
{
    Checkpoint *checkpoint = self;
    if (!checkpoint)
        return;
    transformer_free(&checkpoint->transformer);
    chat_format_close(checkpoint->chat);
    tokenizer_close(checkpoint->tokenizer);
    cJSON_Delete(checkpoint->generation_config);
    arena_free(&checkpoint->arena);
    free(checkpoint);
}

static bool check(const char *folder, Error *err)
{
    Checkpoint *checkpoint = mem_alloc(1, sizeof *checkpoint, err);
    const bool ok = checkpoint && read_small_files(checkpoint, folder, err);
    free_checkpoint(checkpoint);
    return ok;
}

static bool make_sample(const Checkpoint *checkpoint, TokenSample *out, Error *err)
{
    GenerationOptions options;
    const bool ok =
        read_options(checkpoint, &options, err) &&
        token_sample_make(checkpoint->tokenizer, options_decoder_start(&options), out, err);
    options_free(&options);
    return ok;
}

static bool load(Model *model, const char *folder, const Packer *packer, Error *err)
{
    if (!path_is_file(path_join(folder, "config.json").text))
        return error_set(err, ERR_BAD_MODEL,
                         "the folder has no config.json or pipeline.json; name a checkpoint's "
                         "folder, a pipeline's or an .onnx file");
    Checkpoint *checkpoint = model->self = mem_alloc(1, sizeof *checkpoint, err);
    TokenSample sample = {0};
    if (!checkpoint || !read_small_files(checkpoint, folder, err) ||
        (packer->int8 && !make_sample(checkpoint, &sample, err)) ||
        !transformer_load_weights(&checkpoint->transformer, folder, packer, &sample, err))
        return false;
    Transformer *transformer = &checkpoint->transformer;
    Generator *generator = &checkpoint->generator;
    generator->family = transformer->family->model_type;
    generator->example_input = transformer->family->example_input;
    generator->always_translates = transformer->family->always_translates;
    generator->has_encoder = generator->rewrites_text = transformer->family->encoder != NULL;
    generator->input_vocabulary =
        (generator->has_encoder ? &transformer->encoder : &transformer->decoder)->size.vocabulary;
    generator->max_positions = transformer->max_positions;
    generator->tokenizer = generator->output_tokenizer = checkpoint->tokenizer;
    generator->chat = checkpoint->chat;
    generator->read_options = read_options;
    generator->context = checkpoint;
    model->bytes = transformer->weights.bytes;
    model->searches = true;
    if (!choose_reports(checkpoint, err))
        return false;
    checkpoint->transcriber = (Transcriber){
        .generator = generator,
        .generation_config = checkpoint->generation_config,
        .mel_bins = transformer->architecture.mel_bins,
        .window_frames = 2 * transformer->architecture.audio_positions,
        .alignment_heads = transformer->report_count,
        .may_thin_silence = packer->int8 && transformer->architecture.hidden == THINNED_WIDTH};
    return transformer_build_graphs(transformer, err);
}

static bool describe(const Model *model, const char *signature, Buffer *out, Error *err)
{
    const Checkpoint *checkpoint = model->self;
    const Generator *generator = &checkpoint->generator;
    buffer_printf(out, "Family: %s\nVocabulary: %zu tokens%s\nLongest input: %zu tokens\n%s",
                  generator->family, generator->vocabulary,
                  generator->tokenizer ? "" : ", with no tokenizer", generator->max_input_tokens,
                  signature);
    return graph_census("Operators that read the input", checkpoint->transformer.reader, out,
                        err) &&
           graph_census("Operators of each step", checkpoint->transformer.stepper, out, err);
}

static const Transcriber *transcriber_of(const Model *model)
{
    const Checkpoint *checkpoint = model->self;
    return family_listens(checkpoint->transformer.family) ? &checkpoint->transcriber : NULL;
}

static Generator *generator_of(const Model *model, Error *err)
{
    if (!transcriber_of(model))
        return &((Checkpoint *)model->self)->generator;
    error_format(err, ERR_UNSUPPORTED, "this model takes speech, and does not continue text");
    return NULL;
}

static void add_needs(const Work *work, WorkNeeds *needs)
{
    needs->bytes += budget_padded(transformer_state_bytes(work));
}

const ModelKind checkpoint_kind = {.platform = "transformers",
                                   .recognises = path_is_folder,
                                   .check = check,
                                   .load = load,
                                   .free = free_checkpoint,
                                   .describe = describe,
                                   .generator = generator_of,
                                   .transcriber = transcriber_of,
                                   .decoder = &transformer_decoder,
                                   .add_needs = add_needs,
                                   .reserves_memory = true};
