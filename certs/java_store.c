/*
 * JKS is a header, entries, and a SHA-1 of the password, a fixed phrase and all before it. That
 * sum guards nothing here, but Java checks it when it is given a password.
 */
#define OPENSSL_SUPPRESS_DEPRECATED /* for the reason given in base/digest.c */

#include "certs/java_store.h"

#include "certs/pem.h"

#include <arpa/inet.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#define JKS_OPENING TEXT("\xfe\xed\xfe\xed\0\0\0\2")
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_DATE_SIZE 8
#define JKS_SUM_OPENING TEXT("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite")
/* RFC 7292 section 4.2.3: the identifier that precedes each certificate. */
#define PKCS12_CERTIFICATE TEXT("\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01")

struct java_store java_store_start(struct buffer *out)
{
    buffer_add(out, JKS_OPENING);
    buffer_add_u32(out, 0);
    return (struct java_store){.out = out};
}

static void add_string(struct buffer *out, struct text string)
{
    buffer_add_u16(out, (uint16_t)string.length);
    buffer_add(out, string);
}

/* One damaged entry would make Java refuse the whole store. */
static void add_certificate(struct java_store *store, struct text der)
{
    struct text subject;
    if (!der_find_subject(der, &subject))
        return;
    static const char date[JKS_DATE_SIZE];
    char alias[24];
    (void)snprintf(alias, sizeof alias, "root-%u", ++store->count);
    buffer_add_u32(store->out, JKS_TRUSTED_CERTIFICATE);
    add_string(store->out, text_of(alias));
    buffer_add(store->out, (struct text){date, sizeof date});
    add_string(store->out, TEXT("X.509"));
    buffer_add_u32(store->out, (uint32_t)der.length);
    buffer_add(store->out, der);
}

void java_store_add_pem(struct java_store *store, struct text pem)
{
    CLEANUP(buffer_free) struct buffer der = BUFFER(CERTIFICATE_SIZE_MAX);
    for (struct text block; pem_next_certificate(&pem, &block);)
        if (pem_decode(block, &der))
            add_certificate(store, buffer_text(&der));
}

/* Stops at a private key, which a truststore does not have. */
static void add_jks(struct java_store *store, struct cursor entries)
{
    uint32_t left, kind;
    struct cursor alias, type, der;
    if (!cursor_u32(&entries, &left))
        return;
    while (left-- && cursor_u32(&entries, &kind) && kind == JKS_TRUSTED_CERTIFICATE &&
           cursor_vector(&entries, 2, &alias) && cursor_skip(&entries, JKS_DATE_SIZE) &&
           cursor_vector(&entries, 2, &type) && cursor_vector(&entries, 4, &der))
        add_certificate(store, der.rest);
}

static void add_pkcs12(struct java_store *store, struct cursor rest)
{
    while (cursor_skip(&rest,
                       text_find_text(rest.rest, PKCS12_CERTIFICATE) + PKCS12_CERTIFICATE.length)) {
        struct cursor value, der;
        if (der_take(&rest, DER_CONTEXT_0, &value) && der_take(&value, DER_OCTET_STRING, &der))
            add_certificate(store, der.rest);
    }
}

void java_store_add_store(struct java_store *store, struct text content)
{
    if (text_starts(content, JKS_OPENING))
        add_jks(store, cursor_over(text_skip(content, JKS_OPENING.length)));
    else
        add_pkcs12(store, cursor_over(content));
}

bool java_store_finish(struct java_store *store, struct error *error)
{
    struct buffer *out = store->out;
    uint8_t *sum = (uint8_t *)buffer_reserve(out, SHA_DIGEST_LENGTH);
    if (!sum)
        return error_set(error, "Java's truststore is larger than 16 MiB, or memory has run out");
    uint32_t count = htonl(store->count);
    memcpy(out->data + JKS_OPENING.length, &count, sizeof count);
    SHA_CTX context;
    INVARIANT(SHA1_Init(&context) &&
              SHA1_Update(&context, JKS_SUM_OPENING.data, JKS_SUM_OPENING.length) &&
              SHA1_Update(&context, out->data, buffer_length(out)) && SHA1_Final(sum, &context));
    buffer_commit(out, SHA_DIGEST_LENGTH);
    return true;
}
