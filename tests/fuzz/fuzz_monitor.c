#include "tests/unit/monitor_model.h"
#include "tests/unit/properties.h"
#include "tests/unit/properties_ipc.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* Now and then appends a valid request as raw bytes, so that later mutations reach each field. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    CLEANUP(buffer_free) struct buffer sample = BUFFER(UINT8_MAX);
    if (seed % 16 == 0)
        ipc_sample(seed / 16 * DECODER_COUNT + DECODER_REQUEST, &sample);
    struct text request = text_skip(buffer_text(&sample), 1);
    if (sample.failed || request.length == 0 || size + 2 + request.length > most)
        return LLVMFuzzerMutate(data, size, most);
    data[size] = DO_RAW;
    data[size + 1] = (uint8_t)request.length;
    memcpy(data + size + 2, request.data, request.length);
    return size + 2 + request.length;
}

PROPERTY_FUZZ_TARGET(property_monitor)
