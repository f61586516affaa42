#include "monitor/happy_eyeballs.h"

#include "base/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#define STAGGER_SECONDS 0.25

void happy_eyeballs_start(struct happy_eyeballs *race, const struct dns_result *result,
                          uint16_t port, bool speaks_first, struct socket_watcher *watcher,
                          struct task *owner)
{
    INVARIANT(result->count <= ANSWER_ADDRESSES_MAX);
    *race = (struct happy_eyeballs){.owner = owner,
                                    .watcher = watcher,
                                    .count = result->count,
                                    .port = port,
                                    .speaks_first = speaks_first};
    memcpy(race->addresses, result->addresses, race->count * sizeof *race->addresses);
    deadline_init(&race->stagger, owner);
}

static void attempt_close(struct connect_attempt *attempt)
{
    if (!attempt->open)
        return;
    socket_watch_stop(&attempt->watch);
    fd_close(&attempt->fd);
    attempt->open = false;
}

void happy_eyeballs_end(struct happy_eyeballs *race)
{
    for (size_t i = 0; i < ATTEMPTS_MAX; i++)
        attempt_close(&race->attempts[i]);
    if (race->owner)
        deadline_stop(&race->stagger);
}

/* That this host has no route for one family says less than anything that an origin did. */
static void note_failure(struct happy_eyeballs *race, int error)
{
    if (!race->error || (error != ENETUNREACH && error != EAFNOSUPPORT && error != EADDRNOTAVAIL))
        race->error = error;
    race->stagger.passed = true;
}

/* The only call that reaches an origin. Repeated on the same socket, it returns the state. */
static int attempt_connect(const struct happy_eyeballs *race, const struct connect_attempt *attempt)
{
    struct sockaddr_storage storage;
    struct endpoint endpoint = {race->addresses[attempt->index], race->port};
    socklen_t size = endpoint_to_socket(&endpoint, &storage);
    if (connect(attempt->fd, (struct sockaddr *)&storage, size) == 0)
        return 0;
    return errno == EISCONN ? 0 : errno == EALREADY || errno == EINTR ? EINPROGRESS : errno;
}

static struct connect_attempt *free_attempt(struct happy_eyeballs *race)
{
    struct connect_attempt *attempts = race->attempts;
    size_t oldest = 0;
    for (size_t i = 0; i < ATTEMPTS_MAX; i++) {
        if (!attempts[i].open)
            return &attempts[i];
        if (attempts[i].index < attempts[oldest].index)
            oldest = i;
    }
    /* The first address may only be slow, so it is never the one to give way. */
    struct connect_attempt *next = &attempts[(oldest + 1) % ATTEMPTS_MAX];
    struct connect_attempt *other = &attempts[(oldest + 2) % ATTEMPTS_MAX];
    struct connect_attempt *chosen = next->index < other->index ? next : other;
    attempt_close(chosen);
    return chosen;
}

static void begin_next(struct happy_eyeballs *race)
{
    const int off = 0;
    struct connect_attempt *attempt = free_attempt(race);
    attempt->index = race->started++;
    int fd = socket(address_family(&race->addresses[attempt->index]),
                    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        note_failure(race, errno);
        return;
    }
    tcp_prepare_for_proxy(fd);
    if (race->speaks_first)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &off, sizeof off);
    attempt->fd = fd;
    attempt->open = true;
    race->stagger.passed = false;
    int error = attempt_connect(race, attempt);
    if (error && error != EINPROGRESS) {
        attempt_close(attempt);
        note_failure(race, error);
    }
}

static enum parse_result poll_attempts(struct happy_eyeballs *race, int *fd)
{
    enum parse_result result = PARSE_BAD;
    for (size_t i = 0; i < ATTEMPTS_MAX; i++) {
        struct connect_attempt *attempt = &race->attempts[i];
        if (!attempt->open)
            continue;
        int error = attempt->watch.watcher ? EINPROGRESS : attempt_connect(race, attempt);
        if (error == EINPROGRESS && !attempt->watch.watcher &&
            !socket_watch_start(&attempt->watch, race->watcher, attempt->fd, EPOLLOUT, race->owner))
            error = errno;
        if (error == EINPROGRESS) {
            result = PARSE_MORE;
        } else if (error) {
            attempt_close(attempt);
            note_failure(race, error);
        } else {
            race->winner = attempt->index;
            *fd = fd_take(&attempt->fd);
            attempt->open = false;
            happy_eyeballs_end(race);
            return PARSE_DONE;
        }
    }
    return result;
}

enum parse_result happy_eyeballs_step(struct happy_eyeballs *race, int *fd)
{
    size_t started = race->started;
    enum parse_result result = poll_attempts(race, fd);
    while (result != PARSE_DONE && race->started < race->count &&
           (result == PARSE_BAD || race->stagger.passed)) {
        begin_next(race);
        result = poll_attempts(race, fd);
    }
    if (result == PARSE_MORE && race->started > started && race->started < race->count)
        deadline_set(&race->stagger, STAGGER_SECONDS);
    return result;
}
