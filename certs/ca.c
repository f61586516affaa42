/* An authority is its PEM text: the key, then the chain. `signer` is that text once parsed. */
#include "certs/ca.h"

#include "base/file.h"
#include "certs/certificate.h"
#include "certs/pem.h"
#include "certs/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A CA in memory dies with its process, so its dates can span any jump of the clock. */
#define VALID_FROM 86400         /* 1970-01-02 */
#define VALID_UNTIL 253402300799 /* 9999-12-31: "never", in RFC 5280 section 4.1.2.5 */
#define SAVED_LIFETIME ((time_t)3653 * 86400)
#define SECURITY_BITS_LEAST 112

struct ca {
    struct buffer pem;
    struct text key, chain, anchor; /* within `pem` */
    struct signer signer;
};

void ca_free(struct ca *authority)
{
    if (!authority)
        return;
    buffer_wipe(&authority->pem);
    signer_free(&authority->signer);
    free(authority);
}

struct text ca_export(const struct ca *authority)
{
    return buffer_text(&authority->pem);
}

struct text ca_anchor(const struct ca *authority)
{
    return authority->anchor;
}

static bool find_parts(struct ca *authority, struct error *error)
{
    if (authority->pem.failed)
        return error_set(error, "the CA is larger than 256 KiB, or memory has run out");
    struct text all = buffer_text(&authority->pem), rest = all, block;
    while (pem_next_certificate(&rest, &block)) {
        authority->anchor = text_skip(all, all.length - rest.length - block.length);
        if (authority->chain.length == 0)
            authority->chain = authority->anchor;
    }
    authority->key = text_head(all, all.length - authority->chain.length);
    if (authority->chain.length == 0 ||
        text_find_text(authority->key, TEXT("PRIVATE KEY")) == authority->key.length)
        return error_set(error, "the CA is not a key followed by certificates");
    return true;
}

struct ca *ca_import(struct text exported, struct error *error)
{
    struct ca *authority = calloc(1, sizeof *authority);
    if (!authority) {
        error_memory(error);
        return NULL;
    }
    authority->pem = BUFFER(AUTHORITY_EXPORT_MAX);
    buffer_add(&authority->pem, exported);
    if (find_parts(authority, error))
        return authority;
    ca_free(authority);
    return NULL;
}

/* Takes what `signer` holds, if it succeeds. */
static struct ca *authority_of(struct signer *signer, struct error *error)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    bool written = pem && PEM_write_bio_PrivateKey(pem, signer->key, NULL, NULL, 0, NULL, NULL);
    for (int i = 0; written && i < sk_X509_num(signer->chain); i++)
        written = PEM_write_bio_X509(pem, sk_X509_value(signer->chain, i));
    struct ca *authority = NULL;
    if (written) {
        char *bytes;
        size_t length = (size_t)BIO_get_mem_data(pem, &bytes);
        authority = ca_import((struct text){bytes, length}, error);
    } else {
        tls_error(error, "cannot encode the CA");
    }
    BIO_free(pem);
    if (authority) {
        authority->signer = *signer;
        *signer = (struct signer){0};
    }
    return authority;
}

/* Takes `certificate`, also when it fails. */
static bool add_to_chain(struct signer *signer, X509 *certificate, struct error *error)
{
    if (!signer->chain)
        signer->chain = sk_X509_new_null();
    if (signer->chain && sk_X509_push(signer->chain, certificate) > 0)
        return true;
    X509_free(certificate);
    return error_memory(error);
}

static struct ca *make_until(time_t until, struct error *error)
{
    CLEANUP(signer_free) struct signer signer = {certificate_make_key(error), NULL};
    if (!signer.key)
        return NULL;
    X509 *root = certificate_make_root(signer.key, (struct validity){VALID_FROM, until}, error);
    return root && add_to_chain(&signer, root, error) ? authority_of(&signer, error) : NULL;
}

struct ca *ca_make(struct error *error)
{
    return make_until(VALID_UNTIL, error);
}

/* Without this, OpenSSL would ask at the terminal. */
static int refuse_password(char *password UNUSED, int size UNUSED, int writing UNUSED,
                           void *context UNUSED)
{
    return -1;
}

static bool parse_signer(struct signer *signer, struct text key, struct text chain,
                         struct error *error)
{
    if (!tls_start(error))
        return false;
    BIO *source = BIO_new_mem_buf(key.data, (int)key.length);
    signer->key = source ? PEM_read_bio_PrivateKey(source, NULL, refuse_password, NULL) : NULL;
    BIO_free(source);
    ERR_clear_error();
    if (!signer->key)
        return error_set(error, AUTHORITY_KEY_FILE " is not a PEM private key without a password; "
                                                   "`openssl pkey` converts one");
    for (struct text block; pem_next_certificate(&chain, &block);) {
        X509 *certificate = pem_parse(block);
        if (!certificate)
            return tls_error(error, AUTHORITY_CERTIFICATE_FILE " holds a damaged certificate");
        if (!add_to_chain(signer, certificate, error))
            return false;
    }
    return signer->chain ||
           error_set(error, AUTHORITY_CERTIFICATE_FILE " holds no PEM certificate");
}

const struct signer *ca_signer(struct ca *authority, struct error *error)
{
    if (authority->signer.key ||
        parse_signer(&authority->signer, authority->key, authority->chain, error))
        return &authority->signer;
    signer_free(&authority->signer);
    return NULL;
}

/* Says now what every client would otherwise say, less clearly, later. */
static bool check_signer(const struct signer *signer, struct error *error)
{
    bool usable = EVP_PKEY_is_a(signer->key, "RSA") || EVP_PKEY_is_a(signer->key, "EC");
    if (!usable || EVP_PKEY_get_security_bits(signer->key) < SECURITY_BITS_LEAST)
        return error_set(error,
                         "clients would refuse this key; use EC, or RSA of 2048 bits or more");
    X509 *first = sk_X509_value(signer->chain, 0);
    if (EVP_PKEY_eq(X509_get0_pubkey(first), signer->key) != 1)
        return error_set(error, "the key is not that of the first certificate; put the signing "
                                "certificate first in " AUTHORITY_CERTIFICATE_FILE);
    if (X509_check_ca(first) != 1)
        return error_set(error, "the certificate may not sign others; it needs CA:TRUE and "
                                "keyCertSign");
    for (int i = 1; i < sk_X509_num(signer->chain); i++)
        if (X509_check_issued(sk_X509_value(signer->chain, i),
                              sk_X509_value(signer->chain, i - 1)) != X509_V_OK)
            return error_set(error,
                             "certificate %d did not issue the one before it; order them "
                             "from the signing certificate up to the root",
                             i + 1);
    struct validity validity;
    return signer_validity(signer, time(NULL), &validity, error);
}

struct paths {
    char key[PATH_MAX], chain[PATH_MAX];
};

static bool paths_in(const char *folder, struct paths *paths, struct error *error)
{
    return (folder[0] &&
            snprintf(paths->key, PATH_MAX, "%s/" AUTHORITY_KEY_FILE, folder) < PATH_MAX &&
            snprintf(paths->chain, PATH_MAX, "%s/" AUTHORITY_CERTIFICATE_FILE, folder) <
                PATH_MAX) ||
           error_set(error, "the name of the CA's folder is empty or too long");
}

struct ca *ca_load(const char *folder, struct error *error)
{
    struct paths paths;
    CLEANUP(buffer_wipe) struct buffer key = BUFFER(AUTHORITY_EXPORT_MAX);
    CLEANUP(buffer_wipe) struct buffer chain = BUFFER(AUTHORITY_EXPORT_MAX);
    CLEANUP(signer_free) struct signer signer = {0};
    if (!paths_in(folder, &paths, error))
        return NULL;
    if (!file_read(paths.key, &key, error) || !file_read(paths.chain, &chain, error)) {
        if (error->number == ENOENT)
            error_remedy(error, "make a CA with `postern ca init %s`", folder);
        return NULL;
    }
    if (parse_signer(&signer, buffer_text(&key), buffer_text(&chain), error) &&
        check_signer(&signer, error))
        return authority_of(&signer, error);
    ERR_clear_error();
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
    struct paths paths;
    if (!paths_in(folder, &paths, error) || !dir_make(folder, 0700, error))
        return NULL;
    struct ca *authority = make_until(time(NULL) + SAVED_LIFETIME, error);
    if (authority && write_new_file(paths.key, authority->key, 0600, error)) {
        if (write_new_file(paths.chain, authority->chain, 0644, error))
            return authority;
        unlink(paths.key);
    }
    ca_free(authority);
    return NULL;
}
