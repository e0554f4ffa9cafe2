/* beamd run. */
#include <errno.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/graph/profile.h"
#include "engine/runtime/generation.h"
#include "server/commands.h"
#include "server/session.h"

enum {
    BATCHES_AHEAD = 8 /* so that one long line at the front does not leave the batch empty */
};

bool flush_text(Buffer *text, Error *err)
{
    if (!buffer_check(text, err))
        return false;
    const bool ok =
        fwrite(buffer_text(text), 1, text->size, stdout) == text->size && !fflush(stdout);
    buffer_resize(text, 0);
    return ok || error_set(err, ERR_SYSTEM, "cannot write the output: %s", strerror(errno));
}

PrintOptions take_print_options(Arguments *arguments)
{
    return (PrintOptions){.full = arguments_take(arguments, "full") != NULL,
                          .indices = arguments_take(arguments, "indices") != NULL};
}

static bool open_session(const Settings *settings, const char *source, Session *session, Error *err)
{
    const ModelSettings *model = model_list_pick(&session->models, settings, source, err);
    if (!model)
        return false;
    session->max_line_size = settings->max_body_size;
    Settings roomy = *settings;
    roomy.max_queue = session->window =
        BATCHES_AHEAD * settings->max_batch_rows * (1 + settings->threads / settings->lane_threads);
    if (!load_served_model(settings, model, NULL, &session->served, err))
        return error_prefix(err, "cannot load model '%s'", model->name);
    session->scheduler = scheduler_from_settings(&roomy, err);
    return session->scheduler != NULL;
}

static bool run(Session *session, Arguments *arguments, const char **inputs, Error *err)
{
    const Model *model = session->served.model;
    const PrintOptions options = take_print_options(arguments);
    size_t count = 0;
    for (const Option *input; (input = arguments_take(arguments, "input"));)
        inputs[count++] = input->value ? input->value : "";
    if (model_searches(model))
        session->parameters = take_parameters(arguments, err);
    if (model_searches(model) ? !session->parameters : !arguments_check_taken(arguments, err))
        return false;

    const char *text = arguments->word_count > 1 ? arguments->words[1] : NULL;
    if (text && (!model->generator || count > 0))
        return error_set(
            err, ERR_INVALID, "%s; give each tensor as --input NAME=FILE.npy or NAME=JSON",
            model->generator ? "text cannot go with --input" : "this model takes no text");
    if (!model->generator || count > 0)
        return run_tensors(session, inputs, count, options, err);
    if (!generation_info(model).has_tokenizer)
        return error_set(
            err, ERR_INVALID,
            "this model has no tokenizer; give ids, as in --input 'input_ids=[[5, 1]]'");
    return text ? run_text(session, text, err) : run_lines(session, err);
}

static bool start_profile(const Settings *settings, const Model *model, Error *err)
{
    Roofline roofline;
    if (!roofline_measure(kernels_select(settings->isa, err), settings->threads, model->bytes,
                          &roofline, err))
        return false;
    profile_start(&roofline);
    return true;
}

static void print_profile(void)
{
    Buffer table = {0};
    profile_report(&table);
    fputs(buffer_text(&table), stderr);
    buffer_free(&table);
}

bool command_run(const Settings *settings, Arguments *arguments, Error *err)
{
    return_words_after_flags(arguments);
    if (arguments->word_count == 0 || arguments->word_count > 2)
        return error_set(err, ERR_INVALID,
                         "expected: beamd run SOURCE [TEXT], with TEXT in quotes");
    Session session = {0};
    const bool profiles = arguments_take(arguments, "profile") != NULL;
    const char **inputs = mem_alloc(arguments->option_count, sizeof *inputs, err);
    const bool ok = inputs && open_session(settings, arguments->words[0], &session, err) &&
                    (!profiles || start_profile(settings, session.served.model, err)) &&
                    run(&session, arguments, inputs, err);
    free(inputs);
    scheduler_stop(session.scheduler);
    if (ok && profiles)
        print_profile();
    job_release(session.pattern);
    model_release(session.served.model);
    cJSON_Delete(session.parameters);
    model_list_free(&session.models);
    return ok;
}
