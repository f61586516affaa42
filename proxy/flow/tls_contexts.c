#include "proxy/flow/tls_contexts.h"

#include "base/file.h"
#include "certs/cert_list.h"
#include "certs/pem.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

void tls_contexts_free(struct tls_contexts *tls)
{
    tls_upstream_free(tls->upstream);
    tls_downstream_free(tls->downstream);
    buffer_free(&tls->decoded_roots);
    blob_unmap(&tls->roots);
    free(tls->signing_error);
}

bool tls_contexts_set_roots(struct tls_contexts *tls, int fd, struct error *error)
{
    return tls->roots.length || blob_map(fd, &tls->roots, error);
}

static struct tls_upstream *make_upstream(struct tls_contexts *tls, struct error *error)
{
    if (!text_starts(tls->roots, PEM_CERTIFICATE_BEGIN))
        return tls_upstream_new(tls->roots, error);
    buffer_free(&tls->decoded_roots);
    tls->decoded_roots = BUFFER(tls->roots.length);
    cert_list_add_pem(&tls->decoded_roots, tls->roots);
    if (!tls->decoded_roots.failed)
        return tls_upstream_new(buffer_text(&tls->decoded_roots), error);
    error_memory(error);
    return NULL;
}

struct tls_upstream *tls_contexts_upstream(struct tls_contexts *tls, struct error *error)
{
    if (!tls->roots.length)
        error_set(error, "there are no roots to verify it by; give --upstream-ca");
    else if (!tls->upstream)
        tls->upstream = make_upstream(tls, error);
    return tls->upstream;
}

static bool ask_for_leaf(struct tls_contexts *tls, struct channel *supervisor,
                         const struct destination *to, struct text name, struct error *error)
{
    struct ipc_report report = {.type = REPORT_SIGN, .sign = {.to = *to, .name = to->host}};
    if (!text_equal(name, host_text(&to->host)) && !host_parse(name, &report.sign.name))
        return error_set(error, "the SNI is not a host name");
    if (!tls_downstream_public_key(tls->downstream, &report.sign.key, error))
        return false;
    tls->signing_for = report.sign.name;
    tls->is_signing = ipc_report_send(supervisor, &report);
    return tls->is_signing || error_memory(error);
}

enum parse_result tls_contexts_get_leaf(struct tls_contexts *tls, struct channel *supervisor,
                                        const struct destination *to, struct text name,
                                        bool *has_asked, const struct leaf **leaf,
                                        struct error *error)
{
    if (!tls->downstream && !(tls->downstream = tls_downstream_new(error)))
        return PARSE_BAD;
    if ((*leaf = tls_downstream_get_leaf(tls->downstream, name, time(NULL))))
        return PARSE_DONE;
    if (tls->is_signing)
        return PARSE_MORE;
    if (*has_asked && text_equal(name, host_text(&tls->signing_for))) {
        error_set(error, "%s", tls->signing_error ? tls->signing_error : "out of memory");
        return PARSE_BAD;
    }
    *has_asked = true;
    return ask_for_leaf(tls, supervisor, to, name, error) ? PARSE_MORE : PARSE_BAD;
}

void tls_contexts_take_leaf(struct tls_contexts *tls, struct text chain, const char *refusal)
{
    struct error error;
    if (!refusal && !tls_downstream_put_leaf(tls->downstream, host_text(&tls->signing_for), chain,
                                             time(NULL), &error))
        refusal = error.message;
    tls->is_signing = false;
    free(tls->signing_error);
    tls->signing_error = refusal ? strdup(refusal) : NULL;
}
