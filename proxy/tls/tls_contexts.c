#include "proxy/tls/tls_contexts.h"

#include "base/file.h"
#include "certs/ca_bundle.h"

void worker_trust_free(struct worker_trust *trust)
{
    fd_close(&trust->roots_fd);
    fd_close(&trust->authority_fd);
    if (trust->client)
        tls_upstream_free(trust->client);
    if (trust->server)
        tls_downstream_free(trust->server);
    *trust = WORKER_TRUST_NONE;
}

void worker_trust_set(struct worker_trust *trust, int roots_fd, int authority_fd)
{
    worker_trust_free(trust);
    trust->roots_fd = roots_fd;
    trust->authority_fd = authority_fd;
}

struct tls_upstream *worker_trust_client(struct worker_trust *trust, struct error *error)
{
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    if (trust->client)
        return trust->client;
    if (trust->roots_fd < 0)
        error_set(error, "there are no roots to verify it by; give --upstream-ca");
    else if (blob_read(trust->roots_fd, &roots, error))
        trust->client = tls_upstream_new(buffer_text(&roots), error);
    if (trust->client)
        fd_close(&trust->roots_fd);
    return trust->client;
}

struct tls_downstream *worker_trust_server(struct worker_trust *trust, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer exported = BUFFER(AUTHORITY_EXPORT_MAX);
    struct ca *authority = NULL;
    if (trust->server)
        return trust->server;
    if (trust->authority_fd < 0)
        error_set(error, "there is no CA to inspect it with; start again with --inspect or --ca");
    else if (blob_read(trust->authority_fd, &exported, error))
        authority = ca_import(buffer_text(&exported), error);
    if (authority)
        trust->server = tls_downstream_new(authority, error);
    if (trust->server)
        fd_close(&trust->authority_fd);
    return trust->server;
}
