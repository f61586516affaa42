#include "monitor/happy_eyeballs.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#define STAGGER_SECONDS 0.25

void happy_eyeballs_start(struct happy_eyeballs *race, const struct answer *answer, uint16_t port,
                          bool speaks_first, struct task *owner, struct socket_count *sockets)
{
    INVARIANT(answer->count <= ANSWER_ADDRESSES_MAX);
    *race = (struct happy_eyeballs){.owner = owner,
                                    .sockets = sockets,
                                    .count = answer->count,
                                    .port = port,
                                    .speaks_first = speaks_first};
    memcpy(race->addresses, answer->addresses, race->count * sizeof *race->addresses);
    deadline_init(&race->stagger, owner);
}

void happy_eyeballs_end(struct happy_eyeballs *race)
{
    for (size_t i = 0; i < RACE_ATTEMPTS_MAX; i++)
        conn_close(&race->attempts[i].conn, false);
    if (race->owner)
        deadline_stop(&race->stagger);
}

/* That this host has no route for one family says less than anything that an origin did. */
static void race_note_failure(struct happy_eyeballs *race, int error)
{
    if (!race->error || (error != ENETUNREACH && error != EAFNOSUPPORT && error != EADDRNOTAVAIL))
        race->error = error;
    race->stagger.passed = true;
}

/* The only call that reaches an origin. Repeated on the same socket, it tells how things stand. */
static int race_connect(const struct happy_eyeballs *race, size_t slot)
{
    struct sockaddr_storage storage;
    struct endpoint endpoint = {race->addresses[race->attempts[slot].index], race->port};
    socklen_t size = endpoint_to_socket(&endpoint, &storage);
    if (connect(race->attempts[slot].conn.io.fd, (struct sockaddr *)&storage, size) == 0)
        return 0;
    return errno == EISCONN ? 0 : errno == EALREADY || errno == EINTR ? EINPROGRESS : errno;
}

static size_t race_free_slot(struct happy_eyeballs *race)
{
    size_t oldest = 0;
    for (size_t i = 0; i < RACE_ATTEMPTS_MAX; i++) {
        if (!conn_is_open(&race->attempts[i].conn))
            return i;
        if (race->attempts[i].index < race->attempts[oldest].index)
            oldest = i;
    }
    /* The first address may only be slow, so it is never the one to give way. */
    size_t next = (oldest + 1) % RACE_ATTEMPTS_MAX;
    size_t other = (oldest + 2) % RACE_ATTEMPTS_MAX;
    size_t slot = race->attempts[next].index < race->attempts[other].index ? next : other;
    conn_close(&race->attempts[slot].conn, false);
    return slot;
}

static void race_begin_next(struct happy_eyeballs *race)
{
    const int on = 1, off = 0;
    size_t index = race->started++;
    size_t slot = race_free_slot(race);
    int fd = socket(address_family(&race->addresses[index]),
                    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        race_note_failure(race, errno);
        return;
    }
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (race->speaks_first)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &off, sizeof off);
    conn_open(&race->attempts[slot].conn, fd, race->owner, race->sockets);
    race->attempts[slot].index = index;
    race->stagger.passed = false;
    int error = race_connect(race, slot);
    if (error && error != EINPROGRESS) {
        conn_close(&race->attempts[slot].conn, false);
        race_note_failure(race, error);
    }
}

static enum parse_result race_poll(struct happy_eyeballs *race, struct conn *won)
{
    enum parse_result result = PARSE_BAD;
    for (size_t i = 0; i < RACE_ATTEMPTS_MAX; i++) {
        struct conn *conn = &race->attempts[i].conn;
        if (!conn_is_open(conn))
            continue;
        int error = conn->blocked ? EINPROGRESS : race_connect(race, i);
        if (error == EINPROGRESS) {
            conn_await_writable(conn);
            result = PARSE_MORE;
        } else if (error) {
            conn_close(conn, false);
            race_note_failure(race, error);
        } else {
            race->winner = race->attempts[i].index;
            conn_move(won, conn, race->owner);
            happy_eyeballs_end(race);
            return PARSE_DONE;
        }
    }
    return result;
}

enum parse_result happy_eyeballs_step(struct happy_eyeballs *race, struct conn *won)
{
    size_t started = race->started;
    enum parse_result result = race_poll(race, won);
    while (result != PARSE_DONE && race->started < race->count &&
           (result == PARSE_BAD || race->stagger.passed)) {
        race_begin_next(race);
        result = race_poll(race, won);
    }
    if (result == PARSE_MORE && race->started > started && race->started < race->count)
        deadline_set(&race->stagger, STAGGER_SECONDS);
    return result;
}
