#include "engine/base/memory.h"
#include "engine/jobs/encode/encode_job.h"
#include "engine/jobs/encode/scores.h"
#include "engine/runtime/stats.h"

static void describe(const Job *job, size_t index, Work *work)
{
    const EncoderInput *input = &((const EncodeJob *)job)->windows[index].input;
    work->inputs = input;
    work->likely_tokens = input->count;
}

static bool done(Task *task, Error *err)
{
    (void)err;
    const EncodeJob *job = (const EncodeJob *)task->job;
    const EncoderInput *input = task->work.inputs;
    const size_t width = job->encoder->width;
    if (job->settings.normalizes || job->settings.dimensions < width)
        vector_normalize(input->out, job->settings.dimensions);
    for (size_t token = 0; job->finds_entities && token < input->count; token++)
        scores_apply(SCORES_SOFTMAX, input->out + token * width, width);
    stats_count_tokens(task->work.model->stats, input->count, 0);
    return true;
}

static void destroy(Job *base)
{
    EncodeJob *job = (EncodeJob *)base;
    free(job->windows);
    free(job->mask.data);
    arena_free(&job->arena);
}

static const Plan plan = {.describe = describe, .done = done, .destroy = destroy};

bool encode_check_input_count(size_t count, Error *err)
{
    return count <= MAX_ENCODE_INPUTS ||
           error_set(err, ERR_INVALID, "a request may have at most %d inputs, not %zu",
                     MAX_ENCODE_INPUTS, count);
}

Job *encode_create(Model *model, const EncodeRequest *request, Error *err)
{
    EncodeJob *job = job_create(sizeof *job, &plan, model, err);
    if (!job)
        return NULL;
    job->encoder = model_text_encoder(model);
    job->finds_entities = job->encoder->task == ENCODER_LABELS_TOKENS && !request->wants_logits;
    if (encode_settings_read(job->encoder, request->defaults, request->parameters, &job->arena,
                             &job->settings, err) &&
        encode_read_inputs(job, request, err))
        return &job->job;
    job_release(&job->job);
    return NULL;
}

const TextEncoder *encode_encoder(const Job *job)
{
    return ((const EncodeJob *)job)->encoder;
}

const EncodeSettings *encode_settings(const Job *job)
{
    return &((const EncodeJob *)job)->settings;
}

size_t encode_result_count(const Job *job)
{
    return ((const EncodeJob *)job)->reading_count;
}

const EncodeResult *encode_result(const Job *job, size_t input)
{
    return &((const EncodeJob *)job)->readings[input].result;
}

size_t encode_total_tokens(const Job *job)
{
    size_t total = 0;
    for (size_t i = 0; i < encode_result_count(job); i++)
        total += encode_result(job, i)->tokens;
    return total;
}

bool encode_any_truncated(const Job *job)
{
    for (size_t i = 0; i < encode_result_count(job); i++) {
        if (encode_result(job, i)->truncated)
            return true;
    }
    return false;
}
