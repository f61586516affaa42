#include "supervisor/serve/daemon.h"

#include "audit/state_dir.h"
#include "supervisor/ca_helper.h"
#include "supervisor/control/api.h"
#include "supervisor/control/metrics_server.h"
#include "supervisor/daemon/adopt.h"
#include "supervisor/daemon/state_dir.h"
#include "supervisor/hold.h"
#include "supervisor/host/listener.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/sandbox/renewal.h"
#include "supervisor/serve/sd_notify.h"
#include "supervisor/warn_nonblock.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STOP_POLL_SECONDS 0.002

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

struct daemon {
    const struct daemon_settings *settings;
    struct supervisor supervisor;
    struct path state, archive;
    int state_lock; /* -1 if it has no state folder, and so no control socket */
    struct control control;
    struct attachments attachments;
    struct explicit_proxy proxy;
    json_t *listeners; /* "ADDR:PORT": the proxy's, then that of the metrics */
    int metrics_listener;
    struct metrics_server metrics;
    ev_signal signals[ARRAY_LENGTH(handled_signals)];
    /* Cleared by the first stop signal; cleared when the wait for draining should end. */
    unsigned serving, patient;
    struct waitgroup drain;
    struct job reopen_log, reload;
    bool hung_up; /* SIGHUP: a reload follows the reopening of the log */
};

static bool reload(struct job *job, struct error *error UNUSED)
{
    struct daemon *daemon = CONTAINER_OF(job, struct daemon, reload);
    if (!daemon->supervisor.stopping)
        change_base_unasked(&daemon->supervisor);
    return true;
}

static bool reopen_log(struct job *job, struct error *error)
{
    struct daemon *daemon = CONTAINER_OF(job, struct daemon, reopen_log);
    if (!supervisor_reopen_log(&daemon->supervisor, error))
        warn_nonblock("%s", error->message);
    if (daemon->hung_up)
        job_queue_add(&daemon->supervisor.changes, &daemon->reload, reload);
    daemon->hung_up = false;
    return true;
}

static void on_signal(struct ev_loop *loop UNUSED, ev_signal *watcher, int events UNUSED)
{
    struct daemon *daemon = watcher->data;
    if (watcher->signum == SIGTERM || watcher->signum == SIGINT) {
        daemon->patient &= daemon->serving && watcher->signum == SIGTERM;
        daemon->serving = 0;
        return;
    }
    daemon->hung_up |= watcher->signum == SIGHUP;
    job_queue_add(&daemon->supervisor.log_jobs, &daemon->reopen_log, reopen_log);
}

static void watch_signals(struct daemon *daemon)
{
    for (size_t i = 0; i < ARRAY_LENGTH(handled_signals); i++) {
        ev_signal_init(&daemon->signals[i], on_signal, handled_signals[i]);
        daemon->signals[i].data = daemon;
        ev_signal_start(daemon->supervisor.loop, &daemon->signals[i]);
    }
}

/* Each control socket has a state folder of its own, unless one is named. */
static bool find_places(struct daemon *daemon, struct path *socket, struct error *error)
{
    const struct daemon_settings *settings = daemon->settings;
    bool usual = !settings->shared.control && !text_of(getenv("POSTERN_CONTROL")).length;
    struct path home;
    if (!(settings->shared.control ? path_absolute(socket, settings->shared.control, error)
                                   : default_daemon_socket(socket, error)))
        return false;
    bool found = settings->state ? path_absolute(&daemon->state, settings->state, error)
                 : usual         ? state_dir_path(home.text, error) &&
                               path_format(&daemon->state, error, "%s/daemon", home.text)
                         : default_socket_state(&daemon->state, socket, error);
    if (found && strlen(daemon->state.text) > STATE_PATH_MAX)
        return error_set(error, "the state folder's path is too long; choose a shorter --state");
    return found && path_format(&daemon->archive, error, "%s/policies", daemon->state.text);
}

static bool claim_places(struct daemon *daemon, struct error *error)
{
    struct path socket;
    if (!find_places(daemon, &socket, error) || !control_bind(&daemon->control, &socket, error))
        return false;
    daemon->state_lock = state_dir_claim(daemon->state.text, error);
    if (daemon->state_lock < 0)
        return error_remedy(error, "or choose another --state");
    daemon->supervisor.archive = daemon->archive.text;
    return true;
}

/* Several plain explicit proxies may run side by side; only the first gets the usual socket. */
static bool settle(struct daemon *daemon, struct error *error)
{
    const struct daemon_settings *settings = daemon->settings;
    if (claim_places(daemon, error))
        return true;
    if (!settings->listen_count || settings->shared.control || settings->state || settings->cluster)
        return false;
    control_close(&daemon->control);
    warn_user("going on without a control socket: %s", error->message);
    return true;
}

static bool load_policy(struct daemon *daemon, struct error *error)
{
    struct supervisor *supervisor = &daemon->supervisor;
    CLEANUP(policy_layer_release)
    struct policy_layer *base = policy_layer_from_sources(supervisor->settings->sources, error);
    return base && renewal_open_base(supervisor, base, &(struct path_list){0}, error) &&
           settle(daemon, error) &&
           policy_stack_derive(&supervisor->base, &(struct policy_stack){0}, LAYER_BASE, base,
                               error) &&
           policy_stack_store(&supervisor->base, supervisor->archive, error);
}

static struct ca *load_given_authority(const struct certs_module *certs, const char *folder,
                                       struct error *error)
{
    return certs->ca_load(folder, error);
}

static struct ca *load_or_create_authority(const struct certs_module *certs, const char *folder,
                                           struct error *error)
{
    struct path certificate;
    if (!path_format(&certificate, error, "%s/" CA_CERTIFICATE_FILE, folder))
        return NULL;
    return (access(certificate.text, F_OK) == 0 ? certs->ca_load : certs->ca_create)(folder, error);
}

static bool load_authority(struct daemon *daemon, struct error *error)
{
    struct supervisor *supervisor = &daemon->supervisor;
    const struct settings *settings = supervisor->settings;
    struct path folder;
    struct ca_helper ca_helper;
    bool has_ca = settings->ca_folder || daemon->state_lock >= 0;
    if (!supervisor_load_certs(supervisor, has_ca, error))
        return false;
    if (!has_ca)
        return !policy_needs_ca(supervisor->base.policy) ||
               error_set(error,
                         "the policy needs a CA that clients can trust; give --ca or --control");
    if (settings->ca_folder)
        ca_helper_begin(&ca_helper, supervisor->certs, load_given_authority, settings->ca_folder);
    else if (path_format(&folder, error, "%s/ca", daemon->state.text))
        ca_helper_begin(&ca_helper, supervisor->certs, load_or_create_authority, folder.text);
    else
        return false;
    supervisor->authority = ca_helper_finish(&ca_helper, error);
    return supervisor->authority != NULL;
}

static int open_listener(struct daemon *daemon, struct endpoint where, struct error *error)
{
    int fd = listener_open(&where, error);
    if (fd >= 0)
        json_collect(&daemon->listeners, json_string(endpoint_format(&where).text));
    return fd;
}

static bool open_listeners(struct daemon *daemon, struct error *error)
{
    const struct daemon_settings *settings = daemon->settings;
    daemon->listeners = json_array();
    for (size_t i = 0; i < settings->listen_count; i++) {
        int fd = open_listener(daemon, settings->listen[i], error);
        if (fd < 0)
            return false;
        daemon->proxy.listeners[daemon->proxy.count++] = fd;
    }
    return !settings->metrics.address.version ||
           (daemon->metrics_listener = open_listener(daemon, settings->metrics, error)) >= 0;
}

static bool start_monitors(struct daemon *daemon, struct error *error)
{
    if (!supervisor_open(&daemon->supervisor, daemon->settings->workers, error))
        return false;
    watch_signals(daemon);
    return true;
}

static bool open_log(struct supervisor *supervisor, struct error *error)
{
    const char *path = supervisor->settings->log;
    supervisor->log_file = log_file_open(path && strcmp(path, "-") != 0 ? path : NULL, error);
    return supervisor->log_file != NULL;
}

static struct attachments *attachments_of(struct daemon *daemon)
{
    return daemon->state_lock >= 0 ? &daemon->attachments : NULL;
}

/* The user's hold applies only if 'postern resume --all' would reach this daemon. */
static bool is_held(const struct daemon *daemon)
{
    struct path usual;
    struct error none;
    return hold_is_saved(daemon->state.text) ||
           (default_daemon_socket(&usual, &none) &&
            strcmp(usual.text, daemon->control.path.text) == 0 && hold_is_saved_for_user());
}

static bool start_sandboxes(struct daemon *daemon, struct error *error)
{
    struct supervisor *supervisor = &daemon->supervisor;
    struct attachments *all = attachments_of(daemon);
    supervisor->placeholder_key = secrets_placeholder_key(all ? daemon->state.text : NULL);
    supervisor->held = all && is_held(daemon);
    if (supervisor->held)
        warn_user(HOLD_WARNING);
    if (all && !attachments_open(all, supervisor, daemon->state.text, error))
        return false;
    if (all && daemon->settings->cluster &&
        !cluster_open(&all->cluster, supervisor, daemon->settings->cluster, error))
        return false;
    struct waitgroup job;
    waitgroup_begin(&job, NULL);
    monitors_sync(&supervisor->monitors, &job);
    if (daemon->proxy.count && !explicit_start(&daemon->proxy, supervisor, all, &job, error))
        waitgroup_fail(&job, error);
    if (all && !job.failed)
        adopt_all(all, &job);
    return supervisor_finish(supervisor, &job, error) &&
           (!job.interrupted ||
            error_set(error, "a monitor process did not start; 'postern doctor' may say why"));
}

static bool start(struct daemon *daemon, struct error *error)
{
    struct supervisor *supervisor = &daemon->supervisor;
    if (!start_monitors(daemon, error) || !load_policy(daemon, error) ||
        !open_log(supervisor, error) || !load_authority(daemon, error) ||
        !open_listeners(daemon, error) ||
        !supervisor_configure(supervisor, daemon->listeners, error) ||
        !supervisor_load_roots(supervisor, error) || !start_sandboxes(daemon, error))
        return false;
    if (daemon->metrics_listener >= 0 &&
        !metrics_server_start(&daemon->metrics, supervisor, fd_take(&daemon->metrics_listener),
                              error))
        return false;
    return control_serve(&daemon->control, supervisor, attachments_of(daemon), error);
}

static void announce(const struct daemon *daemon)
{
    for (size_t i = 0; i < json_array_size(daemon->listeners); i++)
        warn_user("%s on %s", i < daemon->settings->listen_count ? "explicit proxy" : "metrics",
                  json_string_value(json_array_get(daemon->listeners, i)));
    warn_user("ready%s%s", daemon->control.server ? "; control socket " : "",
              daemon->control.path.text);
    notify_service_manager("READY=1");
}

static void on_drained(struct waitgroup *drain)
{
    CONTAINER_OF(drain, struct daemon, drain)->patient = 0;
}

static void drain(struct daemon *daemon)
{
    notify_service_manager("STOPPING=1");
    daemon->supervisor.stopping = true;
    waitgroup_begin(&daemon->drain, on_drained);
    LIST_EACH (link, &daemon->supervisor.sandboxes)
        sandbox_drain(sandbox_of(link), false, &daemon->drain);
    waitgroup_done(&daemon->drain);
    if (daemon->settings->drain_seconds > 0)
        supervisor_turn(&daemon->supervisor, &daemon->patient, daemon->settings->drain_seconds);
}

/*
 * Attached sandboxes stay, with no network, for the next daemon to adopt. Waits for any sandbox
 * that is BUSY.
 */
static void stop_all(struct supervisor *supervisor)
{
    supervisor->stopping = true;
    while (!list_empty(&supervisor->sandboxes) || supervisor->changes.count) {
        LIST_EACH (link, &supervisor->sandboxes) {
            struct sandbox *sandbox = sandbox_of(link);
            if (sandbox->phase == SANDBOX_RUNNING)
                sandbox_end(sandbox, sandbox->kind == SANDBOX_PROXY ? json_object() : NULL, NULL);
        }
        supervisor_turn(supervisor,
                        list_empty(&supervisor->sandboxes) ? &supervisor->changes.count
                                                           : &supervisor->by_handle.count,
                        STOP_POLL_SECONDS);
    }
}

static void daemon_free(struct daemon *daemon)
{
    control_close(&daemon->control);
    metrics_server_stop(&daemon->metrics);
    attachments_close(&daemon->attachments);
    for (size_t i = 0; daemon->supervisor.loop && i < ARRAY_LENGTH(daemon->signals); i++)
        ev_signal_stop(daemon->supervisor.loop, &daemon->signals[i]);
    supervisor_close(&daemon->supervisor);
    while (daemon->proxy.count)
        fd_close(&daemon->proxy.listeners[--daemon->proxy.count]);
    fd_close(&daemon->metrics_listener);
    fd_close(&daemon->state_lock);
    json_decref(daemon->listeners);
}

int daemon_main(const struct daemon_settings *settings)
{
    struct daemon daemon = {.settings = settings,
                            .state_lock = -1,
                            .proxy.clients = {(const char *)settings->clients,
                                              settings->client_count * sizeof *settings->clients},
                            .metrics_listener = -1,
                            .serving = 1,
                            .patient = 1};
    struct error error;
    secrets_forbid_core_files();
    supervisor_init(&daemon.supervisor, &settings->shared);
    bool well = start(&daemon, &error);
    if (well) {
        announce(&daemon);
        supervisor_turn(&daemon.supervisor, &daemon.serving, 0);
        drain(&daemon);
    }
    stop_all(&daemon.supervisor);
    well = well && supervisor_flush_log(&daemon.supervisor, &error);
    monitors_dismiss(&daemon.supervisor.monitors);
    if (!well)
        warn_user("%s", error.message);
    daemon_free(&daemon);
    return well ? EXIT_SUCCESS : EXIT_FAILURE;
}
