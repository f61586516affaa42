#include "certs/pem.h"

bool pem_next_certificate(struct text *pem, struct text *block)
{
    struct text rest = text_skip(*pem, text_find_text(*pem, PEM_CERTIFICATE_BEGIN));
    *block = text_head(rest, 1 + text_find_text(text_skip(rest, 1), TEXT("-----BEGIN ")));
    *pem = text_skip(rest, block->length);
    return block->length > 0;
}

void pem_add_certificates(struct buffer *blocks, struct text pem)
{
    const struct text end = TEXT("-----END CERTIFICATE-----");
    for (struct text block; pem_next_certificate(&pem, &block);) {
        size_t length = text_find_text(block, end);
        if (length < block.length) {
            buffer_add(blocks, text_head(block, length + end.length));
            buffer_add_byte(blocks, '\n');
        }
    }
}
