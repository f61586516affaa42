#include "supervisor/sandbox/counters.h"

#include "supervisor/json_util.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct counter {
    const char *name;
    size_t offset;
} counters[] = {
    {"flows", offsetof(struct ledger, flows)},
    {"lookups", offsetof(struct ledger, lookups)},
    {"requests", offsetof(struct ledger, requests)},
    {"packets", offsetof(struct ledger, packets)},
    {"allowed", offsetof(struct ledger, allowed)},
    {"audited", offsetof(struct ledger, audited)},
    {"denied", offsetof(struct ledger, denied)},
    {"bytes_out", offsetof(struct ledger, bytes_out)},
    {"bytes_in", offsetof(struct ledger, bytes_in)},
};

static uint64_t *counter_in(const struct ledger *ledger, const struct counter *counter)
{
    return (uint64_t *)(void *)((char *)ledger + counter->offset);
}

int ledger_open(const char *path, struct error *error)
{
    CLEANUP(fd_close)
    int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
                  : memfd_create("postern-ledger", MFD_CLOEXEC);
    /*
     * The zeros are written out, because on a full disk a store to a hole in a mapped file would
     * kill the monitor.
     */
    static const char zeros[LEDGER_NAMES_OFFSET];
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size >= LEDGER_NAMES_OFFSET ||
        (size >= 0 && pwrite(fd, zeros, sizeof zeros, 0) == (ssize_t)sizeof zeros))
        return fd_take(&fd);
    error_system(error, "cannot make the sandbox's ledger%s%s", path ? " " : "", path ? path : "");
    return -1;
}

bool ledger_claim(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

/* A last line that the monitor is still writing has no end, and fake_ips_load passes over it. */
bool ledger_copy_names(int from, int to, struct error *error)
{
    char piece[16 * 1024];
    ssize_t got;
    for (off_t at = LEDGER_NAMES_OFFSET; (got = pread(from, piece, sizeof piece, at)) > 0;
         at += got)
        if (pwrite(to, piece, (size_t)got, at) != got)
            break;
    return got == 0 || error_system(error, "cannot copy the stand-in addresses");
}

struct ledger ledger_read(int fd)
{
    struct ledger ledger;
    return pread(fd, &ledger, sizeof ledger, 0) == (ssize_t)sizeof ledger ? ledger
                                                                          : (struct ledger){0};
}

void ledger_add(struct ledger *sum, const struct ledger *ledger)
{
    for (size_t i = 0; i < ARRAY_LENGTH(counters); i++)
        *counter_in(sum, &counters[i]) += *counter_in(ledger, &counters[i]);
    for (size_t i = 0; i < REASON_COUNT; i++)
        sum->denied_for[i] += ledger->denied_for[i];
    sum->flows_open += ledger->flows_open;
}

static json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)(count & INT64_MAX));
}

json_t *ledger_totals(const struct ledger *ledger)
{
    json_t *totals = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(counters); i++)
        json_put(&totals, counters[i].name, json_count(*counter_in(ledger, &counters[i])));
    json_t *reasons = json_object();
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (ledger->denied_for[reason])
            json_put(&reasons, reason_name(reason), json_count(ledger->denied_for[reason]));
    json_put(&totals, "denied_for", reasons);
    return totals;
}
