/* beamd chat. */
#include <stdio.h>
#include <unistd.h>

#include "engine/base/utf8.h"
#include "server/cli/commands.h"
#include "server/cli/line_reader.h"
#include "server/cli/run.h"

static bool add_message(cJSON *messages, const char *role, const char *content, Error *err)
{
    cJSON *message = cJSON_CreateObject();
    return (cJSON_AddItemToArray(messages, message) &&
            cJSON_AddStringToObject(message, "role", role) &&
            cJSON_AddStringToObject(message, "content", content)) ||
           error_set(err, ERR_NO_MEMORY, "out of memory");
}

/* Prints the reply. The turn stays in the conversation only if it succeeds. */
static bool take_turn(const RunCommand *command, const Conversation *conversation, cJSON *messages,
                      const char *text, Error *err)
{
    const int before = cJSON_GetArraySize(messages);
    Buffer reply = {0};
    const bool ok =
        add_message(messages, "user", text, err) &&
        run_input(command, &(GenerationInput){.conversation = conversation}, &reply, err) &&
        add_message(messages, "assistant", buffer_text(&reply), err);
    while (!ok && cJSON_GetArraySize(messages) > before)
        cJSON_DeleteItemFromArray(messages, before);
    buffer_free(&reply);
    return ok;
}

static bool check_line(const LineReader *reader, Error *err)
{
    const Buffer *line = &reader->line;
    if (reader->is_cut)
        return error_set(err, ERR_INVALID, "a line is over %zu bytes (--max-body-size)",
                         reader->limit);
    return utf8_valid_prefix(buffer_text(line), strlen(buffer_text(line))) == line->size ||
           error_set(err, ERR_INVALID, "a line is not UTF-8 text, or holds a NUL");
}

/* Each line is a turn. At a terminal, one that is refused does not end the conversation. */
static bool converse(const RunCommand *command, const Conversation *conversation, cJSON *messages,
                     Error *err)
{
    const bool is_typed = isatty(STDIN_FILENO);
    LineReader reader = {.limit = command->max_line_size};
    bool ok = true;
    fputs(is_typed ? "Ctrl-D ends the conversation.\n> " : "", stderr);
    while (ok && line_reader_next(&reader)) {
        const char *line = buffer_text(&reader.line);
        ok = check_line(&reader, err) && (span_is_blank(span_of(line)) ||
                                          take_turn(command, conversation, messages, line, err));
        if (!ok && is_typed && err->code == ERR_INVALID) {
            fprintf(stderr, "beamd: %s\n", err->message);
            ok = true;
        }
        fputs(is_typed && ok ? "> " : "", stderr);
    }
    fputs(is_typed ? "\n" : "", stderr);
    return line_reader_close(&reader, ok ? err : &(Error){0}) && ok;
}

static bool chat(RunCommand *command, Arguments *arguments, cJSON *messages, Error *err)
{
    const Generator *generator = model_generator(command->served.model, NULL);
    const Option *system = arguments_take(arguments, "system");
    if (system && !system->value)
        return error_set(err, ERR_INVALID, "--system needs a text");
    if (!chat_format_check(generator ? generator->chat : NULL, err) ||
        (system && !add_message(messages, "system", system->value, err)) ||
        !(command->parameters = take_parameters(arguments, err)))
        return false;
    if (!json_get(command->parameters, "truncate") &&
        !cJSON_AddTrueToObject(command->parameters, "truncate"))
        return error_set(err, ERR_NO_MEMORY, "out of memory");

    cJSON *variables =
        cJSON_DetachItemFromObjectCaseSensitive(command->parameters, "chat_template_kwargs");
    const Conversation conversation = {messages, variables};
    const bool ok = arguments->word_count > 1
                        ? take_turn(command, &conversation, messages, arguments->words[1], err)
                        : converse(command, &conversation, messages, err);
    cJSON_Delete(variables);
    return ok;
}

bool command_chat(const Settings *settings, Arguments *arguments, Error *err)
{
    return_words_after_flags(arguments);
    if (arguments->word_count == 0 || arguments->word_count > 2)
        return error_set(err, ERR_INVALID,
                         "expected: beamd chat SOURCE [TEXT], with TEXT in quotes");
    RunCommand command = {0};
    cJSON *messages = cJSON_CreateArray();
    const bool ok = (messages || error_set(err, ERR_NO_MEMORY, "out of memory")) &&
                    run_command_open(settings, arguments->words[0], &command, err) &&
                    chat(&command, arguments, messages, err);
    run_command_close(&command);
    cJSON_Delete(messages);
    return ok;
}
