/* Judges one request: the host that it names, its method and path, and the secrets in it. */
#pragma once

#include "proxy/exchange/secrets.h"

#define APPROVED_ACTIONS_MAX 256

struct http_session;

/* A request's head, and what was found in judging it. The destination is the flow's. */
struct http_request {
    struct message head;
    struct request_info info;
    struct verdict verdict;            /* what the policy says now */
    struct host host;                  /* that the request names */
    struct authority_string authority; /* the same, as it is forwarded */
    struct buffer secrets;             /* the names of those that it uses, with commas between */
    char *note;                        /* for its record, if the user is warned; or NULL */
    bool exclusive;                    /* the host takes no credential but a secret */
    bool body_is_unknown;              /* judged as having no body, which is not yet certain */
    uint64_t held_us;
    bool is_head_approved,
        is_body_approved;           /* by a person; the second, for a head that has a body */
    struct buffer approved_actions; /* an array of pointers to their names */
    struct held_body *held;         /* if its body is read; see proxy/exchange/held_body.h */
};

MUST_USE struct http_request *http_request_new(void);
void http_request_free(struct http_request *request);

/*
 * Fills in all but the head, and rewrites the head to what was judged. On a denial, *fault may
 * have a detail, and a status to use instead of 403.
 */
MUST_USE struct verdict authorize_request(struct http_session *session,
                                          struct http_request *request, struct http_fault *fault);
/* Notes a person's yes to `request->info` as it stands. Fails past APPROVED_ACTIONS_MAX. */
MUST_USE bool authorize_note_yes(struct http_request *request);
/* The policy that judges this action of the request, or its head. */
const struct policy *authorize_policy(const struct http_session *session,
                                      const struct http_request *request, struct action action);
/* For a request that has passed before, after a change of the policy or of `info`. */
MUST_USE struct verdict authorize_again(struct http_session *session, struct http_request *request);
/* If it passes, `head` is the request's with the secrets' values put in. */
MUST_USE struct verdict authorize_inject(struct http_session *session, struct http_request *request,
                                         struct outgoing_head *head, const char **detail);
