/* Usage: render_chat FOLDER MODEL_TYPE
 * For check_chat_templates.py. Each line of input is {"folder", "messages", "variables"}, where the
 * folder holds a template. Each line of output is {"text", "ids"} by the tokenizer in FOLDER, or
 * {"error"}. */
#include <stdio.h>
#include <stdlib.h>

#include "api/codec/json_writer.h"
#include "engine/text/chat/chat_format.h"

static bool render(const Tokenizer *tokenizer, const cJSON *request, Buffer *out, Error *err)
{
    const Conversation conversation = {json_get(request, "messages"),
                                       json_get(request, "variables")};
    ChatFormat *format = NULL;
    Arena arena = {0};
    JinjaOutput prompt;
    TokenList ids = {0};
    bool was_cut;
    const bool ok =
        chat_format_open(json_get(request, "folder")->valuestring, tokenizer, &format, err) &&
        chat_format_render(format, &conversation, 0, &arena, &prompt, err) &&
        chat_format_encode(format, &conversation, 0, &ids, &was_cut, err);
    if (ok) {
        json_put_key(out, "text");
        json_put_string(out, prompt.text.data, prompt.text.size);
        buffer_append_text(out, ",\"ids\":[");
        for (size_t i = 0; i < ids.count; i++) {
            json_put_comma(out);
            json_put_integer(out, ids.ids[i]);
        }
        buffer_append_text(out, "]");
    }
    token_list_free(&ids);
    arena_free(&arena);
    chat_format_close(format);
    return ok;
}

int main(int argc, char **argv)
{
    Error err;
    Tokenizer *tokenizer = NULL;
    if (argc != 3 || !tokenizer_open(argv[1], argv[2], &tokenizer, &err) || !tokenizer)
        return EXIT_FAILURE;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        cJSON *request = cJSON_Parse(line);
        Buffer out = {0};
        buffer_append_text(&out, "{");
        if (!render(tokenizer, request, &out, &err)) {
            json_put_key(&out, "error");
            json_put_text(&out, err.message);
        }
        printf("%s}\n", buffer_text(&out));
        buffer_free(&out);
        cJSON_Delete(request);
    }
    free(line);
    tokenizer_close(tokenizer);
    return EXIT_SUCCESS;
}
