/* Confines a process of Postern's own that will read outside bytes. It cannot be undone. */
#pragma once

#include "netns-setup/confine_seccomp.h"

#include <sys/resource.h>

/* Builds that check for leaks or count lines must reach files, and more calls, as they exit. */
#if defined(__SANITIZE_ADDRESS__) || defined(POSTERN_COVERAGE)
#define CONFINE_INSTRUMENTED true
#else
#define CONFINE_INSTRUMENTED false
#endif

struct confinement {
    const int *kept_fds; /* every other descriptor but stderr is closed */
    size_t kept_count;
    /* System calls beside those for memory, and for waiting for, reading and writing descriptors.
     */
    const struct call_rule *calls;
    size_t call_count;
    bool outlives_parent; /* otherwise it is killed when the thread that started it ends */
};

/*
 * Call it with one thread. The process leaves the terminal's session, ignores SIGPIPE and SIGXFSZ,
 * becomes nobody or enters an empty user namespace, loses all capabilities and file access, cannot
 * be traced or dumped, and is killed by any other system call. On failure it must exit.
 */
MUST_USE bool confine_process(const struct confinement *confinement, struct error *error);
/* Sets the soft and the hard limit to `most`, unless the hard limit is lower already. */
MUST_USE bool confine_lower_limit(int resource, rlim_t most, struct error *error);
