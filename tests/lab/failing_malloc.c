/* Preloaded into Postern, makes allocations fail as lab/faults.py says through a shared file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef LIBRARY /* this library's path */
#define LIBRARY ""
#endif

static struct plan {
    _Atomic int64_t pid;    /* whose allocations count: 0 for nobody's, -1 for every process's */
    _Atomic int64_t first;  /* the first one to fail, counting from 1 */
    _Atomic int64_t period; /* and then every so many, unless 0 */
    _Atomic int64_t made, failed;
} * plan;

__attribute__((constructor)) static void plan_map(void)
{
    if (strncmp(program_invocation_short_name, "postern", strlen("postern")) != 0)
        return;
    int fd = open(LIBRARY ".plan", O_RDWR | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    plan = mapped;
}

/* libseccomp 2.5 crashes in seccomp_load when an allocation fails. Nothing then starts. */
static bool is_spared(const void *caller)
{
    Dl_info found;
    return dladdr(caller, &found) && strstr(found.dli_fname, "libseccomp");
}

static bool must_fail(const void *caller)
{
    int64_t pid = plan ? plan->pid : 0;
    if (pid == 0 || (pid > 0 && pid != getpid()))
        return false;
    int64_t since = ++plan->made - plan->first;
    int64_t period = plan->period;
    if (since < 0 || (since > 0 && (period == 0 || since % period != 0)) || is_spared(caller))
        return false;
    plan->failed++;
    errno = ENOMEM;
    return true;
}

/* What comes next is the C library's function, or a sanitizer's. */
void *malloc(size_t size)
{
    static void *(*next)(size_t);
    next = next ? next : dlsym(RTLD_NEXT, "malloc");
    return must_fail(__builtin_return_address(0)) ? NULL : next(size);
}

void *calloc(size_t nmemb, size_t size)
{
    static void *(*next)(size_t, size_t);
    next = next ? next : dlsym(RTLD_NEXT, "calloc");
    return must_fail(__builtin_return_address(0)) ? NULL : next(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    static void *(*next)(void *, size_t);
    next = next ? next : dlsym(RTLD_NEXT, "realloc");
    return size && must_fail(__builtin_return_address(0)) ? NULL : next(ptr, size);
}
