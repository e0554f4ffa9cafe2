/* Reads any bytes as a chat template, and renders a conversation with it. */
#include "engine/text/jinja/jinja.h"
#include "tests/fuzz/fuzz.h"

enum {
    SMALL_ALLOWANCE = 1 << 16
};

static void check_output(JinjaOutput output)
{
    promise(utf8_valid_prefix(output.text.data, output.text.size) == output.text.size,
            "a prompt is UTF-8");
    for (size_t i = 0; i < output.text.size; i++)
        promise(output.quoted[i] == 0 || output.quoted[i] == 1, "each byte has a mark");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static cJSON *variables;
    if (!variables)
        variables =
            cJSON_Parse("{\"messages\": [{\"role\": \"system\", \"content\": \" é \"}, "
                        "{\"role\": \"user\", \"content\": \"你好\\n</think> 👍\"}], "
                        "\"add_generation_prompt\": true, \"nothing\": null, \"half\": 0.5}");
    Arena arena = {0};
    Error err = {0};
    JinjaOutput output;
    const Jinja *jinja = jinja_parse((Span){(const char *)data, size}, &arena, &err);
    if (jinja && jinja_render(jinja, variables, SMALL_ALLOWANCE, &arena, &output, &err))
        check_output(output);
    else
        promise(err.code == ERR_UNSUPPORTED || err.code == ERR_INVALID, "a refusal has its cause");
    arena_free(&arena);
    return 0;
}
