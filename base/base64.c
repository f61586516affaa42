#include "base/base64.h"

#include <openssl/evp.h>
#include <string.h>

void base64_encode(struct buffer *out, struct text bytes)
{
    size_t length = (bytes.length + 2) / 3 * 4;
    char *space = buffer_reserve(out, length + 1);
    if (!space)
        return;
    EVP_EncodeBlock((uint8_t *)space, (const uint8_t *)bytes.data, (int)bytes.length);
    buffer_commit(out, length);
}

bool base64_decode(struct buffer *out, struct text encoded)
{
    size_t before = buffer_length(out);
    for (int i = 0; i < 2 && text_ends(encoded, TEXT("=")); i++)
        encoded.length--;
    for (; encoded.length; encoded = text_skip(encoded, 4)) {
        struct text digits = text_head(encoded, 4);
        uint8_t group[4] = {'A', 'A', 'A', 'A'};
        uint8_t bytes[3];
        memcpy(group, digits.data, digits.length);
        if (digits.length == 1 || text_has(digits, '=') || EVP_DecodeBlock(bytes, group, 4) != 3) {
            buffer_truncate(out, before);
            return false;
        }
        buffer_add(out, (struct text){(const char *)bytes, digits.length - 1});
    }
    return !out->failed;
}
