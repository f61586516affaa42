#include "certs/pem.h"

#include <openssl/x509.h>

#define PEM_BEGIN TEXT("-----BEGIN CERTIFICATE-----")
#define PEM_END TEXT("-----END CERTIFICATE-----")
#define DER_INTEGER 0x02
#define DER_LONG_LENGTH 0x80

bool pem_next_certificate(struct text *rest, struct text *block)
{
    while (rest->length) {
        struct text start = text_skip(*rest, text_find_text(*rest, PEM_BEGIN));
        *rest = text_skip(start, PEM_BEGIN.length);
        /* Base64 has no dash, so a block that was cut short cannot swallow a key after it. */
        *rest = text_skip(*rest, text_find(*rest, '-'));
        if (text_starts(*rest, PEM_END)) {
            *rest = text_skip(*rest, PEM_END.length);
            *block = text_head(start, start.length - rest->length);
            return true;
        }
    }
    return false;
}

bool pem_decode(struct text block, struct buffer *der)
{
    struct text lines =
        text_skip(text_head(block, block.length - PEM_END.length), PEM_BEGIN.length);
    CLEANUP(buffer_free) struct buffer joined = BUFFER(CERTIFICATE_SIZE_MAX);
    buffer_truncate(der, 0);
    char *space = buffer_reserve(der, lines.length);
    if (!space || !buffer_reserve(&joined, lines.length))
        return false;
    while (lines.length)
        buffer_add(&joined, text_trim(text_split(&lines, '\n')));
    struct text base64 = buffer_text(&joined);
    int length =
        EVP_DecodeBlock((uint8_t *)space, (const uint8_t *)base64.data, (int)base64.length);
    length -= text_ends(base64, TEXT("=")) + text_ends(base64, TEXT("=="));
    if (length <= 0)
        return false;
    buffer_commit(der, (size_t)length);
    return true;
}

X509 *pem_parse(struct text block)
{
    CLEANUP(buffer_free) struct buffer der = BUFFER(CERTIFICATE_SIZE_MAX);
    if (!pem_decode(block, &der))
        return NULL;
    const uint8_t *bytes = (const uint8_t *)buffer_text(&der).data;
    return d2i_X509(NULL, &bytes, (long)buffer_length(&der));
}

bool der_take(struct cursor *cursor, uint8_t tag, struct cursor *content)
{
    struct cursor ahead = *cursor;
    uint8_t found, length;
    if (!cursor_u8(&ahead, &found) || found != tag || !cursor_u8(&ahead, &length))
        return false;
    bool fits = length < DER_LONG_LENGTH
                    ? cursor_bytes(&ahead, length, &content->rest)
                    : length > DER_LONG_LENGTH && length <= DER_LONG_LENGTH + 4 &&
                          cursor_vector(&ahead, length - DER_LONG_LENGTH, content);
    if (fits)
        *cursor = ahead;
    return fits;
}

/* RFC 5280 section 4.1. */
bool der_find_subject(struct text der, struct text *subject)
{
    struct cursor whole = cursor_over(der), certificate, fields, version, serial, algorithm, issuer,
                  validity, name;
    if (!der_take(&whole, DER_SEQUENCE, &certificate) || cursor_left(&whole) ||
        !der_take(&certificate, DER_SEQUENCE, &fields))
        return false;
    if (text_starts(fields.rest, TEXT("\xa0")) && !der_take(&fields, DER_CONTEXT_0, &version))
        return false;
    if (!der_take(&fields, DER_INTEGER, &serial) || !der_take(&fields, DER_SEQUENCE, &algorithm) ||
        !der_take(&fields, DER_SEQUENCE, &issuer) || !der_take(&fields, DER_SEQUENCE, &validity))
        return false;
    struct text start = fields.rest;
    if (!der_take(&fields, DER_SEQUENCE, &name))
        return false;
    *subject = text_head(start, start.length - cursor_left(&fields));
    return true;
}
