#include "tests/unit/properties.h"
#include "tests/unit/properties_ipc.h"

#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* Now and then starts from a valid message. Seed files would go stale with each new field. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    CLEANUP(buffer_free) struct buffer sample = BUFFER(most);
    if (seed % 8 == 0)
        ipc_sample(seed / 8 % IPC_SAMPLES, &sample);
    if (sample.failed || buffer_length(&sample) == 0)
        return LLVMFuzzerMutate(data, size, most);
    memcpy(data, sample.data, buffer_length(&sample));
    return buffer_length(&sample);
}

PROPERTY_FUZZ_TARGET(property_ipc_message)
