#include "supervisor/sandbox/renewal.h"

#include "audit/rfc3339.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/token_bucket.h"
#include "supervisor/host/renewer.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* How long requests wait for a new value, if the old one has not expired, and if it has. */
#define WAIT_US (UINT64_C(10) * 1000000)
#define WAIT_EXPIRED_US (UINT64_C(35) * 1000000)
#define WAIT_CHECK_SECONDS 0.25
/* A sandbox can cause a 401 at will, and a command may cost money or be rate-limited. */
#define REQUESTS_AT_ONCE 5
#define REQUESTS_PER_SECOND (1.0 / 60)

struct renewed_secret {
    json_t *state;
    uint64_t awaited_us; /* since when requests have waited for it, or 0 */
    bool pending;        /* the renewer is at work on it, or has been asked to be */
    struct token_bucket requests;
};

struct renewal {
    struct supervisor *supervisor;
    struct sandbox *sandbox; /* NULL for the base layer's */
    ev_io io;
    ev_timer wait_check;
    struct buffer input;
    size_t count;
    struct renewed_secret secrets[SECRETS_MAX];
};

static const char *name_of(const struct renewed_secret *secret)
{
    return json_member_string(secret->state, "name");
}

static bool is_file(const struct renewed_secret *secret)
{
    return json_member_string(secret->state, "file") != NULL;
}

static struct renewed_secret *find(const struct renewal *renewal, struct text name)
{
    for (size_t i = 0; renewal && i < renewal->count; i++)
        if (text_equal(name, text_of(name_of(&renewal->secrets[i]))))
            return (struct renewed_secret *)&renewal->secrets[i];
    return NULL;
}

/* After a reload, the name may belong to a secret that comes from somewhere else. */
static const struct renewed_secret *find_for(const struct renewal *renewal,
                                             const struct secret *secret)
{
    const struct renewed_secret *found = find(renewal, text_of(secret->name));
    const char *file = secret->source == SECRET_FROM_FILE ? secret->location : NULL;
    return found && text_equal(text_of(json_member_string(found->state, "file")), text_of(file))
               ? found
               : NULL;
}

static const struct policy_layer *layer_of(const struct renewal *renewal)
{
    return renewal->sandbox ? renewal->sandbox->stack.layers[LAYER_OWN]
                            : renewal->supervisor->base.layers[LAYER_BASE];
}

static json_t *loaded_value(const struct policy_layer *layer, const char *name)
{
    return layer ? json_object_get(layer->secrets, name) : NULL;
}

bool renewal_is_connected(const struct renewal *renewal)
{
    return renewal && ev_is_active(&renewal->io);
}

json_t *renewal_value(const struct renewal *renewal, const struct policy_layer *layer,
                      const struct secret *secret)
{
    const struct renewed_secret *found = find_for(renewal, secret);
    json_t *value = found ? json_object_get(found->state, "value") : NULL;
    return value ? value : loaded_value(layer, secret->name);
}

bool renewal_describe(const struct renewal *renewal, const struct secret *secret,
                      struct renewal_status *status)
{
    const struct renewed_secret *found = find_for(renewal, secret);
    if (found)
        *status = (struct renewal_status){
            name_of(found),
            renewal_is_connected(renewal) ? json_member_string(found->state, "error")
                                          : "the process that renews it has ended",
            json_member_number(found->state, "expires_ms"), found->awaited_us != 0};
    return found != NULL;
}

json_t *renewal_kept_values(const struct renewal *renewal, const struct policy_layer *layer)
{
    json_t *values = json_object();
    for (size_t i = 0; renewal_is_connected(renewal) && i < renewal->count; i++) {
        const struct renewed_secret *secret = &renewal->secrets[i];
        json_t *loaded = loaded_value(layer, name_of(secret));
        if (!is_file(secret))
            json_put(&values, name_of(secret),
                     json_incref(loaded ? loaded : json_object_get(secret->state, "value")));
    }
    return values;
}

static void announce_to(struct sandbox *sandbox, bool has_new_value, json_t *record)
{
    if (has_new_value)
        proxy_handle_send_policy(sandbox, NULL);
    else
        proxy_handle_send_renewals(sandbox, 0);
    if (record && sandbox->phase == SANDBOX_RUNNING)
        change_log(sandbox, "renew", CALLER_NONE, json_incref(record));
}

/* Tells every sandbox that has the layer. `record` has fields for the log, and may be NULL. */
static void announce(struct renewal *renewal, bool has_new_value, json_t *record)
{
    if (renewal->sandbox)
        announce_to(renewal->sandbox, has_new_value, record);
    else
        LIST_EACH (link, &renewal->supervisor->sandboxes)
            announce_to(sandbox_of(link), has_new_value, record);
}

static void on_wait_check(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct renewal *renewal = CONTAINER_OF(timer, struct renewal, wait_check);
    bool is_needed = false, changed = false;
    for (size_t i = 0; i < renewal->count; i++) {
        struct renewed_secret *secret = &renewal->secrets[i];
        uint64_t expires_ms = json_member_number(secret->state, "expires_ms");
        uint64_t limit_us = expires_ms && expires_ms <= clock_wall_ms() ? WAIT_EXPIRED_US : WAIT_US;
        if (secret->awaited_us && clock_monotonic_us() - secret->awaited_us >= limit_us) {
            secret->awaited_us = 0;
            changed = true;
        }
        is_needed |= secret->awaited_us != 0;
    }
    if (!is_needed)
        ev_timer_stop(loop, timer);
    if (changed)
        announce(renewal, false, NULL);
}

static void await(struct renewal *renewal, struct renewed_secret *secret)
{
    secret->awaited_us = clock_monotonic_us();
    ev_timer_start(renewal->supervisor->loop, &renewal->wait_check);
    announce(renewal, false, NULL);
}

static bool send_text(int fd, struct text first, struct text second)
{
    struct iovec pieces[] = {{(void *)first.data, first.length},
                             {(void *)second.data, second.length}};
    return sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2},
                   MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)(first.length + second.length);
}

/* Each secret has one request under way at most, so the socket always has room. */
static bool ask(struct renewal *renewal, struct renewed_secret *secret)
{
    secret->pending = send_text(renewal->io.fd, text_of(name_of(secret)), TEXT("\n"));
    return secret->pending;
}

void renewal_request(struct renewal *renewal, struct text name)
{
    struct renewed_secret *secret = find(renewal, name);
    if (secret && renewal_is_connected(renewal) && !secret->pending &&
        token_bucket_take(&secret->requests, REQUESTS_PER_SECOND, REQUESTS_AT_ONCE) &&
        ask(renewal, secret))
        await(renewal, secret);
}

void renewal_follow_reload(struct renewal *renewal, const struct policy_layer *before,
                           const struct policy_layer *after)
{
    for (size_t i = 0; renewal && i < renewal->count; i++) {
        struct renewed_secret *secret = &renewal->secrets[i];
        bool is_given = !json_equal(loaded_value(before, name_of(secret)),
                                    loaded_value(after, name_of(secret)));
        if (is_file(secret) || (is_given && !renewal_is_connected(renewal))) {
            json_object_del(secret->state, "value");
            json_object_del(secret->state, "expires_ms");
        }
        /* The file may have changed since the reload read it, and a rollback does not read it. */
        if (is_file(secret) && renewal_is_connected(renewal) && !secret->pending)
            ask(renewal, secret);
    }
}

/* The limits of supervisor/host/secrets.h hold for a layer's renewed values too. */
static bool check_value(const struct renewal *renewal, const struct renewed_secret *secret,
                        json_t *value, struct error *error)
{
    const struct policy_layer *layer = layer_of(renewal);
    CLEANUP(json_release) json_t *values = json_object();
    for (size_t i = 0; layer && i < policy_secret_count(layer->policy); i++) {
        struct secret each = policy_secret(layer->policy, i);
        json_put(&values, each.name,
                 json_incref(find_for(renewal, &each) == secret
                                 ? value
                                 : renewal_value(renewal, layer, &each)));
    }
    if (!values)
        return error_memory(error);
    CLEANUP(json_release)
    json_t *chosen = layer ? secrets_choose(layer->policy, values, NULL, error) : NULL;
    return secret_check_value(text_of(json_string_value(value)), error) && (chosen || !layer);
}

static void copy_member(json_t *to, json_t *from, const char *key)
{
    if (json_object_set(to, key, json_object_get(from, key)) != 0)
        json_object_del(to, key);
}

static json_t *record_fields(const struct renewed_secret *secret)
{
    const char *failure = json_member_string(secret->state, "error");
    uint64_t expires_ms = json_member_number(secret->state, "expires_ms");
    return json_pack("{s[s] ss* ss* ss*}", "secrets", name_of(secret), "expires",
                     expires_ms ? rfc3339_format(expires_ms).text : NULL, "error",
                     failure ? "renewal-failed" : NULL, "detail", failure);
}

/* Takes a state in which the renewer has finished with the secret. Returns whether the value is
 * new. */
static bool take_result(struct renewal *renewal, struct renewed_secret *secret, json_t *result)
{
    struct error error;
    json_t *value = json_object_get(result, "value");
    json_t *present = json_object_get(secret->state, "value");
    bool is_new =
        value &&
        !json_equal(value, present ? present : loaded_value(layer_of(renewal), name_of(secret)));
    secret->pending = false;
    secret->awaited_us = 0;
    if (is_new && !check_value(renewal, secret, value, &error)) {
        json_object_set_new(secret->state, "error", json_lenient_string(text_of(error.message)));
        return false;
    }
    if (value)
        json_object_set(secret->state, "value", value);
    copy_member(secret->state, result, "expires_ms");
    copy_member(secret->state, result, "error");
    return is_new;
}

static bool take_line(struct renewal *renewal, struct text line)
{
    CLEANUP(json_release) json_t *state = json_from_text(line, 0, NULL);
    struct renewed_secret *secret = find(renewal, text_of(json_member_string(state, "name")));
    if (!secret)
        return false;
    CLEANUP(json_release) json_t *had_failed = json_incref(json_object_get(secret->state, "error"));
    if (json_is_true(json_object_get(state, "renewing"))) {
        /* A command that keeps hanging must not keep requests waiting. */
        if (!secret->pending && !had_failed)
            await(renewal, secret);
        secret->pending = true;
        return true;
    }
    bool is_new = take_result(renewal, secret, state);
    json_t *failure = json_object_get(secret->state, "error");
    bool is_logged = !is_file(secret) || is_new || (failure && !json_equal(failure, had_failed));
    CLEANUP(json_release) json_t *record = is_logged ? record_fields(secret) : NULL;
    announce(renewal, is_new, record);
    if (failure && !had_failed && !is_file(secret))
        warn_nonblock("the secret %s was not renewed: %s", name_of(secret),
                      json_string_value(failure));
    if (renewal->sandbox && (is_new || !is_file(secret)))
        sandbox_save(renewal->sandbox, NULL);
    return true;
}

static void disconnect(struct renewal *renewal)
{
    ev_io_stop(renewal->supervisor->loop, &renewal->io);
    ev_timer_stop(renewal->supervisor->loop, &renewal->wait_check);
    fd_close(&renewal->io.fd);
    buffer_wipe(&renewal->input);
    for (size_t i = 0; i < renewal->count; i++) {
        renewal->secrets[i].pending = false;
        renewal->secrets[i].awaited_us = 0;
    }
}

static void on_readable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct renewal *renewal = CONTAINER_OF(watcher, struct renewal, io);
    size_t room = buffer_room(&renewal->input);
    char *space = buffer_reserve(&renewal->input, room);
    ssize_t got = space ? recv(watcher->fd, space, room, MSG_DONTWAIT) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    bool is_sound = got > 0;
    buffer_commit(&renewal->input, is_sound ? (size_t)got : 0);
    for (struct text rest; is_sound && text_has(rest = buffer_text(&renewal->input), '\n');) {
        struct text line = text_split(&rest, '\n');
        is_sound = take_line(renewal, line);
        buffer_consume(&renewal->input, line.length + 1);
    }
    if (!buffer_length(&renewal->input))
        buffer_wipe(&renewal->input);
    if (is_sound && buffer_room(&renewal->input))
        return;
    disconnect(renewal);
    announce(renewal, false, NULL);
    if (!renewal->supervisor->stopping)
        warn_nonblock("the process that renews the secrets of %s has ended",
                      renewal->sandbox ? renewal->sandbox->name : "the policy");
}

static void watch(struct renewal *renewal, int fd)
{
    ev_io_set(&renewal->io, fd, EV_READ);
    ev_io_start(renewal->supervisor->loop, &renewal->io);
}

void renewal_connect(struct renewal *renewal, int fd)
{
    INVARIANT(renewal->sandbox && !renewal_is_connected(renewal));
    if (send_text(fd, TEXT(RENEWER_ACCEPTED), (struct text){0}))
        watch(renewal, fd);
    else
        fd_close(&fd);
    announce(renewal, true, NULL);
    sandbox_save(renewal->sandbox, NULL);
}

void renewal_dismiss(const struct renewal *renewal)
{
    if (renewal_is_connected(renewal))
        send_text(renewal->io.fd, TEXT("\n"), (struct text){0});
}

void renewal_free(struct renewal **renewal)
{
    if (!*renewal)
        return;
    disconnect(*renewal);
    for (size_t i = 0; i < (*renewal)->count; i++)
        json_decref((*renewal)->secrets[i].state);
    free(*renewal);
    *renewal = NULL;
}

static bool add_secret(struct renewal *renewal, const char *name, json_t *given,
                       struct error *error)
{
    if (renewal->count == SECRETS_MAX)
        return error_set(error, "there are more than %d secrets to renew", SECRETS_MAX);
    json_t *state = json_pack("{ss ss*}", "name", name, "file", json_member_string(given, "file"));
    if (!state)
        return error_memory(error);
    struct renewed_secret *secret = &renewal->secrets[renewal->count++];
    secret->state = state;
    take_result(renewal, secret, given);
    return true;
}

static struct renewal *renewal_new(struct supervisor *supervisor, struct sandbox *sandbox,
                                   json_t *states, struct error *error)
{
    struct renewal *renewal = calloc(1, sizeof *renewal);
    if (!renewal) {
        error_memory(error);
        return NULL;
    }
    renewal->supervisor = supervisor;
    renewal->sandbox = sandbox;
    renewal->input = BUFFER(RENEWER_LINE_MAX);
    ev_init(&renewal->io, on_readable);
    renewal->io.fd = -1;
    ev_timer_init(&renewal->wait_check, on_wait_check, WAIT_CHECK_SECONDS, WAIT_CHECK_SECONDS);
    const char *name;
    json_t *state;
    json_object_foreach (states, name, state)
        if (renewal && !add_secret(renewal, name, state, error))
            renewal_free(&renewal);
    return renewal;
}

bool renewal_restore(struct sandbox *sandbox, json_t *states, struct error *error)
{
    struct renewal *renewal = renewal_new(sandbox->supervisor, sandbox, states, error);
    if (!renewal)
        return false;
    renewal_free(&sandbox->renewal);
    sandbox->renewal = renewal;
    return true;
}

json_t *renewal_save(const struct renewal *renewal)
{
    json_t *states = json_object();
    for (size_t i = 0; i < renewal->count; i++)
        json_put(&states, name_of(&renewal->secrets[i]), json_incref(renewal->secrets[i].state));
    return states;
}

bool renewal_open_base(struct supervisor *supervisor, struct policy_layer *base,
                       const struct path_list *writable, struct error *error)
{
    const struct settings *settings = supervisor->settings;
    CLEANUP(json_release)
    json_t *states = renewer_prepare(base->policy, settings->secret_commands,
                                     !settings->watches_files, writable, error);
    CLEANUP(json_release) json_t *given = states ? renewer_values(states, error) : NULL;
    if (!given || !policy_layer_read_secrets(base, given, error))
        return false;
    if (json_object_size(states) == 0)
        return true;
    int ends[2];
    if (!(supervisor->renewal = renewal_new(supervisor, NULL, states, error)))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(error, "cannot make a socket for the process that renews secrets");
    CLEANUP(fd_close) int theirs = ends[1];
    watch(supervisor->renewal, ends[0]);
    return renewer_start(states, NULL, theirs, error);
}
