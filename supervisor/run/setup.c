/*
 * The order of set-up matters. The workload's init is a copy of this process, so it is forked
 * before any secret or key is read. All children are started early, so that they prepare
 * themselves while the gateway is being made.
 */
#include "supervisor/run/setup.h"

#include "audit/learn/output_file.h"
#include "audit/state_dir.h"
#include "netns-setup/gateway/namespace.h"
#include "rules/name_libraries.h"
#include "supervisor/hold.h"
#include "supervisor/host/ask_command.h"
#include "supervisor/host/network.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"
#include "supervisor/run/hints.h"
#include "supervisor/run/launch.h"
#include "supervisor/run/sockets.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/renewal.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define SAME_NAME_MAX 1000

static void on_workload_ended(void *owner, int status, const struct error *error)
{
    struct run *run = owner;
    run->workload_alive = 0;
    run->status = status;
    if (error)
        run->failure = *error;
}

/*
 * A workload can stop its first process and continue in another. While the supervisor is stopped
 * too, it cannot cut, time out or expire a grant, so traffic must be halted first.
 */
static bool may_stop(void *owner)
{
    struct run *run = owner;
    return !run->sandbox || proxy_handle_hold(run->sandbox);
}

static void on_monitor_hint(struct sandbox *sandbox, const struct hint_report *hint)
{
    hints_add(((struct run *)sandbox->owner)->hints, hint);
}

static void on_hint(void *owner, const char *text)
{
    hints_warn(((struct run *)owner)->hints, text);
}

static void on_sandbox_ended(struct sandbox *sandbox, bool for_good UNUSED,
                             struct waitgroup *job UNUSED)
{
    struct run *run = sandbox->owner;
    run->totals = run->supervisor.retired;
    run->sandbox = NULL;
}

static int open_namespace(const struct sandbox *sandbox, struct error *error)
{
    int fd = fcntl(workload_network(((struct run *)sandbox->owner)->workload), F_DUPFD_CLOEXEC, 3);
    if (fd < 0)
        error_system(error, "cannot open the sandbox's namespace");
    return fd;
}

static bool is_host_port(const struct run_settings *settings, uint16_t port)
{
    for (size_t i = 0; i < settings->host_port_count; i++)
        if (settings->host_ports[i] == port)
            return true;
    return false;
}

static bool is_published_at_start(const struct run_settings *settings, uint16_t host_port)
{
    for (size_t i = 0; i < settings->published_count; i++)
        if (settings->published[i].host_port == host_port)
            return true;
    return false;
}

static bool publish_granted(struct sandbox *sandbox, const struct published *granted, size_t count,
                            struct error *error)
{
    struct run *run = sandbox->owner;
    const struct run_settings *settings = run->settings;
    struct published all[PUBLISHED_MAX];
    size_t total = settings->published_count;
    if (!run->publisher) /* the run is ending */
        return true;
    if (total + count > PUBLISHED_MAX)
        return error_set(error, "more than %d ports would be published; revoke some",
                         PUBLISHED_MAX);
    memcpy(all, settings->published, sizeof all);
    for (size_t i = 0; i < count; i++) {
        if (is_host_port(settings, granted[i].host_port) || is_host_port(settings, granted[i].port))
            return error_set(error, "--host-port uses a port of %u:%u; publish another",
                             granted[i].host_port, granted[i].port);
        if (is_published_at_start(settings, granted[i].host_port))
            return error_set(error,
                             "the run has published port %u from its start, which no grant can "
                             "limit or revoke; choose another HOST_PORT",
                             granted[i].host_port);
        all[total++] = granted[i];
    }
    if (!publisher_set(run->publisher, all, total, error))
        return false;
    CLEANUP(json_release) json_t *listeners = publisher_listeners(run->publisher);
    if (listeners)
        host_network_set_listeners(run->supervisor.network, listeners);
    return listeners || error_memory(error);
}

static bool open_log(struct run *run, struct error *error)
{
    const char *given = run->settings->shared.log;
    bool to_stdout = given && strcmp(given, "-") == 0;
    if (!given && !state_new_log(run->id, run->log.text, error))
        return error_remedy(error, "or name a log with --log FILE");
    if (given && !path_absolute(&run->log, given, error))
        return false;
    struct log_file *log_file = log_file_open(to_stdout ? NULL : run->log.text, error);
    run->supervisor.log_file = log_file;
    run->log_lock = given ? NULL : state_lock_file(run->log.text);
    if (log_file && run->settings->learn && !log_file_is_file(log_file))
        return error_set(error, "--learn reads the log afterwards; give --log a regular file");
    return log_file != NULL;
}

const char *run_log_file(const struct run *run)
{
    return log_file_is_file(run->supervisor.log_file) ? run->log.text : NULL;
}

/* With --log, a run also works where there is no state folder to keep its policy's text in. */
static bool load_policy(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    CLEANUP(policy_layer_release)
    struct policy_layer *base = policy_layer_from_sources(run->settings->shared.sources, error);
    struct path state;
    if (!base)
        return false;
    if (state_dir_path(state.text, error) &&
        path_format(&run->archive, error, "%s/policies", state.text))
        supervisor->archive = run->archive.text;
    const struct policy_stack none = {0};
    if (!policy_stack_derive(&supervisor->base, &none, LAYER_BASE, base, error))
        return false;
    if (!policy_stack_store(&supervisor->base, supervisor->archive, error))
        supervisor->archive = NULL;
    return run_settings_add_policy(run->settings, supervisor->base.policy, error);
}

/* Takes the first of NAME, NAME-2, NAME-3... that no run has. */
static void claim_free_name(struct run *run, const char *name)
{
    struct error error = {.number = EADDRINUSE};
    for (int number = 1; number <= SAME_NAME_MAX && error.number == EADDRINUSE; number++) {
        (void)snprintf(run->name, sizeof run->name, number > 1 ? "%s-%d" : "%s", name, number);
        if (!run_sockets_bind(&run->control, run->name, &error))
            continue;
        if (number > 1 && !run->settings->quiet)
            warn_user("this run is named %s", run->name);
        return;
    }
    warn_user("grant and cut cannot reach this run: %s", error.message);
}

/* A name that is taken is an error, since `cut` must not reach the wrong run. */
static bool claim_name(struct run *run, struct error *error)
{
    const char *chosen = run->settings->shared.control;
    struct path path;
    const char *stem = policy_run_last(run->supervisor.base.policy, RUN_NAME);
    char by_id[SANDBOX_NAME_MAX + 1];
    (void)snprintf(by_id, sizeof by_id, "run-%.8s", run->id);
    /* `postern ask` must be able to reach a run that asks. */
    if (!stem && policy_asks(run->supervisor.base.policy))
        stem = by_id;
    if (!run->settings->name) {
        if (stem)
            claim_free_name(run, stem);
        return true;
    }
    (void)snprintf(run->name, sizeof run->name, "%s", run->settings->name);
    if (chosen ? path_absolute(&path, chosen, error) && control_bind(&run->control, &path, error)
               : run_sockets_bind(&run->control, run->settings->name, error))
        return true;
    if (error->number == EADDRINUSE && !chosen)
        return error_set(error, "a run named %s is under way; choose another --name",
                         run->settings->name);
    if (!chosen)
        warn_user("grant and cut cannot reach this run: %s", error->message);
    return !chosen;
}

static struct ca *load_or_make_authority(const struct certs_module *certs, const char *folder,
                                         struct error *error)
{
    return folder ? certs->ca_load(folder, error) : certs->ca_make(error);
}

static bool begin_authority(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    const struct settings *settings = supervisor->settings;
    bool needs_ca = settings->ca_folder || policy_needs_ca(supervisor->base.policy);
    if (!supervisor_load_certs(supervisor, needs_ca, error))
        return false;
    if (needs_ca)
        ca_helper_begin(&run->ca_helper, supervisor->certs, load_or_make_authority,
                        settings->ca_folder);
    return true;
}

static bool fork_children(struct run *run, struct error *error)
{
    const struct run_settings *settings = run->settings;
    if (!supervisor_open(&run->supervisor, 1, error) || !load_policy(run, error) ||
        !begin_authority(run, error))
        return false;
    if (settings->learn && !(run->learn_target = learn_target_open(settings->learn, error)))
        return false;
    if (!claim_name(run, error) || !open_log(run, error))
        return false;
    /* After claim_name: a hold that is saved later then finds this run's socket. */
    run->supervisor.held = run->name[0] && !settings->shared.control && hold_is_saved_for_user();
    if (run->supervisor.held)
        warn_user(HOLD_WARNING);
    run->workload =
        launch_prepare(settings, &run->supervisor, run_log_file(run), run->id, &run->files,
                       (struct launch_hooks){on_workload_ended, may_stop, on_hint, run}, error);
    run->workload_alive = run->workload != NULL;
    return run->workload != NULL;
}

/* Reads the secrets, and prepares the user's programs that run outside the sandbox. */
static bool open_secrets_and_commands(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    CLEANUP(path_list_free) struct path_list writable = {0};
    files_list_writable(run->files, &writable);
    if (policy_secret_count(supervisor->base.policy))
        supervisor->placeholder_key = secrets_placeholder_key(NULL);
    return (!supervisor->ask_command ||
            ask_command_avoid(supervisor->ask_command, &writable, error)) &&
           renewal_open_base(supervisor, supervisor->base.layers[LAYER_BASE], &writable, error);
}

static bool make_sandbox(struct run *run, struct error *error)
{
    static const struct sandbox_hooks quiet = {
        .ended = on_sandbox_ended, .publish = publish_granted, .open_namespace = open_namespace};
    static const struct sandbox_hooks hinting = {.hint = on_monitor_hint,
                                                 .ended = on_sandbox_ended,
                                                 .publish = publish_granted,
                                                 .open_namespace = open_namespace};
    const struct run_settings *settings = run->settings;
    char name[SANDBOX_NAME_MAX + 1];
    (void)snprintf(name, sizeof name, "run-%.8s", run->id);
    if (!settings->quiet &&
        !(run->hints = hints_new(run->supervisor.loop, !settings->shared.parent.url)))
        return error_memory(error);
    if (run->hints && settings->name && run->control.path.text[0])
        hints_offer_grants(run->hints, settings->name,
                           settings->shared.control ? run->control.path.text : NULL);
    struct sandbox_spec spec = {
        .kind = SANDBOX_RUN,
        .name = run->name[0] ? run->name : name,
        .id = run->id,
        .labels = settings->shared.labels,
        .hooks = settings->quiet ? &quiet : &hinting,
        .owner = run,
    };
    run->sandbox = sandbox_new(&run->supervisor, &spec, error);
    if (!run->sandbox)
        return false;
    run->sandbox->began_us = run->began_us;
    run->sandbox->ledger = ledger_open(NULL, error);
    return run->sandbox->ledger >= 0 && proxy_handle_preload(run->sandbox, error);
}

static bool open_host_ports(struct run *run, struct error *error)
{
    for (size_t i = 0; i < run->settings->host_port_count; i++) {
        uint16_t port = run->settings->host_ports[i];
        int listeners[2];
        if (!namespace_listen(workload_network(run->workload), port, listeners, error))
            return error_prefix(error, "--host-port %u", port);
        CLEANUP(fd_close) int second = listeners[1];
        run->sandbox->host_ports[i] = port;
        if (!proxy_handle_add_listener(run->sandbox, LISTENER_HOST_PORT, listeners[0], false,
                                       error) ||
            (second >= 0 && !proxy_handle_add_listener(run->sandbox, LISTENER_HOST_PORT,
                                                       fd_take(&second), false, error)))
            return false;
    }
    return true;
}

static bool wire_up(struct run *run, struct error *error)
{
    const struct run_settings *settings = run->settings;
    int namespace = workload_network(run->workload);
    if (!(run->publisher = publisher_new(run->sandbox, namespace)))
        return error_memory(error);
    if (!publisher_set(run->publisher, settings->published, settings->published_count, error))
        return false;
    CLEANUP(json_release) json_t *listeners = publisher_listeners(run->publisher);
    if (!listeners)
        return error_memory(error);
    return supervisor_configure(&run->supervisor, listeners, error) &&
           sandbox_net_open(
               run->sandbox, namespace,
               (struct gateway_options){
                   .allow_ping = true, .alone = true, .holds_syns = true, .keeps_addresses = true},
               error) &&
           open_host_ports(run, error);
}

static bool prepare_trust(struct run *run, struct error *error)
{
    struct supervisor *supervisor = &run->supervisor;
    const struct certs_module *certs = supervisor->certs;
    if (!certs)
        return true;
    if (run->ca_helper.source &&
        !(supervisor->authority = ca_helper_finish(&run->ca_helper, error)))
        return false;
    struct text anchor = supervisor->authority ? certs->ca_anchor(supervisor->authority) : TEXT("");
    return certs->trust_compose(&run->trust, anchor, supervisor->settings->upstream_cas, error) &&
           supervisor_set_roots(supervisor, buffer_text(&run->trust.roots), error);
}

/*
 * The digest of the command's words, each followed by a NUL. The words are not logged, because they
 * may hold secrets.
 */
static json_t *command_digest(char *const *argv)
{
    CLEANUP(buffer_free) struct buffer words = BUFFER(UINT32_MAX);
    for (; *argv; argv++)
        buffer_add(&words, (struct text){*argv, strlen(*argv) + 1});
    return words.failed ? NULL : json_string(digest_of(buffer_text(&words)).hex);
}

static bool start_sandbox(struct run *run, struct error *error)
{
    json_t *fields = sandbox_start_fields(run->sandbox);
    json_put(&fields, "command_sha256", command_digest(run->settings->argv));
    struct waitgroup job;
    waitgroup_begin(&job, NULL);
    sandbox_start(run->sandbox, EVENT_START, fields, &job);
    if (!supervisor_finish(&run->supervisor, &job, error))
        return false;
    return !job.interrupted ||
           error_set(error, "the proxy process did not start; 'postern doctor' may say why");
}

/* Grants, reloads and --learn bring new rules, and no library may be loaded that late. */
static bool load_for_later_rules(const struct run *run, struct error *error)
{
    return !(run->name[0] || run->learn_target) ||
           name_libraries_load(&(struct name_libraries){0}, error);
}

bool setup_before_start(struct run *run, struct error *error)
{
    run->supervisor.is_run = true;
    if (!fork_children(run, error) || !open_secrets_and_commands(run, error) ||
        !make_sandbox(run, error) || !wire_up(run, error) || !prepare_trust(run, error) ||
        !load_for_later_rules(run, error) || !start_sandbox(run, error) ||
        !control_serve(&run->control, &run->supervisor, NULL, error))
        return false;
    run->started = run->workload_alive;
    return !run->started || launch_start(run->workload, run->settings, run->sandbox,
                                         run->supervisor.certs ? &run->trust : NULL, error);
}

void setup_after_start(struct run *run)
{
    struct error error;
    trust_free(&run->trust);
    run->trust = (struct trust){0};
    /* Without inspection, only an https:// URL that is sent to the explicit proxy needs roots. */
    if (!run->supervisor.certs && !supervisor_load_roots(&run->supervisor, &error))
        warn_nonblock("the explicit proxy cannot fetch https:// URLs: %s", error.message);
    /* A failure is ignored: the note is only for `postern log` without a file. */
    bool noted UNUSED =
        run->sandbox && state_note_run(run->sandbox->name, run->id, run->settings->shared.labels,
                                       run_log_file(run), &error);
    run_sockets_remove_dead();
}
