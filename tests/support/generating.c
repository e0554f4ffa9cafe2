#include "tests/support/generating.h"

#include <math.h>
#include <stdio.h>

#include "engine/base/file.h"
#include "engine/base/utf8.h"
#include "engine/jobs/output_text.h"
#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

const char *const checkpoint_names[] = {
    "t5",      "flan-t5", "mt5",   "bart",  "mbart", "mbart50", "marian", "m2m100", "nllb",
    "pegasus", "gpt2",    "llama", "qwen2", "qwen3", "mistral", "gemma3", NULL};

Checkpoint checkpoint_open(const char *name, const Kernels *kernels)
{
    return checkpoint_open_with(name, (ModelOptions){.kernels = kernels});
}

static Checkpoint open_folder(const char *name, Path folder, ModelOptions options)
{
    Error err;
    Checkpoint checkpoint = {.model = model_load(folder.text, &options, &err)};
    require(checkpoint.model, "%s: %s", name, err.message);
    checkpoint.expected = json_read_file(path_join(folder.text, "expected.json").text, &err);
    assert_ok(checkpoint.expected, err);
    checkpoint.cases = json_get(checkpoint.expected, "cases");
    assert_true(cJSON_GetArraySize(checkpoint.cases) > 0);
    return checkpoint;
}

Checkpoint checkpoint_open_with(const char *name, ModelOptions options)
{
    return open_folder(name, path_join(CHECKPOINTS, name), options);
}

Checkpoint checkpoint_open_configured(const char *name, const char *generation_config)
{
    const Path folder = scratch_copy(path_join(CHECKPOINTS, name).text);
    Buffer json = with_double_quotes(generation_config);
    scratch_write(folder.text, "generation_config.json", json.data, json.size);
    buffer_free(&json);
    return open_folder(name, folder, (ModelOptions){.kernels = kernels_available(0)});
}

void checkpoint_close(Checkpoint *checkpoint)
{
    model_release(checkpoint->model);
    cJSON_Delete(checkpoint->expected);
}

SchedulerOptions roomy_options(void)
{
    return (SchedulerOptions){.kernels = kernels_available(0),
                              .threads = 1,
                              .lane_threads = 8,
                              .max_queue = 1000,
                              .max_batch_rows = 256,
                              .memory_budget = (size_t)1 << 32};
}

Scheduler *start_scheduler(SchedulerOptions options)
{
    Error err;
    Scheduler *scheduler = scheduler_start(&options, &err);
    assert_ok(scheduler, err);
    return scheduler;
}

Job *job_from_body(Model *model, const cJSON *body, bool stream, Error *err)
{
    const cJSON *listed = json_get(body, "input_ids");
    int64_t *ids = calloc((size_t)cJSON_GetArraySize(listed) + 1, sizeof *ids);
    require(ids, "out of memory");
    GenerationInput input = {.text = cJSON_GetStringValue(json_get(body, "text_input")),
                             .ids = ids};
    input.text_size = input.text ? strlen(input.text) : 0;
    const cJSON *id;
    cJSON_ArrayForEach (id, listed)
        ids[input.id_count++] = id->valueint;

    const GenerationRequest request = {.inputs = &input,
                                       .input_count = 1,
                                       .parameters = json_get(body, "parameters"),
                                       .stream = stream};
    Job *job = generation_create(model, &request, err);
    free(ids);
    return job;
}

Job *job_from_json(Model *model, const char *json, bool stream, Error *err)
{
    cJSON *body = json_parse(json, strlen(json), err);
    assert_ok(body, *err);
    Job *job = job_from_body(model, body, stream, err);
    cJSON_Delete(body);
    return job;
}

static Job *submit(Scheduler *scheduler, Job *job, Error *err)
{
    assert_ok(job, *err);
    assert_ok(scheduler_submit(scheduler, job, NULL, NULL, err), *err);
    return job;
}

Job *submit_body(Scheduler *scheduler, Model *model, const cJSON *body, bool stream)
{
    Error err;
    return submit(scheduler, job_from_body(model, body, stream, &err), &err);
}

Job *submit_json(Scheduler *scheduler, Model *model, const char *json, bool stream)
{
    Error err;
    return submit(scheduler, job_from_json(model, json, stream, &err), &err);
}

const GenerationResult *awaited(Job *job)
{
    Error err;
    assert_ok(job_wait(job, &err), err);
    return generation_result(job, 0);
}

Job *run_stream(Scheduler *scheduler, Model *model, const char *format, ...)
{
    char *quoted;
    va_list arguments;
    va_start(arguments, format);
    const int size = vasprintf(&quoted, format, arguments);
    va_end(arguments);
    require(size >= 0, "out of memory");
    Buffer json = with_double_quotes(quoted);
    Job *job = submit_json(scheduler, model, json.data, true);
    assert_events_join(job);
    buffer_free(&json);
    free(quoted);
    return job;
}

/* `expected` is a list of [id, log-probability]. */
static bool top_matches(const TokenDetail *detail, const cJSON *expected, double tolerance)
{
    bool same = detail->top_count == (size_t)cJSON_GetArraySize(expected);
    for (size_t i = 0; same && i < detail->top_count; i++) {
        const cJSON *id = cJSON_GetArrayItem(expected, (int)i)->child;
        same = detail->top[i].id == id->valueint &&
               fabs(detail->top[i].log_probability - id->next->valuedouble) < tolerance;
    }
    return same;
}

bool sequence_matches(const Sequence *sequence, const cJSON *expected, double tolerance)
{
    const cJSON *ids = json_get(expected, "token_ids");
    const char *text = cJSON_GetStringValue(json_get(expected, "text"));
    const double score = cJSON_GetNumberValue(json_get(expected, "score"));
    bool same = sequence->tokens.count == (size_t)cJSON_GetArraySize(ids) &&
                fabs(sequence->score - score) < tolerance * fmax(1, fabs(score)) &&
                strcmp(buffer_text(&sequence->text), text ? text : "") == 0;
    for (size_t i = 0; same && i < sequence->tokens.count; i++)
        same = sequence->tokens.ids[i] == cJSON_GetArrayItem(ids, (int)i)->valueint;
    const cJSON *logprobs = json_get(expected, "logprobs");
    same = same && sequence->details.count == (size_t)cJSON_GetArraySize(logprobs);
    for (size_t i = 0; same && i < sequence->details.count; i++)
        same = fabs(sequence->details.items[i].log_probability -
                    cJSON_GetArrayItem(logprobs, (int)i)->valuedouble) < tolerance &&
               top_matches(&sequence->details.items[i],
                           cJSON_GetArrayItem(json_get(expected, "top"), (int)i), tolerance);
    return same;
}

void assert_reference_answer(Scheduler *scheduler, Model *model, const char *name,
                             const cJSON *body)
{
    Job *job = submit_body(scheduler, model, body, false);
    const GenerationResult *result = awaited(job);
    const cJSON *expected = json_get(body, "sequences");
    require(result->sequence_count == (size_t)cJSON_GetArraySize(expected),
            "%s gave %zu sequences for %s", name, result->sequence_count, cJSON_Print(body));
    for (size_t i = 0; i < result->sequence_count; i++) {
        const Sequence *sequence = &result->sequences[i];
        require(sequence_matches(sequence, cJSON_GetArrayItem(expected, (int)i), 1e-4),
                "%s's sequence %zu has %zu tokens, '%s', scored %g, for %s", name, i,
                sequence->tokens.count, buffer_text(&sequence->text), sequence->score,
                cJSON_PrintUnformatted(body));
    }
    job_release(job);
}

static void assert_same_top(const TokenDetail *a, const TokenDetail *b)
{
    assert_int_equal(a->top_count, b->top_count);
    for (size_t i = 0; i < a->top_count; i++) {
        assert_int_equal(a->top[i].id, b->top[i].id);
        assert_true(a->top[i].log_probability == b->top[i].log_probability);
        assert_true(span_equals(a->top[i].text, b->top[i].text));
    }
}

static void assert_same_output(const Sequence *a, const Sequence *b)
{
    assert_int_equal(a->tokens.count, b->tokens.count);
    assert_memory_equal(a->tokens.ids, b->tokens.ids, a->tokens.count * sizeof(Token));
    assert_string_equal(buffer_text(&a->text), buffer_text(&b->text));
    assert_int_equal(a->details.count, b->details.count);
    for (size_t i = 0; i < a->details.count; i++) {
        assert_true(a->details.items[i].log_probability == b->details.items[i].log_probability);
        assert_int_equal(a->details.items[i].text_size, b->details.items[i].text_size);
        assert_same_top(&a->details.items[i], &b->details.items[i]);
    }
}

GenerationEvent *take_events(Job *job)
{
    bool has_more;
    return (GenerationEvent *)job_take_events(job, SIZE_MAX, &has_more);
}

void free_events(GenerationEvent *events)
{
    job_events_free((JobEvent *)events);
}

size_t assert_events_join(Job *job)
{
    Error err;
    const GenerationResult *result = awaited(job);
    Sequence joined = {0};
    size_t count = 0;
    GenerationEvent *events = take_events(job);
    for (const GenerationEvent *event = events; event; event = next_event(event), count++) {
        assert_int_equal(utf8_valid_prefix(event->piece.text.data, event->piece.text.size),
                         event->piece.text.size);
        buffer_append(&joined.text, event->piece.text.data, event->piece.text.size);
        assert_ok(token_list_append(&joined.tokens, event->piece.tokens.ids,
                                    event->piece.tokens.count, &err),
                  err);
        assert_ok(token_details_append(&joined.details, event->piece.details.items,
                                       event->piece.details.count, &err),
                  err);
    }
    assert_same_output(&joined, &result->sequences[0]);
    free_events(events);
    token_list_free(&joined.tokens);
    buffer_free(&joined.text);
    token_details_free(&joined.details);
    return count;
}

void assert_same_result(const GenerationResult *a, const GenerationResult *b)
{
    assert_int_equal(a->sequence_count, b->sequence_count);
    for (size_t i = 0; i < a->sequence_count; i++) {
        assert_same_output(&a->sequences[i], &b->sequences[i]);
        assert_memory_equal(&a->sequences[i].score, &b->sequences[i].score, sizeof(float));
    }
}

static void count_event(void *context)
{
    Hold *hold = context;
    if (atomic_fetch_add(&hold->events, 1) != hold->stop_after)
        return;
    sem_post(&hold->reached);
    sem_wait(&hold->released);
}

void hold_lane(Hold *hold, Scheduler *scheduler, Model *model, int steps)
{
    char json[200];
    snprintf(
        json, sizeof json,
        "{\"input_ids\": [7, 8], \"parameters\": {\"draft\": true, \"forced_eos_token_id\": null,"
        "\"min_new_tokens\": %d, \"max_new_tokens\": %d}}",
        steps, steps);
    Error err;
    *hold = (Hold){.job = job_from_json(model, json, true, &err)};
    sem_init(&hold->reached, 0, 0);
    sem_init(&hold->released, 0, 0);
    assert_ok(hold->job && scheduler_submit(scheduler, hold->job, count_event, hold, &err), err);
    sem_wait(&hold->reached);
}

void release_lane(Hold *hold)
{
    sem_post(&hold->released);
}

void step_lane(Hold *hold, int steps)
{
    hold->stop_after += steps;
    release_lane(hold);
    sem_wait(&hold->reached);
}

static void mark(void *context)
{
    Hold *hold = context;
    atomic_store(&hold->events_at_mark, atomic_load(&hold->events));
}

Job *submit_marked(Scheduler *scheduler, Model *model, const char *json, Hold *hold)
{
    Error err;
    Job *job = job_from_json(model, json, false, &err);
    assert_ok(job && scheduler_submit(scheduler, job, mark, hold, &err), err);
    return job;
}
