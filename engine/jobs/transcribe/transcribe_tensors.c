/* Transcription as tensors: rows of samples in, and the outputs of generation out. */
#include "engine/base/memory.h"
#include "engine/jobs/sequence_table.h"
#include "engine/jobs/tensor_interface.h"
#include "engine/jobs/transcribe/job.h"

static const TensorSpec audio_input = {"audio", DTYPE_F32, {2, {-1, -1}}};

static bool serves(const Model *model)
{
    return model_transcriber(model) != NULL;
}

static size_t count_tensors(const Model *model, Side side)
{
    (void)model;
    return side == SIDE_INPUT ? 1 : SEQUENCE_TABLE_COLUMNS;
}

static TensorSpec find_spec(const Model *model, Side side, size_t index)
{
    return side == SIDE_INPUT ? audio_input : generation_interface.spec(model, side, index);
}

static bool check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    SpeechSettings settings = {0};
    const bool ok = speech_settings_read(&settings, model, defaults, NULL, err);
    speech_settings_free(&settings);
    return ok;
}

static bool check_audio(const Tensor *audio, Error *err)
{
    if (!audio->dtype)
        return error_set(err, ERR_INVALID, "input 'audio' is missing");
    if (audio->dtype != DTYPE_F32 || !shape_fits(&audio->shape, &audio_input.shape))
        return error_set(err, ERR_INVALID,
                         "input 'audio' must be FP32 of shape [batch, samples], at %d samples a "
                         "second, not %s of shape %s",
                         AUDIO_RATE, dtype_name(audio->dtype), shape_text(&audio->shape).text);
    if (shape_count(&audio->shape) == 0)
        return error_set(err, ERR_INVALID, "input 'audio' is empty");
    return generation_check_search_count((size_t)audio->shape.dims[0], err);
}

static Job *create(Model *model, InferenceRequest *call, Error *err)
{
    const AudioOptions options = {.max_seconds = model->limits.audio_seconds};
    if (!check_audio(call->inputs, err))
        return NULL;
    const size_t rows = (size_t)call->inputs->shape.dims[0];
    const size_t length = (size_t)call->inputs->shape.dims[1];
    float *samples = call->inputs->data;
    const TranscriptionRequest request = {.source = samples,
                                          .release = free,
                                          .defaults = call->defaults,
                                          .parameters = call->parameters};
    Job *job = transcription_begin(model, &request, rows, err);
    if (!job)
        return NULL;
    call->inputs->data = NULL;
    for (size_t row = 0; row < rows; row++) {
        Audio *audio = audio_open_samples(samples + row * length, length, &options, err);
        if (!audio || !transcription_add(job, audio, err)) {
            job_unreference(job);
            return NULL;
        }
    }
    return job;
}

static GenerationResult result_of(const void *job, size_t row)
{
    return (GenerationResult){.sequences = (Sequence *)&transcription_writer(job, row)->all,
                              .sequence_count = 1};
}

static const Tensor *outputs(Job *job, Error *err)
{
    Arena *arena = transcription_writer(job, 0)->arena;
    const Results results = {result_of, job, transcription_count(job), 1};
    SequenceTable table;
    return results_tabulate(&results, NO_TOKEN, arena, &table, err)
               ? sequence_table_outputs(&table, arena, err)
               : NULL;
}

static bool reached_limit(const Job *job)
{
    for (size_t row = 0; row < transcription_count(job); row++) {
        if (transcription_writer(job, row)->reached_limit)
            return true;
    }
    return false;
}

const TensorInterface transcription_interface = {.serves = serves,
                                                 .count = count_tensors,
                                                 .spec = find_spec,
                                                 .check_defaults = check_defaults,
                                                 .create = create,
                                                 .outputs = outputs,
                                                 .reached_limit = reached_limit};
