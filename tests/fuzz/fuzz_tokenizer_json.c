/* Opens a tokenizer.json, as it stands and through a class, and uses it if it is accepted. */
#include <unistd.h>

#include "engine/base/sizes.h"
#include "tests/fuzz/fuzz.h"

static char folder[] = "/tmp/beamd-fuzz-XXXXXX";
static Path path;

static void remove_folder(void)
{
    unlink(path.text);
    rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!path.text[0]) {
        promise(mkdtemp(folder), "there is a scratch folder");
        path = path_join(folder, "tokenizer.json");
        atexit(remove_folder);
    }
    unlink(path.text);
    FILE *file = fopen(path.text, "wb");
    promise(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "it can be written");

    static const char *const class_types[] = {"t5", "mbart", "pegasus", "gpt2", "bart", "qwen2"};
    const char *const model_types[] = {"llama", class_types[size % COUNT_OF(class_types)]};
    for (size_t i = 0; i < COUNT_OF(model_types); i++) {
        Tokenizer *tokenizer;
        Error err;
        if (tokenizer_open(folder, model_types[i], &tokenizer, &err))
            check_round_trip(tokenizer, FUZZ_TEXT, strlen(FUZZ_TEXT));
        tokenizer_close(tokenizer);
    }
    return 0;
}
