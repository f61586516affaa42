#include "base/base64.h"

#include <nettle/base64.h>

void base64_encode(struct buffer *out, struct text bytes)
{
    size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.length);
    char *space = buffer_reserve(out, length);
    if (!space)
        return;
    base64_encode_raw(space, bytes.length, (const uint8_t *)bytes.data);
    buffer_commit(out, length);
}

bool base64_decode(struct buffer *out, struct text encoded)
{
    size_t before = buffer_length(out);
    for (int i = 0; i < 2 && text_ends(encoded, TEXT("=")); i++)
        encoded.length--;
    struct base64_decode_ctx context;
    base64_decode_init(&context);
    for (size_t i = 0; i < encoded.length; i++) {
        uint8_t byte;
        if (base64_decode_single(&context, &byte, encoded.data[i]) == 1)
            buffer_add_byte(out, (char)byte);
    }
    if (out->failed)
        return false;
    /* The result is short if any character was not a digit, white space included. */
    if (encoded.length % 4 != 1 && buffer_length(out) - before == encoded.length * 3 / 4)
        return true;
    buffer_truncate(out, before);
    return false;
}
