/*
 * Preloaded, adds seconds to the wall clock and to the boot clock. The file $SHIFTED_CLOCK holds
 * the two numbers, and may change while the process runs.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shifts;

__attribute__((constructor)) static void map_shifts(void)
{
    const char *path = getenv("SHIFTED_CLOCK");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    void *mapped = mmap(NULL, 2 * sizeof *shifts, PROT_READ, MAP_SHARED, fd, 0);
    shifts = mapped == MAP_FAILED ? NULL : mapped;
    close(fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && shifts && (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME))
        now->tv_sec += shifts[clock == CLOCK_BOOTTIME];
    return result;
}
