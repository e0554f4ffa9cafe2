/* Seeded mixes of constraints, widths and sampling. Each answer is checked by plain string search,
 * and must be the same alone as when it is streamed in a crowd. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "engine/base/random.h"
#include "engine/base/utf8.h"
#include "engine/models/generator.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

enum {
    REQUESTS = 60 /* for each checkpoint */
};

typedef struct {
    Random random;
    cJSON *parameters;
    const char *free_text; /* the answer with no constraints, which they should disturb */
} Drawing;

static size_t below(Drawing *drawing, size_t bound)
{
    return (size_t)random_below(&drawing->random, bound);
}

static cJSON *draw_phrase(Drawing *drawing)
{
    static const char *const words[] = {"the", "then", "house", "is", "garden", "a", "Good", "12"};
    Buffer text = {0};
    for (size_t left = 1 + below(drawing, 2); left > 0; left--)
        buffer_printf(&text, left > 1 ? "%s " : "%s", words[below(drawing, COUNT_OF(words))]);
    cJSON *phrase = cJSON_CreateString(text.data);
    buffer_free(&text);
    return phrase;
}

/* Any few characters, whatever tokens they straddle. */
static cJSON *draw_stop(Drawing *drawing)
{
    const char *at = drawing->free_text + below(drawing, strlen(drawing->free_text) + 1);
    char text[8] = {0};
    snprintf(text, 3 + below(drawing, 4), "%s", at);
    text[utf8_valid_prefix(text, strlen(text))] = '\0';
    return cJSON_CreateString(strlen(text) > 1 ? text : "zz");
}

static cJSON *draw_bad_word(Drawing *drawing)
{
    const char *start = drawing->free_text;
    if (below(drawing, 3) > 0)
        start += below(drawing, strlen(start) + 1);
    while (start > drawing->free_text && isalnum((unsigned char)start[-1]))
        start--;
    while (*start && !isalnum((unsigned char)*start))
        start++;
    char word[64] = {0};
    for (size_t i = 0; i + 1 < sizeof word && isalnum((unsigned char)start[i]); i++)
        word[i] = (char)(below(drawing, 4) ? start[i] : toupper(start[i]));
    return cJSON_CreateString(*word ? word : "zz");
}

static cJSON *draw_prefix(Drawing *drawing)
{
    cJSON *phrase = draw_phrase(drawing);
    char text[32];
    snprintf(text, sizeof text, "%s%s", phrase->valuestring,
             strlen(phrase->valuestring) % 2 ? " " : "");
    cJSON_Delete(phrase);
    return cJSON_CreateString(text);
}

static void maybe_add(Drawing *drawing, const char *name, size_t percent, size_t most,
                      cJSON *(*draw)(Drawing *))
{
    if (below(drawing, 100) >= percent)
        return;
    cJSON *list = cJSON_AddArrayToObject(drawing->parameters, name);
    for (size_t left = 1 + below(drawing, most); left > 0; left--)
        cJSON_AddItemToArray(list, draw(drawing));
}

static cJSON *draw_body(Drawing *drawing, Scheduler *scheduler, const Checkpoint *checkpoint)
{
    static const size_t widths[] = {1, 1, 2, 4, 7};
    static const double top_ks[] = {0, 1, 3, 30000};
    cJSON *body = cJSON_Duplicate(checkpoint->cases->child, true);
    cJSON *parameters = drawing->parameters = cJSON_GetObjectItem(body, "parameters");
    const size_t width = widths[below(drawing, COUNT_OF(widths))];
    const bool samples = below(drawing, 3) == 0;
    cJSON_SetNumberHelper(cJSON_GetObjectItem(parameters, "num_beams"), (double)width);
    cJSON_SetNumberHelper(cJSON_GetObjectItem(parameters, "max_new_tokens"), 40);
    cJSON_AddNumberToObject(parameters, "min_new_tokens", (double)below(drawing, 16));
    cJSON_AddBoolToObject(parameters, "do_sample", samples);
    cJSON_AddNumberToObject(parameters, "top_k", top_ks[below(drawing, COUNT_OF(top_ks))]);
    cJSON_AddNumberToObject(parameters, "seed", (double)below(drawing, 1000));
    cJSON_AddNumberToObject(parameters, "num_return_sequences",
                            samples || width > 1 ? 1 + (double)below(drawing, 2) : 1);
    cJSON_AddBoolToObject(parameters, "details", below(drawing, 2) == 0);
    cJSON_AddTrueToObject(parameters, "draft");

    Job *job = submit_body(scheduler, checkpoint->model, body, false);
    drawing->free_text = buffer_text(&awaited(job)->sequences[0].text);
    maybe_add(drawing, "stop", 40, 3, draw_stop);
    maybe_add(drawing, "bad_words", 50, 6, draw_bad_word);
    maybe_add(drawing, "force_words", 40, 3, draw_phrase);
    maybe_add(drawing, "choices", 15, 30, draw_phrase);
    if (below(drawing, 4) == 0)
        cJSON_AddItemToObject(parameters, "target_prefix", draw_prefix(drawing));
    job_release(job);
    return body;
}

/* A neighbour outside ASCII may be a letter or not, so `doubt` says what to make of it. */
static bool has_word(const char *text, const char *word, char *(*find)(const char *, const char *),
                     bool doubt)
{
    for (const char *at = find(text, word); at; at = find(at + 1, word)) {
        const unsigned char before = at > text ? (unsigned char)at[-1] : ' ';
        const unsigned char after = (unsigned char)at[strlen(word)];
        if (!isalnum(before) && !isalnum(after) && (doubt || (before | after) < 0x80))
            return true;
    }
    return false;
}

/* What follows the prefix. */
static const char *added_text(const char *text, const cJSON *parameters)
{
    const char *prefix = cJSON_GetStringValue(json_get(parameters, "target_prefix"));
    const size_t size = prefix ? strlen(prefix) : 0;
    require(!prefix || strncmp(text, prefix, size) == 0, "'%s' lacks its prefix", text);
    return text + size;
}

static void check_constraints(const Sequence *sequence, const cJSON *parameters)
{
    const char *text = buffer_text(&sequence->text);
    const char *added = added_text(text, parameters);
    const cJSON *item;
    cJSON_ArrayForEach (item, json_get(parameters, "stop"))
        require(!strstr(added, item->valuestring), "'%s' has '%s'", text, item->valuestring);
    cJSON_ArrayForEach (item, json_get(parameters, "bad_words"))
        require(!has_word(text, item->valuestring, strcasestr, false), "'%s' has '%s'", text,
                item->valuestring);
    cJSON_ArrayForEach (item, json_get(parameters, "force_words"))
        require(has_word(text, item->valuestring, strstr, true), "'%s' lacks '%s'", text,
                item->valuestring);
    bool is_choice = !json_get(parameters, "choices");
    cJSON_ArrayForEach (item, json_get(parameters, "choices"))
        is_choice |= strcmp(text, item->valuestring) == 0;
    require(is_choice, "'%s' is not a choice", text);
    assert_true(isfinite(sequence->score));
}

/* The text is cut just where a stop string starts, and only then. */
static void check_cut(const Sequence *sequence, const cJSON *parameters, const Generator *generator)
{
    Error err;
    Buffer whole = {0};
    const char *prefix = cJSON_GetStringValue(json_get(parameters, "target_prefix"));
    const bool is_written = (prefix && *prefix) || json_get(parameters, "choices");
    TextStream *stream = text_stream_open(generator->tokenizer, &err);
    assert_ok(stream, err);
    text_stream_mark_unknown(stream);
    text_stream_restart(stream, !generator->has_encoder && !is_written);
    assert_ok(
        text_stream_push(stream, sequence->tokens.ids, sequence->tokens.count, true, &whole, &err),
        err);
    text_stream_close(stream);
    if (prefix && whole.size + 1 == strlen(prefix))
        buffer_append_text(&whole, " ");
    const char *text = buffer_text(&whole);
    size_t cut = whole.size;
    const cJSON *stop;
    cJSON_ArrayForEach (stop, json_get(parameters, "stop")) {
        const char *found = strstr(added_text(text, parameters), stop->valuestring);
        cut = found ? size_min(cut, (size_t)(found - text)) : cut;
    }
    assert_int_equal(sequence->finish_reason == FINISH_STOP, cut < whole.size);
    assert_int_equal(sequence->text.size, cut);
    assert_memory_equal(buffer_text(&sequence->text), text, cut);
    buffer_free(&whole);
}

static void check_details(const Sequence *sequence, const cJSON *parameters)
{
    if (!cJSON_IsTrue(json_get(parameters, "details")))
        return;
    assert_int_equal(sequence->details.count, sequence->tokens.count);
    size_t end = 0;
    for (size_t i = 0; i < sequence->details.count; i++) {
        const size_t size = sequence->details.items[i].text_size;
        assert_int_equal(utf8_valid_prefix(buffer_text(&sequence->text) + end, size), size);
        end += size;
    }
    assert_int_equal(end, sequence->text.size);
}

/* Gives NULL for a mix that contradicts itself. */
static Job *run_alone(Scheduler *scheduler, Model *model, const cJSON *body)
{
    Error err;
    Job *job = job_from_body(model, body, false, &err);
    if (!job) {
        require(strstr(err.message, "rules out") || strstr(err.message, "none of 'choices'"), "%s",
                err.message);
        return NULL;
    }
    const cJSON *parameters = json_get(body, "parameters");
    require(scheduler_submit(scheduler, job, NULL, NULL, &err) && job_wait(job, &err), "%s: %s",
            cJSON_PrintUnformatted(parameters), err.message);
    const GenerationResult *result = awaited(job);
    for (size_t i = 0; i < result->sequence_count; i++) {
        check_constraints(&result->sequences[i], parameters);
        check_cut(&result->sequences[i], parameters, model_generator(model, NULL));
        check_details(&result->sequences[i], parameters);
    }
    return job;
}

static void check_checkpoint(const char *name, Drawing *drawing, Scheduler *scheduler)
{
    Checkpoint checkpoint = checkpoint_open(name, kernels_available(0));
    cJSON *bodies[REQUESTS];
    Job *alone[REQUESTS];
    Job *streams[REQUESTS];
    size_t count = 0;
    while (count < REQUESTS) {
        bodies[count] = draw_body(drawing, scheduler, &checkpoint);
        alone[count] = run_alone(scheduler, checkpoint.model, bodies[count]);
        if (alone[count])
            count++;
        else
            cJSON_Delete(bodies[count]);
    }
    for (size_t i = 0; i < count; i++)
        streams[i] = submit_body(scheduler, checkpoint.model, bodies[i], true);

    /* Pieces that join to the answer can have had no part of the stop string that follows it. */
    size_t stopped = 0;
    for (size_t i = 0; i < count; i++) {
        assert_events_join(streams[i]);
        assert_same_result(awaited(streams[i]), awaited(alone[i]));
        stopped += awaited(alone[i])->sequences[0].finish_reason == FINISH_STOP;
        job_release(streams[i]);
        job_release(alone[i]);
        cJSON_Delete(bodies[i]);
    }
    require(stopped > 0, "no stop string ended an answer of %s", name);
    checkpoint_close(&checkpoint);
}

static void every_constraint_always_holds(void **state)
{
    (void)state;
    static const char *const names[] = {"t5",   "mt5",     "bart", "mbart", "marian", "m2m100",
                                        "nllb", "pegasus", "gpt2", "llama", "qwen2"};
    SchedulerOptions options = roomy_options();
    options.threads = 2;
    Scheduler *scheduler = start_scheduler(options);
    Drawing drawing = {.random = {1}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_checkpoint(names[i], &drawing, scheduler);
    scheduler_stop(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_constraint_always_holds)};
    return cmocka_run_group_tests_name("constraint properties", tests, NULL, NULL);
}
