#include "engine/formats/weights/safetensors.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_weights(safetensors_read, data, size);
    return 0;
}
