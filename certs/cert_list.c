#include "certs/cert_list.h"

#include "certs/openssl.h"
#include "certs/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

struct der_element {
    struct text whole, content;
    int tag, class;
};

static bool der_take(struct text *rest, struct der_element *element)
{
    const uint8_t *content = (const uint8_t *)rest->data;
    long length;
    /* Any other bit of the result means an error or an indefinite length. */
    if (rest->length == 0 ||
        ASN1_get_object(&content, &length, &element->tag, &element->class, (long)rest->length) &
            ~V_ASN1_CONSTRUCTED)
        return false;
    element->content = (struct text){(const char *)content, (size_t)length};
    element->whole = text_head(*rest, (size_t)(element->content.data + length - rest->data));
    *rest = text_skip(*rest, element->whole.length);
    return true;
}

static bool der_take_tagged(struct text *rest, int tag, struct der_element *element)
{
    return der_take(rest, element) && element->class == V_ASN1_UNIVERSAL && element->tag == tag;
}

/* RFC 5280 section 4.1. */
bool cert_list_next(struct text *list, struct listed_cert *cert)
{
    /* The serial number, the signature algorithm, the issuer, the validity and the subject. */
    static const int tags[] = {V_ASN1_INTEGER, V_ASN1_SEQUENCE, V_ASN1_SEQUENCE, V_ASN1_SEQUENCE,
                               V_ASN1_SEQUENCE};
    struct der_element certificate, fields, field;
    if (!der_take_tagged(list, V_ASN1_SEQUENCE, &certificate) ||
        !der_take_tagged(&certificate.content, V_ASN1_SEQUENCE, &fields))
        return false;
    bool has_version = text_starts(fields.content, TEXT("\xa0"));
    if (has_version && !der_take(&fields.content, &field))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(tags); i++)
        if (!der_take_tagged(&fields.content, tags[i], &field))
            return false;
    *cert = (struct listed_cert){certificate.whole, field.whole};
    return true;
}

static bool add_pem_block(struct buffer *list, struct text block)
{
    BIO *source = BIO_new_mem_buf(block.data, (int)block.length);
    char *name = NULL, *header = NULL;
    uint8_t *der = NULL;
    long length = 0;
    struct listed_cert cert;
    bool decoded = source && PEM_read_bio(source, &name, &header, &der, &length);
    struct text rest = {(const char *)der, (size_t)length};
    bool sound = decoded && cert_list_next(&rest, &cert) && rest.length == 0;
    if (sound)
        buffer_add(list, cert.der);
    OPENSSL_free(name);
    OPENSSL_free(header);
    OPENSSL_free(der);
    BIO_free(source);
    return sound;
}

/* OpenSSL gets one block at a time, so that a damaged block cannot take the next one with it. */
size_t cert_list_add_pem(struct buffer *list, struct text pem)
{
    size_t damaged = 0;
    openssl_begin(OPENSSL_USE_ENCODING);
    for (struct text block; pem_next_certificate(&pem, &block);)
        damaged += !add_pem_block(list, block);
    ERR_clear_error();
    list->failed |= openssl_out_of_memory();
    return damaged;
}

void cert_list_write_pem(struct text list, struct buffer *pem)
{
    openssl_begin(OPENSSL_USE_ENCODING);
    BIO *sink = BIO_new(BIO_s_mem());
    char *bytes;
    for (struct listed_cert cert; sink && cert_list_next(&list, &cert);) {
        pem->failed |= PEM_write_bio(sink, PEM_STRING_X509, "", (const uint8_t *)cert.der.data,
                                     (long)cert.der.length) <= 0;
        size_t length = (size_t)BIO_get_mem_data(sink, &bytes);
        buffer_add(pem, (struct text){bytes, length});
        (void)BIO_reset(sink);
    }
    BIO_free(sink);
    pem->failed |= openssl_out_of_memory();
}
