#include "engine/text/chat/chat_format.h"

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/text/chat/messages.h"
#include "engine/text/tokenizer/control_tokens.h"

struct ChatFormat {
    const Tokenizer *tokenizer;
    const Jinja *jinja; /* NULL if it could not be read */
    Error fault;        /* and why */
    ControlTokens *controls;
    Arena arena;
};

static bool blame_template(Error *err)
{
    if (err->code == ERR_INVALID)
        return error_prefix(err, "the model's chat template refuses these messages");
    return err->code == ERR_UNSUPPORTED && error_prefix(err, "the model's chat template");
}

static bool create(Span source, const Tokenizer *tokenizer, ChatFormat **out, Error *err)
{
    ChatFormat *format = *out = mem_alloc(1, sizeof *format, err);
    if (!format)
        return false;
    format->tokenizer = tokenizer;
    format->jinja = jinja_parse(source, &format->arena, err);
    if (format->jinja && (format->controls = control_tokens_find(tokenizer, source, err)))
        return true;
    format->jinja = NULL;
    format->fault = *err;
    return err->code == ERR_UNSUPPORTED;
}

/* One template, or a list of them by name. */
static const char *configured_source(const cJSON *config)
{
    const cJSON *setting = json_get(config, "chat_template");
    const cJSON *named;
    cJSON_ArrayForEach (named, setting) {
        if (json_is_text(json_get(named, "name"), "default"))
            return cJSON_GetStringValue(json_get(named, "template"));
    }
    return cJSON_GetStringValue(setting);
}

bool chat_format_open(const char *folder, const Tokenizer *tokenizer, ChatFormat **out, Error *err)
{
    *out = NULL;
    const Path own_file = path_join(folder, "chat_template.jinja");
    const Path config_file = path_join(folder, "tokenizer_config.json");
    bool ok = true;
    if (tokenizer && path_is_file(own_file.text)) {
        FileBytes file = {0};
        ok = file_read(own_file.text, &file, err) &&
             create((Span){file.data, file.size}, tokenizer, out, err);
        file_bytes_free(&file);
    } else if (tokenizer && path_is_file(config_file.text)) {
        cJSON *config = json_read_python_file(config_file.text, err);
        const char *source = configured_source(config);
        ok = config && (!source || create(span_of(source), tokenizer, out, err));
        cJSON_Delete(config);
    }
    if (!ok) {
        chat_format_close(*out);
        *out = NULL;
    }
    return ok;
}

void chat_format_close(ChatFormat *format)
{
    if (!format)
        return;
    control_tokens_free(format->controls);
    arena_free(&format->arena);
    free(format);
}

bool chat_format_check(const ChatFormat *format, Error *err)
{
    if (!format)
        return error_set(err, ERR_INVALID,
                         "this model has no chat template; send it a plain prompt, with "
                         "/v1/completions or `beamd run`");
    if (format->jinja)
        return true;
    *err = format->fault;
    return blame_template(err);
}

/* Those that transformers gives a template. The first of a name counts, so a request's own cannot
 * replace them. */
static bool add_variables(const ChatFormat *format, const cJSON *more, cJSON *variables)
{
    bool ok = cJSON_AddTrueToObject(variables, "add_generation_prompt") &&
              cJSON_AddNullToObject(variables, "tools") &&
              cJSON_AddNullToObject(variables, "documents");
    NamedToken token;
    for (size_t i = 0; ok && tokenizer_named_token(format->tokenizer, i, &token); i++)
        ok = !token.content || cJSON_AddRawToObject(variables, token.name, token.content);
    const cJSON *item;
    cJSON_ArrayForEach (item, more)
        ok = ok && json_add_reference(variables, item->string, item);
    return ok;
}

bool chat_format_render(const ChatFormat *format, const Conversation *conversation, size_t dropped,
                        Arena *arena, JinjaOutput *out, Error *err)
{
    if (!chat_format_check(format, err))
        return false;
    if (conversation->variables && !cJSON_IsObject(conversation->variables))
        return error_set(err, ERR_INVALID, "'chat_template_kwargs' must be an object, not %s",
                         json_type_name(conversation->variables));
    cJSON *variables = cJSON_CreateObject();
    cJSON *messages = cJSON_AddArrayToObject(variables, "messages");
    const bool ok = ((messages && add_variables(format, conversation->variables, variables)) ||
                     error_set(err, ERR_NO_MEMORY, "out of memory")) &&
                    messages_read(conversation->messages, dropped, messages, err) &&
                    (jinja_render(format->jinja, variables, JINJA_ALLOWANCE, arena, out, err) ||
                     blame_template(err));
    cJSON_Delete(variables);
    return ok;
}

static bool encode(const ChatFormat *format, const Conversation *conversation, size_t dropped,
                   TokenList *out, Error *err)
{
    Arena arena = {0};
    JinjaOutput prompt;
    out->count = 0;
    const bool ok = chat_format_render(format, conversation, dropped, &arena, &prompt, err) &&
                    control_tokens_encode(format->controls, prompt.text, prompt.quoted, out, err);
    arena_free(&arena);
    return ok;
}

bool chat_format_encode(const ChatFormat *format, const Conversation *conversation, size_t most,
                        TokenList *out, bool *was_cut, Error *err)
{
    if (!encode(format, conversation, 0, out, err))
        return false;
    const size_t turns = messages_count_turns(conversation->messages);
    *was_cut = most > 0 && out->count > most && turns > 1;
    if (!*was_cut)
        return true;
    /* A turn has at least one token. */
    size_t too_few = turns > most ? turns - most - 1 : 0;
    size_t enough = turns - 1;
    while (too_few + 1 < enough) {
        const size_t dropped = too_few + (enough - too_few) / 2;
        if (!encode(format, conversation, dropped, out, err))
            return false;
        *(out->count > most ? &too_few : &enough) = dropped;
    }
    return encode(format, conversation, enough, out, err);
}
