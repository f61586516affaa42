/*
 * Preloaded into Postern, ends a child that allocates after it was forked beside another thread.
 * POSIX forbids that, and under AddressSanitizer the child now and then waits for ever for a lock.
 * A thread counts until it is joined, so the result does not depend on timing.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic int threads;
static bool forbidden;

static void on_fork_in_child(void)
{
    forbidden |= threads > 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    if (strcmp(program_invocation_short_name, "postern") != 0)
        return;
    unsetenv("LD_PRELOAD");
    pthread_atfork(NULL, NULL, on_fork_in_child);
}

int pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg)
{
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    threads++;
    return next(newthread, attr, start_routine, arg);
}

int pthread_join(pthread_t th, void **thread_return)
{
    __typeof__(pthread_join) *next = dlsym(RTLD_NEXT, "pthread_join");
    threads--;
    return next(th, thread_return);
}

static void check_allocation(void)
{
    if (!forbidden)
        return;
    forbidden = false;
    (void)fputs("allocated after a fork beside a thread\n", stderr);
    _exit(EXIT_FAILURE);
}

void *malloc(size_t size)
{
    static void *(*next)(size_t);
    next = next ? next : dlsym(RTLD_NEXT, "malloc");
    check_allocation();
    return next(size);
}

void *calloc(size_t nmemb, size_t size)
{
    static void *(*next)(size_t, size_t);
    next = next ? next : dlsym(RTLD_NEXT, "calloc");
    check_allocation();
    return next(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    static void *(*next)(void *, size_t);
    next = next ? next : dlsym(RTLD_NEXT, "realloc");
    check_allocation();
    return next(ptr, size);
}
