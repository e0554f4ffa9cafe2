/* Opens a tokenizer.json, as it stands and through a class, and uses it if it is accepted. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    write_file(scratch_path("tokenizer.json").text, data, size);
    static const char *const class_types[] = {"t5", "mbart", "pegasus", "gpt2", "bart", "qwen2"};
    const char *const model_types[] = {"llama", class_types[size % COUNT_OF(class_types)]};
    for (size_t i = 0; i < COUNT_OF(model_types); i++) {
        Tokenizer *tokenizer;
        Error err;
        if (tokenizer_open(scratch_path("").text, model_types[i], &tokenizer, &err))
            check_round_trip(tokenizer, FUZZ_TEXT, strlen(FUZZ_TEXT));
        tokenizer_close(tokenizer);
    }
    return 0;
}
