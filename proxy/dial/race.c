#include "proxy/dial/race.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#define STAGGER_SECONDS 0.25

void race_start(struct race *race, const struct answer *answer, uint16_t port, bool speaks_first,
                struct task *owner, struct socket_count *sockets)
{
    INVARIANT(answer->count <= ANSWER_ADDRESSES_MAX);
    *race = (struct race){.owner = owner,
                          .sockets = sockets,
                          .count = answer->count,
                          .port = port,
                          .speaks_first = speaks_first};
    memcpy(race->addresses, answer->addresses, race->count * sizeof *race->addresses);
    deadline_init(&race->stagger, owner);
}

void race_end(struct race *race)
{
    for (size_t i = 0; i < RACE_ATTEMPTS_MAX; i++)
        link_close(&race->attempts[i].link, false);
    if (race->owner)
        deadline_stop(&race->stagger);
}

/* That this host has no route for one family says less than anything that an origin did. */
static void race_note_failure(struct race *race, int error)
{
    if (!race->error || (error != ENETUNREACH && error != EAFNOSUPPORT && error != EADDRNOTAVAIL))
        race->error = error;
    race->stagger.passed = true;
}

/* The only call that reaches an origin. Repeated on the same socket, it tells how things stand. */
static int race_connect(const struct race *race, size_t slot)
{
    struct sockaddr_storage storage;
    struct endpoint endpoint = {race->addresses[race->attempts[slot].index], race->port};
    socklen_t size = endpoint_to_socket(&endpoint, &storage);
    if (connect(race->attempts[slot].link.io.fd, (struct sockaddr *)&storage, size) == 0)
        return 0;
    return errno == EISCONN ? 0 : errno == EALREADY || errno == EINTR ? EINPROGRESS : errno;
}

static size_t race_free_slot(struct race *race)
{
    size_t oldest = 0;
    for (size_t i = 0; i < RACE_ATTEMPTS_MAX; i++) {
        if (!link_is_open(&race->attempts[i].link))
            return i;
        if (race->attempts[i].index < race->attempts[oldest].index)
            oldest = i;
    }
    /* The first address may only be slow, so it is never the one to give way. */
    size_t next = (oldest + 1) % RACE_ATTEMPTS_MAX;
    size_t other = (oldest + 2) % RACE_ATTEMPTS_MAX;
    size_t slot = race->attempts[next].index < race->attempts[other].index ? next : other;
    link_close(&race->attempts[slot].link, false);
    return slot;
}

static void race_begin_next(struct race *race)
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
    link_open(&race->attempts[slot].link, fd, race->owner, race->sockets);
    race->attempts[slot].index = index;
    race->stagger.passed = false;
    int error = race_connect(race, slot);
    if (error && error != EINPROGRESS) {
        link_close(&race->attempts[slot].link, false);
        race_note_failure(race, error);
    }
}

static enum parse_result race_poll(struct race *race, struct link *won)
{
    enum parse_result result = PARSE_BAD;
    for (size_t i = 0; i < RACE_ATTEMPTS_MAX; i++) {
        struct link *link = &race->attempts[i].link;
        if (!link_is_open(link))
            continue;
        int error = link->blocked ? EINPROGRESS : race_connect(race, i);
        if (error == EINPROGRESS) {
            link_await_writable(link);
            result = PARSE_MORE;
        } else if (error) {
            link_close(link, false);
            race_note_failure(race, error);
        } else {
            race->winner = race->attempts[i].index;
            link_move(won, link, race->owner);
            race_end(race);
            return PARSE_DONE;
        }
    }
    return result;
}

enum parse_result race_step(struct race *race, struct link *won)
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
