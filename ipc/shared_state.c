#include "ipc/shared_state.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int shared_state_create(size_t size, struct error *error)
{
    CLEANUP(fd_close) int fd = memfd_create("postern-state", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return fd_take(&fd);
    error_system(error, "cannot make a memory file");
    return -1;
}

void *shared_state_map(int fd, size_t size, struct error *error)
{
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED)
        return mapped;
    error_system(error, "cannot map a file of counters");
    return NULL;
}

void ledger_take_traffic(struct ledger *ledger, const struct traffic_counters *traffic)
{
    ledger->flows = traffic->flows;
    ledger->flows_open = traffic->flows_open;
    ledger->bytes_out = traffic->bytes_out;
    ledger->bytes_in = traffic->bytes_in;
    ledger->last_request = traffic->last_request;
}
