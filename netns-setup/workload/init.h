/* PID 1 of the workload's namespace. */
#pragma once

#include "netns-setup/workload/userns.h"
#include "netns-setup/workload/workload.h"

struct init_inputs {
    const struct workload_spec *spec;
    const struct identity *identity;
    int supervisor;     /* for messages */
    int launch;         /* the memory file, complete at MESSAGE_START */
    int socket_listing; /* the host's /proc/net/unix */
};

/* Call in the new process, with every signal blocked. */
_Noreturn void init_main(const struct init_inputs *inputs);
