#include "engine/formats/weights/pytorch.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_weights(pytorch_read, data, size);
    return 0;
}
