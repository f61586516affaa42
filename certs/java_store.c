#include "certs/java_store.h"

#include "base/cursor.h"
#include "certs/cert_list.h"
#include "certs/openssl.h"

#include <openssl/err.h>

/* Java trusts only certificates that have this attribute of Oracle's. */
#define OID_TRUSTED_KEY_USAGE "2.16.840.1.113894.746875.1.1"

#define JKS_MAGIC_AND_VERSION TEXT("\xfe\xed\xfe\xed\0\0\0\2")
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_DATE_SIZE 8

/* Takes `bag`, which is NULL if memory ran out. */
static void add_bag(struct java_store *store, PKCS12_SAFEBAG *bag)
{
    if (!store->bags)
        store->bags = sk_PKCS12_SAFEBAG_new_null();
    if (bag && store->bags && sk_PKCS12_SAFEBAG_push(store->bags, bag) > 0) {
        store->count++;
    } else {
        PKCS12_SAFEBAG_free(bag);
        store->failed = true;
    }
}

/* Packs the DER as an opaque value, because PKCS12_SAFEBAG_create_cert needs it parsed. */
static PKCS12_SAFEBAG *make_bag(struct text der)
{
    const uint8_t *bytes = (const uint8_t *)der.data;
    ASN1_TYPE *value = d2i_ASN1_TYPE(NULL, &bytes, (long)der.length);
    PKCS12_SAFEBAG *bag = value ? PKCS12_item_pack_safebag(value, ASN1_ITEM_rptr(ASN1_ANY),
                                                           NID_x509Certificate, NID_certBag)
                                : NULL;
    ASN1_TYPE_free(value);
    const void *usage = OBJ_nid2obj(NID_anyExtendedKeyUsage);
    if (bag && PKCS12_add1_attr_by_txt(bag, OID_TRUSTED_KEY_USAGE, V_ASN1_OBJECT, usage, -1))
        return bag;
    PKCS12_SAFEBAG_free(bag);
    return NULL;
}

void java_store_add_list(struct java_store *store, struct text list)
{
    openssl_begin(OPENSSL_USE_ENCODING);
    for (struct listed_cert cert; cert_list_next(&list, &cert);)
        add_bag(store, make_bag(cert.der));
    store->failed |= openssl_out_of_memory();
}

/* OpenSSL cannot read JKS, which Debian and Fedora use. Stops at a private key. */
static void add_jks(struct java_store *store, struct cursor entries)
{
    uint32_t left, kind;
    struct cursor alias, type, der;
    if (!cursor_u32(&entries, &left))
        return;
    while (left-- && cursor_u32(&entries, &kind) && kind == JKS_TRUSTED_CERTIFICATE &&
           cursor_vector(&entries, 2, &alias) && cursor_skip(&entries, JKS_DATE_SIZE) &&
           cursor_vector(&entries, 2, &type) && cursor_vector(&entries, 4, &der))
        java_store_add_list(store, der.rest);
}

/* Moves the certificates, without their aliases: Java keeps only one entry for each alias. */
static void add_bags(struct java_store *store, STACK_OF(PKCS12_SAFEBAG) * bags)
{
    for (PKCS12_SAFEBAG *bag; (bag = sk_PKCS12_SAFEBAG_shift(bags));) {
        STACK_OF(X509_ATTRIBUTE) *attributes = (void *)PKCS12_SAFEBAG_get0_attrs(bag);
        int alias = X509at_get_attr_by_NID(attributes, NID_friendlyName, -1);
        if (alias >= 0)
            X509_ATTRIBUTE_free(X509at_delete_attr(attributes, alias));
        if (PKCS12_SAFEBAG_get_nid(bag) == NID_certBag)
            add_bag(store, bag);
        else
            PKCS12_SAFEBAG_free(bag);
    }
    sk_PKCS12_SAFEBAG_free(bags);
}

static void add_pkcs12(struct java_store *store, struct text content)
{
    openssl_begin(OPENSSL_USE_ENCODING);
    const uint8_t *der = (const uint8_t *)content.data;
    PKCS12 *other = d2i_PKCS12(NULL, &der, (long)content.length);
    STACK_OF(PKCS7) *safes = other ? PKCS12_unpack_authsafes(other) : NULL;
    for (int i = 0; i < sk_PKCS7_num(safes); i++) {
        STACK_OF(PKCS12_SAFEBAG) *bags = PKCS12_unpack_p7data(sk_PKCS7_value(safes, i));
        if (bags)
            add_bags(store, bags);
    }
    sk_PKCS7_pop_free(safes, PKCS7_free);
    PKCS12_free(other);
    ERR_clear_error();
    store->failed |= openssl_out_of_memory();
}

void java_store_add_store(struct java_store *store, struct text content)
{
    if (text_starts(content, JKS_MAGIC_AND_VERSION))
        add_jks(store, cursor_over(text_skip(content, JKS_MAGIC_AND_VERSION.length)));
    else
        add_pkcs12(store, content);
}

void java_store_finish(struct java_store *store, struct buffer *out)
{
    openssl_begin(OPENSSL_USE_ENCODING);
    STACK_OF(PKCS7) *safes = NULL;
    uint8_t *der = NULL;
    bool packed = !store->failed && PKCS12_add_safe(&safes, store->bags, -1, 0, NULL);
    sk_PKCS12_SAFEBAG_pop_free(store->bags, PKCS12_SAFEBAG_free);
    *store = (struct java_store){0};
    PKCS12 *whole = packed ? PKCS12_add_safes(safes, 0) : NULL;
    sk_PKCS7_pop_free(safes, PKCS7_free);
    int length = whole ? i2d_PKCS12(whole, &der) : 0;
    PKCS12_free(whole);
    if (length > 0 && !openssl_out_of_memory())
        buffer_add(out, (struct text){(const char *)der, (size_t)length});
    else
        out->failed = true;
    OPENSSL_free(der);
}
