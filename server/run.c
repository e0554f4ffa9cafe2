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

/* JSON, or else the text itself. A flag with no value is true. */
static cJSON *parameter_value(const char *text)
{
    if (!text || strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return cJSON_CreateBool(!text || strcasecmp(text, "true") == 0);
    Error not_json;
    cJSON *value = json_parse(text, strlen(text), &not_json);
    return value ? value : cJSON_CreateString(text);
}

/* Every option that is left is a parameter, which the engine accepts or refuses by name. */
static bool take_parameters(Arguments *arguments, Session *session, Error *err)
{
    session->parameters = cJSON_CreateObject();
    bool ok = session->parameters != NULL;
    for (size_t i = 0; ok && i < arguments->option_count; i++) {
        Option *option = &arguments->options[i];
        if (option->taken)
            continue;
        cJSON *value = parameter_value(option->value);
        ok = cJSON_AddItemToObject(session->parameters, option->key, value);
        if (!ok)
            cJSON_Delete(value);
    }
    return ok ? json_check_unique_keys(session->parameters, err)
              : error_set(err, ERR_NO_MEMORY, "out of memory");
}

static bool open_session(const Settings *settings, const char *source, Session *session, Error *err)
{
    const ModelSettings *model = model_list_pick(&session->models, settings, source, err);
    if (!model)
        return false;
    Settings roomy = *settings;
    roomy.max_queue = session->window =
        BATCHES_AHEAD * settings->max_batch_rows * (1 + settings->threads / settings->lane_threads);
    session->scheduler = scheduler_from_settings(&roomy, err);
    return session->scheduler && (load_served_model(settings, model, NULL, &session->served, err) ||
                                  error_prefix(err, "cannot load model '%s'", model->name));
}

static bool run(Session *session, Arguments *arguments, const char **inputs, Error *err)
{
    const Model *model = session->served.model;
    const PrintOptions options = take_print_options(arguments);
    size_t count = 0;
    for (const Option *input; (input = arguments_take(arguments, "input"));)
        inputs[count++] = input->value ? input->value : "";
    if (model_searches(model) ? !take_parameters(arguments, session, err)
                              : !arguments_check_taken(arguments, err))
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
    model_release(session.served.model);
    cJSON_Delete(session.parameters);
    model_list_free(&session.models);
    return ok;
}
