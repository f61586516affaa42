#include "proxy/exchange/renewal_wait.h"

#include "base/clock.h"
#include "proxy/exchange/secret_store.h"

#include <stdlib.h>
#include <string.h>

struct awaited_secret {
    char *name, *failure;
    uint64_t expires_ms;
    uint64_t settled_us; /* when it was last no longer awaited */
    bool awaited;
    bool asked;            /* in a report that has no answer yet */
    bool asked_for_expiry; /* of this value */
};

static void free_all(struct awaited_secret *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(all[i].name);
        free(all[i].failure);
    }
    free(all);
}

static bool load(struct awaited_secret *secret, const struct renewal_status *status,
                 const struct renewal_wait *wait)
{
    *secret = (struct awaited_secret){.name = strdup(status->name),
                                      .failure = status->failure ? strdup(status->failure) : NULL,
                                      .expires_ms = status->expires_ms,
                                      .awaited = status->awaited};
    for (size_t i = 0; i < wait->count; i++) {
        const struct awaited_secret *before = &wait->all[i];
        if (strcmp(before->name, status->name) != 0)
            continue;
        secret->settled_us =
            before->awaited && !secret->awaited ? clock_monotonic_us() : before->settled_us;
        secret->asked = before->asked && wait->unanswered;
        secret->asked_for_expiry =
            before->asked_for_expiry && before->expires_ms == secret->expires_ms;
    }
    return secret->name && (secret->failure || !status->failure);
}

bool renewal_wait_update(struct renewal_wait *wait, const struct renewals_command *command,
                         struct error *error)
{
    struct awaited_secret *all = calloc(command->count + 1, sizeof *all);
    if (!all)
        return error_memory(error);
    wait->unanswered -= command->answers;
    for (size_t i = 0; i < command->count; i++) {
        if (!load(&all[i], &command->secrets[i], wait)) {
            free_all(all, command->count);
            return error_memory(error);
        }
    }
    free_all(wait->all, wait->count);
    wait->all = all;
    wait->count = command->count;
    return true;
}

static void ask(struct renewal_wait *wait, struct channel *supervisor,
                struct awaited_secret *secret)
{
    struct ipc_report report = {.type = REPORT_RENEW, .secret = text_of(secret->name)};
    if (secret->asked || secret->awaited || !ipc_report_send(supervisor, &report))
        return;
    secret->asked = true;
    wait->unanswered++;
}

enum parse_result renewal_wait_check(struct renewal_wait *wait, struct channel *supervisor,
                                     struct text names, struct error *error)
{
    for (size_t i = 0; i < wait->count; i++) {
        struct awaited_secret *secret = &wait->all[i];
        if (!secret_names_have(names, secret->name))
            continue;
        bool expired = secret->expires_ms && secret->expires_ms <= clock_wall_ms();
        /* After the machine has slept, a request can come before the renewer notices the time. */
        if (expired && !secret->failure && !secret->asked_for_expiry) {
            secret->asked_for_expiry = true;
            ask(wait, supervisor, secret);
        }
        if (secret->asked || secret->awaited)
            return PARSE_MORE;
        if (expired) {
            error_set(error, "the secret %s has expired, and was not renewed: %s", secret->name,
                      secret->failure ? secret->failure : "the command has not finished");
            return PARSE_BAD;
        }
    }
    return PARSE_DONE;
}

void renewal_wait_refused(struct renewal_wait *wait, struct channel *supervisor, struct text names,
                          uint64_t sent_us)
{
    for (size_t i = 0; i < wait->count; i++)
        if (secret_names_have(names, wait->all[i].name) && wait->all[i].settled_us <= sent_us)
            ask(wait, supervisor, &wait->all[i]);
}
