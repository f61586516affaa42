#include "proxy/tls/trust.h"

#include "base/file.h"
#include "certs/trust.h"

void worker_trust_free(struct worker_trust *trust)
{
    fd_close(&trust->roots_fd);
    fd_close(&trust->authority_fd);
    if (trust->client)
        tls_client_free(trust->client);
    if (trust->server)
        tls_server_free(trust->server);
    *trust = WORKER_TRUST_NONE;
}

void worker_trust_set(struct worker_trust *trust, int roots_fd, int authority_fd)
{
    worker_trust_free(trust);
    trust->roots_fd = roots_fd;
    trust->authority_fd = authority_fd;
}

struct tls_client *worker_trust_client(struct worker_trust *trust, struct error *error)
{
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    if (trust->client)
        return trust->client;
    if (trust->roots_fd < 0)
        error_set(error, "there are no roots to verify it by; give --upstream-ca");
    else if (blob_read(trust->roots_fd, &roots, error))
        trust->client = tls_client_new(buffer_text(&roots), error);
    if (trust->client)
        fd_close(&trust->roots_fd);
    return trust->client;
}

struct tls_server *worker_trust_server(struct worker_trust *trust, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer exported = BUFFER(AUTHORITY_EXPORT_MAX);
    struct authority *authority = NULL;
    if (trust->server)
        return trust->server;
    if (trust->authority_fd < 0)
        error_set(error, "there is no CA to inspect it with; start again with --inspect or --ca");
    else if (blob_read(trust->authority_fd, &exported, error))
        authority = authority_import(buffer_text(&exported), error);
    if (authority)
        trust->server = tls_server_new(authority, error);
    if (trust->server)
        fd_close(&trust->authority_fd);
    return trust->server;
}
