#include "certs/certificate.h"

#include "base/address.h"
#include "base/digest.h"
#include "certs/tls.h"

#include <openssl/x509v3.h>

#define SERIAL_SIZE 16
#define COMMON_NAME_MAX 64 /* RFC 5280 appendix A */
#define SECONDS_PER_DAY 86400

struct extension {
    int nid;
    const char *value;
};

static const struct extension root_extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
    {NID_key_usage, "critical,keyCertSign,cRLSign"},
    {NID_subject_key_identifier, "hash"},
    {0},
};

static const struct extension leaf_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth"},
    {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid,issuer"},
    {0},
};

EVP_PKEY *certificate_make_key(struct error *error)
{
    if (!tls_start(error))
        return NULL;
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    if (!key)
        tls_error(error, "cannot make a key");
    return key;
}

static bool set_serial(X509 *certificate)
{
    uint8_t serial[SERIAL_SIZE];
    random_bytes(serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    return ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof serial);
}

static bool add_to_subject(X509 *certificate, int nid, struct text value)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_ASC,
                                      (const uint8_t *)value.data, (int)value.length, -1, 0);
}

/* Clients match hosts against the alternative name, so a long one needs no common name. */
static bool set_basics(X509 *certificate, EVP_PKEY *key, struct text name, struct validity validity)
{
    return X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
           ASN1_TIME_set(X509_getm_notBefore(certificate), validity.from) &&
           ASN1_TIME_set(X509_getm_notAfter(certificate), validity.until) &&
           add_to_subject(certificate, NID_organizationName, TEXT("Postern")) &&
           (name.length > COMMON_NAME_MAX || add_to_subject(certificate, NID_commonName, name)) &&
           X509_set_pubkey(certificate, key);
}

/* Built as a structure: in OpenSSL's text form, a comma in `host` would start another name. */
static bool add_host(X509 *certificate, struct text host)
{
    struct address address;
    bool is_address = address_parse(host, &address);
    if (is_address)
        host = (struct text){(const char *)address.bytes, address_size(&address)};
    ASN1_STRING *value = is_address ? ASN1_OCTET_STRING_new() : ASN1_IA5STRING_new();
    GENERAL_NAME name = {.type = is_address ? GEN_IPADD : GEN_DNS, .d.ia5 = value};
    GENERAL_NAMES *names = sk_GENERAL_NAME_new_null();
    bool added = value && names && ASN1_STRING_set(value, host.data, (int)host.length) &&
                 sk_GENERAL_NAME_push(names, &name) > 0 &&
                 X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
    sk_GENERAL_NAME_free(names);
    ASN1_STRING_free(value);
    return added;
}

static bool sign(X509 *certificate, const struct extension *extensions, X509 *issuer, EVP_PKEY *key)
{
    if (!X509_set_issuer_name(certificate, X509_get_subject_name(issuer)))
        return false;
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extensions->nid; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);
        bool added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!added)
            return false;
    }
    const EVP_MD *digest = EVP_PKEY_get_security_bits(key) > 128 ? EVP_sha384() : EVP_sha256();
    return X509_sign(certificate, key, digest) > 0;
}

X509 *certificate_make_root(EVP_PKEY *key, struct validity validity, struct error *error)
{
    /* Clients find a root by its name, and may hold several of ours. */
    char name[] = "Postern CA xxxxxxxxxxxx";
    size_t fixed = TEXT("Postern CA ").length;
    random_hex(name + fixed, sizeof name - fixed);
    X509 *root = X509_new();
    if (root && set_basics(root, key, text_of(name), validity) &&
        sign(root, root_extensions, root, key))
        return root;
    tls_error(error, "cannot make the CA's certificate");
    X509_free(root);
    return NULL;
}

X509 *certificate_make_leaf(const struct signer *signer, EVP_PKEY *key, struct text host,
                            struct validity validity, struct error *error)
{
    X509 *leaf = X509_new();
    if (leaf && set_basics(leaf, key, host, validity) && add_host(leaf, host) &&
        sign(leaf, leaf_extensions, sk_X509_value(signer->chain, 0), signer->key))
        return leaf;
    tls_error(error, "cannot make a certificate");
    X509_free(leaf);
    return NULL;
}

/* Without timegm, which would look for the time zone's file. */
static bool seconds_of(const ASN1_TIME *moment, time_t *seconds)
{
    const struct tm epoch = {.tm_year = 70, .tm_mday = 1};
    struct tm fields;
    int days, rest;
    if (!ASN1_TIME_to_tm(moment, &fields) || !OPENSSL_gmtime_diff(&days, &rest, &epoch, &fields))
        return false;
    *seconds = (time_t)days * SECONDS_PER_DAY + rest;
    return true;
}

bool signer_validity(const struct signer *signer, time_t now, struct validity *validity,
                     struct error *error)
{
    for (int i = 0; i < sk_X509_num(signer->chain); i++) {
        const X509 *certificate = sk_X509_value(signer->chain, i);
        struct validity own;
        if (!seconds_of(X509_get0_notBefore(certificate), &own.from) ||
            !seconds_of(X509_get0_notAfter(certificate), &own.until))
            return tls_error(error, "cannot read the CA's dates");
        if (now < own.from)
            return error_set(error, "the CA's certificate is not valid yet; check the clock");
        if (now > own.until)
            return error_set(error, "the CA's certificate has expired; renew it, or make a new "
                                    "CA with `postern ca init`");
        if (i == 0 || own.from > validity->from)
            validity->from = own.from;
        if (i == 0 || own.until < validity->until)
            validity->until = own.until;
    }
    return true;
}

void signer_free(struct signer *signer)
{
    EVP_PKEY_free(signer->key);
    sk_X509_pop_free(signer->chain, X509_free);
    *signer = (struct signer){0};
}
