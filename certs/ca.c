#include "certs/ca.h"

#include "base/address.h"
#include "base/file.h"
#include "base/random.h"
#include "certs/cert_list.h"
#include "certs/openssl.h"
#include "certs/pem.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A CA in memory ends with its process, so its dates can span any jump of the clock. */
#define VALID_FROM SECONDS_PER_DAY /* 1970-01-02 */
#define VALID_UNTIL 253402300799   /* 9999-12-31: "never", in RFC 5280 section 4.1.2.5 */
#define SAVED_LIFETIME (3653 * SECONDS_PER_DAY)
#define EXPIRY_WARNING (30 * SECONDS_PER_DAY)
#define LEAF_VALID_BEFORE (7 * SECONDS_PER_DAY)
#define LEAF_VALID_AFTER (30 * SECONDS_PER_DAY)
#define INTERMEDIATES_MAX (LEAF_CHAIN_MAX - 8 * 1024) /* leaves room for the leaf */
#define SECURITY_BITS_LEAST 112
#define SERIAL_SIZE 16
#define COMMON_NAME_MAX 64 /* RFC 5280 appendix A */

struct ca {
    struct buffer pem;                          /* the key, then the chain */
    struct text key_pem, chain_pem, anchor_pem; /* within `pem` */

    /* The parsed form. After ca_import it is empty until the first leaf is signed. */
    EVP_PKEY *key;
    STACK_OF(X509) * chain;      /* the signing certificate first */
    struct buffer intermediates; /* DER: the chain without a self-signed root */
    struct validity validity;    /* of the whole chain */
};

static struct ca *ca_new(struct error *error)
{
    struct ca *ca = malloc(sizeof *ca);
    if (ca)
        *ca = (struct ca){.pem = BUFFER(CA_EXPORT_MAX), .intermediates = BUFFER(INTERMEDIATES_MAX)};
    else
        error_memory(error);
    return ca;
}

static void ca_drop_parsed(struct ca *ca)
{
    EVP_PKEY_free(ca->key);
    sk_X509_pop_free(ca->chain, X509_free);
    buffer_free(&ca->intermediates);
    ca->key = NULL;
    ca->chain = NULL;
}

void ca_free(struct ca *ca)
{
    if (!ca)
        return;
    ca_drop_parsed(ca);
    buffer_wipe(&ca->pem);
    free(ca);
}

struct text ca_export(const struct ca *ca)
{
    return buffer_text(&ca->pem);
}

struct text ca_anchor(const struct ca *ca)
{
    return ca->anchor_pem;
}

/* `exported` was written by ca_encode. */
static bool ca_set_pem(struct ca *ca, struct text exported, struct error *error)
{
    if (exported.length > CA_EXPORT_MAX)
        return error_set(error, "the CA is larger than 256 KiB");
    buffer_add(&ca->pem, exported);
    if (ca->pem.failed)
        return error_memory(error);
    struct text all = buffer_text(&ca->pem);
    ca->key_pem = text_head(all, text_find_text(all, PEM_CERTIFICATE_BEGIN));
    ca->chain_pem = text_skip(all, ca->key_pem.length);
    for (struct text rest = ca->chain_pem; rest.length;) {
        ca->anchor_pem = rest;
        rest = text_skip(rest, 1 + text_find_text(text_skip(rest, 1), PEM_CERTIFICATE_BEGIN));
    }
    return (ca->key_pem.length && ca->chain_pem.length) ||
           error_set(error, "the CA is not a key followed by certificates");
}

struct ca *ca_import(struct text exported, struct error *error)
{
    struct ca *ca = ca_new(error);
    if (ca && ca_set_pem(ca, exported, error))
        return ca;
    ca_free(ca);
    return NULL;
}

static bool ca_encode(struct ca *ca, struct error *error)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    bool written = pem && PEM_write_bio_PrivateKey(pem, ca->key, NULL, NULL, 0, NULL, NULL);
    for (int i = 0; written && i < sk_X509_num(ca->chain); i++)
        written = PEM_write_bio_X509(pem, sk_X509_value(ca->chain, i));
    char *bytes = NULL;
    size_t length = written ? (size_t)BIO_get_mem_data(pem, &bytes) : 0;
    bool encoded = written && !openssl_out_of_memory()
                       ? ca_set_pem(ca, (struct text){bytes, length}, error)
                       : openssl_error(error, "cannot encode the CA");
    BIO_free(pem);
    return encoded;
}

/* Takes `certificate`, also when it fails. */
static bool ca_add_to_chain(struct ca *ca, X509 *certificate, struct error *error)
{
    if (!ca->chain) {
        ca->chain = sk_X509_new_null();
        ca->validity = (struct validity){0, VALID_UNTIL};
    }
    if (!ca->chain || sk_X509_push(ca->chain, certificate) <= 0) {
        X509_free(certificate);
        return error_memory(error);
    }
    return validity_narrow(&ca->validity, certificate) ||
           openssl_error(error, "cannot read the CA's dates");
}

/* Without this callback, OpenSSL would ask for a password at the terminal. */
static int refuse_password(char *password UNUSED, int size UNUSED, int writing UNUSED,
                           void *context UNUSED)
{
    return -1;
}

static bool ca_parse_key(struct ca *ca, struct text pem, struct error *error)
{
    openssl_begin(OPENSSL_USE_CRYPTO);
    BIO *source = BIO_new_mem_buf(pem.data, (int)pem.length);
    ca->key = source ? PEM_read_bio_PrivateKey(source, NULL, refuse_password, NULL) : NULL;
    BIO_free(source);
    ERR_clear_error();
    if (openssl_out_of_memory())
        return error_memory(error);
    return ca->key || error_set(error, CA_KEY_FILE " is not a PEM private key without a password; "
                                                   "`openssl pkey` converts one");
}

static bool ca_parse(struct ca *ca, struct text key, struct text chain, struct error *error)
{
    static const char damaged[] = CA_CERTIFICATE_FILE " holds a damaged certificate";
    CLEANUP(buffer_free) struct buffer list = BUFFER(CA_EXPORT_MAX);
    if (!ca_parse_key(ca, key, error))
        return false;
    size_t skipped = cert_list_add_pem(&list, chain);
    if (list.failed)
        return error_memory(error);
    if (skipped)
        return error_set(error, damaged);
    for (struct text rest = buffer_text(&list); rest.length;) {
        struct text start = rest;
        X509 *certificate = openssl_take_certificate(&rest);
        if (!certificate)
            return openssl_error(error, damaged);
        if (!ca_add_to_chain(ca, certificate, error))
            return false;
        if (X509_get_extension_flags(certificate) & EXFLAG_SS)
            continue; /* a client has the root already, or has no use for it */
        struct text der = text_head(start, start.length - rest.length);
        if (der.length > buffer_room(&ca->intermediates))
            return error_set(error, "its intermediate certificates take more than 24 KiB");
        buffer_add(&ca->intermediates, der);
    }
    if (ca->intermediates.failed)
        return error_memory(error);
    return ca->chain || error_set(error, CA_CERTIFICATE_FILE " holds no PEM certificate");
}

/* Rejects at start-up a CA that every client would reject later, with a less clear message. */
static bool ca_check(const struct ca *ca, struct error *error)
{
    X509 *first = sk_X509_value(ca->chain, 0);
    int ordered = 1;
    while (ordered < sk_X509_num(ca->chain) &&
           X509_check_issued(sk_X509_value(ca->chain, ordered),
                             sk_X509_value(ca->chain, ordered - 1)) == X509_V_OK)
        ordered++;
    bool strong = (EVP_PKEY_is_a(ca->key, "RSA") || EVP_PKEY_is_a(ca->key, "EC")) &&
                  EVP_PKEY_get_security_bits(ca->key) >= SECURITY_BITS_LEAST;
    bool paired = EVP_PKEY_eq(X509_get0_pubkey(first), ca->key) == 1;
    ERR_clear_error();
    if (openssl_out_of_memory())
        return error_memory(error);
    if (!strong)
        return error_set(error,
                         "clients would refuse this key; use EC, or RSA of 2048 bits or more");
    if (!paired)
        return error_set(error, "the key is not that of the first certificate; put the signing "
                                "certificate first in " CA_CERTIFICATE_FILE);
    if (X509_check_ca(first) != 1)
        return error_set(error, "the certificate may not sign others; it needs CA:TRUE and "
                                "keyCertSign");
    return ordered == sk_X509_num(ca->chain) ||
           error_set(error,
                     "certificate %d did not issue the one before it; order them from the signing "
                     "certificate up to the root",
                     ordered + 1);
}

static bool check_dates(const struct ca *ca, time_t now, struct error *error)
{
    if (now < ca->validity.from)
        return error_set(error, "the CA's certificate is not valid yet; check the clock");
    return now <= ca->validity.until ||
           error_set(error, "the CA's certificate has expired; renew it, or make a new CA with "
                            "`postern ca init`");
}

/* The extensions that strict verifiers require, such as Python 3.13. */
struct x509_extension {
    int nid;
    const char *value;
};

static const struct x509_extension root_extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
    {NID_key_usage, "critical,keyCertSign,cRLSign"},
    {NID_subject_key_identifier, "hash"},
    {0},
};

static const struct x509_extension leaf_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth"},
    {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid,issuer"},
    {0},
};

static bool set_serial(X509 *certificate)
{
    uint8_t serial[SERIAL_SIZE];
    random_bytes(serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    return ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof serial);
}

static bool add_to_name(X509_NAME *name, int nid, struct text value)
{
    return X509_NAME_add_entry_by_NID(name, nid, MBSTRING_ASC, (const uint8_t *)value.data,
                                      (int)value.length, -1, 0);
}

/* Clients match hosts against the alternative name, so a long name needs no common name. */
static bool set_subject(X509 *certificate, struct text name)
{
    X509_NAME *subject = X509_NAME_new();
    bool set = subject && add_to_name(subject, NID_organizationName, TEXT("Postern")) &&
               (name.length > COMMON_NAME_MAX || add_to_name(subject, NID_commonName, name)) &&
               X509_set_subject_name(certificate, subject);
    X509_NAME_free(subject);
    return set;
}

/* X509_set_pubkey would encode the key and decode it again, which is slow in OpenSSL 3.0. */
static bool set_public_key(X509 *certificate, const struct leaf_public_key *key)
{
    X509_PUBKEY *field = (X509_PUBKEY *)X509_get_X509_PUBKEY(certificate);
    uint8_t *point = OPENSSL_memdup(key->point, sizeof key->point);
    if (point &&
        X509_PUBKEY_set0_param(field, OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                               OBJ_nid2obj(NID_X9_62_prime256v1), point, sizeof key->point))
        return true;
    OPENSSL_free(point);
    return false;
}

static bool set_fields(X509 *certificate, struct text name, const struct leaf_public_key *key,
                       struct validity validity)
{
    return X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
           ASN1_TIME_set(X509_getm_notBefore(certificate), validity.from) &&
           ASN1_TIME_set(X509_getm_notAfter(certificate), validity.until) &&
           set_subject(certificate, name) && set_public_key(certificate, key);
}

/* Built as a structure: in OpenSSL's text form, a comma in `host` would start another name. */
static bool add_alternative_name(X509 *certificate, struct text host)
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

static bool sign(X509 *certificate, const struct x509_extension *extensions, X509 *issuer,
                 EVP_PKEY *key)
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
    return X509_sign(certificate, key, digest) > 0 && !openssl_out_of_memory();
}

static bool is_valid_point(const struct leaf_public_key *key)
{
    EC_GROUP *curve = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *point = curve ? EC_POINT_new(curve) : NULL;
    bool valid = point && key->point[0] == POINT_CONVERSION_UNCOMPRESSED &&
                 EC_POINT_oct2point(curve, point, key->point, sizeof key->point, NULL);
    EC_POINT_free(point);
    EC_GROUP_free(curve);
    return valid;
}

/* In whole days, so that a shared leaf does not show when its host was first visited. */
static struct validity leaf_validity(const struct ca *ca, time_t now)
{
    time_t today = now - now % SECONDS_PER_DAY;
    time_t from = today - LEAF_VALID_BEFORE, until = today + LEAF_VALID_AFTER;
    return (struct validity){from > ca->validity.from ? from : ca->validity.from,
                             until < ca->validity.until ? until : ca->validity.until};
}

bool ca_sign_leaf(struct ca *ca, struct text host, const struct leaf_public_key *key, time_t now,
                  struct buffer *chain, struct error *error)
{
    if (host.length == 0 || host.length > LEAF_HOST_MAX)
        return error_set(error, "cannot make a certificate for a host of %zu bytes", host.length);
    if (!ca->key && !ca_parse(ca, ca->key_pem, ca->chain_pem, error)) {
        ca_drop_parsed(ca);
        return false;
    }
    if (!check_dates(ca, now, error))
        return false;
    openssl_begin(OPENSSL_USE_CRYPTO);
    if (!is_valid_point(key))
        return openssl_error(error, "the leaf's key is not an uncompressed P-256 point");
    X509 *leaf = X509_new();
    uint8_t *der = NULL;
    bool made = leaf && set_fields(leaf, host, key, leaf_validity(ca, now)) &&
                add_alternative_name(leaf, host) &&
                sign(leaf, leaf_extensions, sk_X509_value(ca->chain, 0), ca->key);
    int length = made ? i2d_X509(leaf, &der) : 0;
    X509_free(leaf);
    if (length <= 0)
        return openssl_error(error, "cannot make a certificate");
    buffer_add(chain, (struct text){(const char *)der, (size_t)length});
    buffer_add(chain, buffer_text(&ca->intermediates));
    OPENSSL_free(der);
    return !chain->failed || error_memory(error);
}

static bool ca_generate(struct ca *ca, struct validity validity, struct error *error)
{
    /* Clients find a root by its name, and may hold several of Postern's. */
    char name[] = "Postern CA xxxxxxxxxxxx";
    size_t fixed = TEXT("Postern CA ").length;
    random_hex(name + fixed, sizeof name - fixed);
    struct leaf_public_key public_key;
    ca->key = openssl_generate_key(&public_key, error);
    if (!ca->key)
        return false;
    X509 *root = X509_new();
    if (root && set_fields(root, text_of(name), &public_key, validity) &&
        sign(root, root_extensions, root, ca->key))
        return ca_add_to_chain(ca, root, error);
    X509_free(root);
    return openssl_error(error, "cannot make the CA's certificate");
}

static struct ca *ca_make_until(time_t until, struct error *error)
{
    struct ca *ca = ca_new(error);
    if (ca && ca_generate(ca, (struct validity){VALID_FROM, until}, error) && ca_encode(ca, error))
        return ca;
    ca_free(ca);
    return NULL;
}

struct ca *ca_make(struct error *error)
{
    return ca_make_until(VALID_UNTIL, error);
}

struct ca_paths {
    char key[PATH_MAX], chain[PATH_MAX];
};

static bool paths_in(const char *folder, struct ca_paths *paths, struct error *error)
{
    return (folder[0] && snprintf(paths->key, PATH_MAX, "%s/" CA_KEY_FILE, folder) < PATH_MAX &&
            snprintf(paths->chain, PATH_MAX, "%s/" CA_CERTIFICATE_FILE, folder) < PATH_MAX) ||
           error_set(error, "the name of the CA's folder is empty or too long");
}

static void warn_if_near_expiry(const struct ca *ca, const char *folder, time_t now)
{
    time_t left = ca->validity.until - now;
    if (left >= EXPIRY_WARNING)
        return;
    bool days = left >= 2 * SECONDS_PER_DAY;
    warn_user("the CA in %s expires in about %lld %s, and inspection fails from then on; renew it, "
              "or make a new CA with `postern ca init`",
              folder, (long long)(left / (days ? SECONDS_PER_DAY : 60)), days ? "days" : "minutes");
}

struct ca *ca_load(const char *folder, struct error *error)
{
    struct ca_paths paths;
    CLEANUP(buffer_wipe) struct buffer key = BUFFER(CA_EXPORT_MAX);
    CLEANUP(buffer_wipe) struct buffer chain = BUFFER(CA_EXPORT_MAX);
    if (!paths_in(folder, &paths, error))
        return NULL;
    if (!file_read(paths.key, &key, error) || !file_read(paths.chain, &chain, error)) {
        if (error->number == ENOENT)
            error_remedy(error, "make a CA with `postern ca init %s`", folder);
        return NULL;
    }
    time_t now = time(NULL);
    struct ca *ca = ca_new(error);
    if (ca && ca_parse(ca, buffer_text(&key), buffer_text(&chain), error) && ca_check(ca, error) &&
        check_dates(ca, now, error) && ca_encode(ca, error)) {
        warn_if_near_expiry(ca, folder, now);
        return ca;
    }
    ca_free(ca);
    error_prefix(error, "the CA in %s", folder);
    return NULL;
}

static bool write_new_file(const char *path, struct text content, mode_t mode, struct error *error)
{
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 && errno == EEXIST)
        return error_set(error, "%s exists already; use that CA, or name another folder", path);
    if (fd >= 0 && file_write_fd(fd, content) && fsync(fd) == 0)
        return true;
    error_system(error, "cannot write %s", path);
    if (fd >= 0)
        unlink(path);
    return false;
}

struct ca *ca_create(const char *folder, struct error *error)
{
    struct ca_paths paths;
    if (!paths_in(folder, &paths, error) || !dir_make(folder, 0700, error))
        return NULL;
    struct ca *ca = ca_make_until(time(NULL) + SAVED_LIFETIME, error);
    if (ca && write_new_file(paths.key, ca->key_pem, 0600, error)) {
        if (write_new_file(paths.chain, ca->chain_pem, 0644, error))
            return ca;
        unlink(paths.key);
    }
    ca_free(ca);
    return NULL;
}
