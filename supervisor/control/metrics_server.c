#include "supervisor/control/metrics_server.h"

#include "netns-setup/confine.h"
#include "supervisor/control/metrics.h"
#include "supervisor/control/server.h"
#include "supervisor/process/spawn.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LISTENER_FD 3
#define SUPERVISOR_FD 4
#define RESTART_SECONDS 0.5
#define MEMORY_MAX ((rlim_t)256 * 1024 * 1024)
#define DESCRIPTORS_MAX 1024

/*
 * Each request is answered by one message: ANSWER_OK, followed by the metrics if they were asked
 * for, or else an error message.
 */
#define ASK_METRICS 'm'
#define ASK_HEALTH 'h'
#define ANSWER_OK '+'
#define ANSWER_FAILED '-'
#define ANSWER_MAX (64 * 1024)

/* The confined process. */

/* Blocking is acceptable: this process serves nothing else, and the supervisor answers at once. */
static void on_call(void *owner UNUSED, struct call *call)
{
    struct route route;
    struct error error;
    unsigned status = route_find(&call->request.head, &route, &error);
    if (route.operation != OPERATION_METRICS && route.operation != OPERATION_HEALTH) {
        error_set(&error, "only /metrics and /healthz are served here");
        status = 404;
    }
    if (status) {
        call_fail(call, status, &error);
        return;
    }
    static char answer[ANSWER_MAX];
    char request = route.operation == OPERATION_METRICS ? ASK_METRICS : ASK_HEALTH;
    ssize_t length =
        write(SUPERVISOR_FD, &request, 1) == 1 ? read(SUPERVISOR_FD, answer, sizeof answer) : 0;
    if (length <= 0)
        _exit(EXIT_FAILURE);
    struct text text = {answer + 1, (size_t)length - 1};
    if (answer[0] != ANSWER_OK) {
        error_set(&error, "%.*s", TEXT_ARGUMENTS(text));
        call_fail(call, 503, &error);
    } else if (request == ASK_HEALTH) {
        call_reply(call, json_pack("{sb}", "healthy", true));
    } else {
        call->content_type = METRICS_CONTENT_TYPE;
        buffer_add(&call->reply, text);
    }
}

static bool serve_confined(struct error *error)
{
    static const int kept[] = {LISTENER_FD, SUPERVISOR_FD};
    static const struct call_rule calls[] = {
        {CALL(epoll_ctl)},
        {CALL(accept4), {INT_IS(0, LISTENER_FD)}},
        {CALL(sendmsg), {INT_IS(2, MSG_NOSIGNAL)}}, /* never MSG_FASTOPEN, which connects */
    };
    static const struct confinement confinement = {.kept_fds = kept,
                                                   .kept_count = ARRAY_LENGTH(kept),
                                                   .calls = calls,
                                                   .call_count = ARRAY_LENGTH(calls)};
    static const struct server_spec spec = {.handle = on_call};
    int type = 0;
    socklen_t size = sizeof type;
    if (getsockopt(SUPERVISOR_FD, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_SEQPACKET)
        return error_set(error, "this command is Postern's own; use 'postern serve --metrics'");
    prctl(PR_SET_NAME, "postern-metrics");
    json_object_seed(0); /* reads /dev/urandom */
    if (!confine_process(&confinement, error) ||
        (!CONFINE_INSTRUMENTED && !(confine_lower_limit(RLIMIT_AS, MEMORY_MAX, error) &&
                                    confine_lower_limit(RLIMIT_NOFILE, DESCRIPTORS_MAX, error))))
        return false;
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOTIMERFD | EVBACKEND_EPOLL);
    if (!loop)
        return error_system(error, "cannot make an event loop");
    if (!server_new(loop, LISTENER_FD, &spec, NULL, error))
        return false;
    /* The daemon's stderr may be a terminal, or the log. */
    if (!CONFINE_INSTRUMENTED)
        close(STDERR_FILENO);
    ev_run(loop, 0);
    return true;
}

int metrics_server_main(void)
{
    struct error error;
    if (serve_confined(&error))
        return EXIT_SUCCESS;
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}

/* The supervisor's side. */

static bool answer(const struct metrics_server *server, char request)
{
    CLEANUP(buffer_free) struct buffer message = BUFFER(ANSWER_MAX);
    struct error error;
    if (request == ASK_HEALTH && !supervisor_is_healthy(server->supervisor, &error))
        buffer_format(&message, "%c%s", ANSWER_FAILED, error.message);
    else
        buffer_add_byte(&message, ANSWER_OK);
    if (request == ASK_METRICS)
        metrics_write(server->supervisor, &message);
    struct text text = buffer_text(&message);
    return !message.failed &&
           send(server->request.fd, text.data, text.length, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void end_process(struct metrics_server *server)
{
    ev_io_stop(server->supervisor->loop, &server->request);
    fd_close(&server->request.fd);
    if (server->pid)
        kill(server->pid, SIGKILL);
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct metrics_server *server = CONTAINER_OF(watcher, struct metrics_server, request);
    char request = 0;
    ssize_t length = recv(watcher->fd, &request, 1, MSG_DONTWAIT | MSG_TRUNC);
    if (length < 0 && errno == EAGAIN)
        return;
    if (length == 1 && (request == ASK_METRICS || request == ASK_HEALTH) && answer(server, request))
        return;
    warn_nonblock("the process that serves --metrics ended or misbehaved; starting another");
    end_process(server);
    ev_timer_again(loop, &server->restart);
}

static bool start_process(struct metrics_server *server, struct error *error)
{
    int ends[2] = {-1, -1};
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0)
        pid =
            spawn_own_program("/proc/self/exe", (const char *[]){"postern", METRICS_COMMAND, NULL},
                              (int[]){-1, -1, -1, server->listener, ends[1]});
    fd_close(&ends[1]);
    if (pid < 0) {
        fd_close(&ends[0]);
        return error_system(error, "cannot start the process that serves --metrics");
    }
    server->pid = pid;
    ev_io_set(&server->request, ends[0], EV_READ);
    ev_io_start(server->supervisor->loop, &server->request);
    return true;
}

static void on_restart(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct metrics_server *server = CONTAINER_OF(timer, struct metrics_server, restart);
    struct error error;
    if (server->pid && waitpid(server->pid, NULL, WNOHANG) == 0)
        return;
    server->pid = 0;
    if (start_process(server, &error))
        ev_timer_stop(loop, timer);
    else
        warn_nonblock("%s", error.message);
}

bool metrics_server_start(struct metrics_server *server, struct supervisor *supervisor,
                          int listener, struct error *error)
{
    *server = (struct metrics_server){.supervisor = supervisor, .listener = listener};
    ev_io_init(&server->request, on_request, -1, EV_READ);
    ev_timer_init(&server->restart, on_restart, 0, RESTART_SECONDS);
    return start_process(server, error);
}

void metrics_server_stop(struct metrics_server *server)
{
    if (!server->supervisor)
        return;
    end_process(server);
    while (server->pid && waitpid(server->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    ev_timer_stop(server->supervisor->loop, &server->restart);
    fd_close(&server->listener);
}
