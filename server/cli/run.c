/* beamd run. */
#include "server/cli/run.h"
#include "engine/graph/profile.h"
#include "engine/jobs/generate.h"
#include "engine/jobs/inference.h"
#include "server/cli/commands.h"
#include "server/cli/table/run_table.h"

enum {
    BATCHES_AHEAD = 8 /* so that one long line at the front does not leave the batch empty */
};

bool run_command_open(const Settings *settings, const char *source, RunCommand *command, Error *err)
{
    const ModelSettings *model = model_list_pick(&command->models, settings, source, err);
    if (!model)
        return false;
    command->max_line_size = settings->max_body_size;
    Settings roomy = *settings;
    roomy.max_queue = command->window =
        BATCHES_AHEAD * settings->max_batch_rows * (1 + settings->threads / settings->lane_threads);
    if (!load_served_model(settings, model, NULL, &command->served, err))
        return error_prefix(err, "cannot load model '%s'", model->name);
    command->scheduler = scheduler_from_settings(&roomy, err);
    return command->scheduler != NULL;
}

void run_command_close(RunCommand *command)
{
    scheduler_stop(command->scheduler);
    job_release(command->pattern);
    model_release(command->served.model);
    cJSON_Delete(command->parameters);
    model_list_free(&command->models);
}

static bool run(RunCommand *command, Arguments *arguments, Error *err)
{
    const Model *model = command->served.model;
    const PrintOptions options = take_print_options(arguments);
    size_t count = 0;
    while (arguments_take(arguments, "input"))
        count++;
    const TextEncoder *encoder = model_text_encoder(model);
    const Option *query = encoder ? arguments_take(arguments, "query") : NULL;
    if (query && !(command->query = query->value))
        return error_set(err, ERR_INVALID, "--query needs a text");
    const bool takes_parameters = model->searches || encoder;
    const bool may_score = model_pipeline(model) && !takes_parameters && count == 0 &&
                           arguments->word_count == 1 && signature_count(model, SIDE_INPUT) > 0;
    const TableOptions table = may_score ? take_table_options(arguments) : (TableOptions){0};
    if (takes_parameters)
        command->parameters = take_parameters(arguments, err);
    if (takes_parameters ? !command->parameters : !arguments_check_taken(arguments, err))
        return false;

    if (may_score && stdin_has_table())
        return run_table(command, &table, err);
    const char *text = arguments->word_count > 1 ? arguments->words[1] : NULL;
    const Generator *generator = model_generator(model, NULL);
    const bool takes_text = generator || encoder;
    if (text && (!takes_text || count > 0))
        return error_set(err, ERR_INVALID,
                         "%s; give each tensor as --input NAME=FILE.npy or NAME=JSON",
                         takes_text ? "text cannot go with --input" : "this model takes no text");
    if (!takes_text || count > 0)
        return run_tensors(command, arguments, options, err);
    if (!(generator ? generator->tokenizer : encoder->tokenizer))
        return error_set(
            err, ERR_INVALID,
            "this model has no tokenizer; give ids, as in --input 'input_ids=[[5, 1]]'");
    if (!text)
        return run_lines(command, err);
    return (encoder ? run_encoder_text : run_text)(command, text, err);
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
    RunCommand command = {0};
    const bool profiles = arguments_take(arguments, "profile") != NULL;
    const bool ok = run_command_open(settings, arguments->words[0], &command, err) &&
                    (!profiles || start_profile(settings, command.served.model, err)) &&
                    run(&command, arguments, err);
    run_command_close(&command);
    if (ok && profiles)
        print_profile();
    return ok;
}
