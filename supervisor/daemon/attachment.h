/*
 * The daemon's sandboxes, and what it keeps for each in the state folder:
 *
 *   sandboxes/NAME/state.json  all that a later daemon needs to adopt it, secrets included
 *                  ledger      its counts and stand-in addresses
 *                  netns       its namespace, if Postern made it
 *                  files/      what the runtime should mount and set (guest_files.h)
 *   proxy/                     the same, for the explicit proxy
 */
#pragma once

#include "certs/trust.h"
#include "supervisor/cluster/cluster.h"
#include "supervisor/sandbox/sandbox.h"

#define PROXY_NAME "proxy"
/* Leaves room for every path below it. */
#define STATE_PATH_MAX (PATH_MAX - 256)

struct attachments {
    struct supervisor *supervisor;
    const char *state; /* absolute */
    struct trust trust;
    struct cluster cluster;
    char boot_id[40];
    ev_timer sweep;
    struct job save_hold;
};

/* A sandbox's `owner`. */
struct attachment {
    struct attachments *all;
    json_t *netns; /* the path of a namespace that is not Postern's, or NULL */
    json_t *tap;
    uid_t tap_user;
    struct digest variables; /* of the environment file as last written */
    struct waitgroup starting;
    struct waitgroup *caller, *ending;
    struct job first_save, removal;
    struct sandbox *sandbox;
    bool gone; /* its namespace no longer exists */
};

struct attach_request {
    const char *name, *netns, *tap;
    const char *clone_of; /* the name of a template, or NULL */
    pid_t pid;
    uid_t tap_user;
    json_t *labels;
    struct policy_layer *own;
    bool pod;
};

/* The supervisor must already have its CA. Call attachments_close even after a failure. */
MUST_USE bool attachments_open(struct attachments *all, struct supervisor *supervisor,
                               const char *state, struct error *error);
void attachments_close(struct attachments *all);

/*
 * Holds `job` until the sandbox is enforced, or has been taken down again. Returns it retained, or
 * NULL if it failed before its `start` record. Call it in a job of the supervisor's `changes`.
 */
MUST_USE struct sandbox *attachment_attach(struct attachments *all,
                                           const struct attach_request *request,
                                           struct waitgroup *job, struct error *error);
/* Removes the saved state of a sandbox that could not be adopted. False if there is none. */
bool attachments_forget(struct attachments *all, struct text name);
/* Holds `job` until the state folder says whether a hold is in force. */
void attachments_save_hold(struct attachments *all, struct waitgroup *job);

/* A NEW sandbox with an attachment as its owner. Touches no file. Ignores `spec.hooks`. */
MUST_USE struct sandbox *attachment_new(struct attachments *all, struct sandbox_spec spec,
                                        struct error *error);
/* Makes its folder if need be, opens its ledger, and writes its files and its policy. */
MUST_USE bool attachment_prepare(struct sandbox *sandbox, struct error *error);
MUST_USE int attachment_namespace(const struct sandbox *sandbox, struct error *error);
/* The path of `leaf` in the sandbox's folder, or of the folder itself if `leaf` is NULL. */
struct path attachment_path(const struct sandbox *sandbox, const char *leaf);
struct path attachments_folder(const struct attachments *all, const char *name);
