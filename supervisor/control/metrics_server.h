/*
 * --metrics. Anyone may connect to that port, so a confined process parses its requests. All that
 * this process can ask of the supervisor is one of two fixed bytes.
 */
#pragma once

#include "supervisor/sandbox/supervisor.h"

#define METRICS_COMMAND "metrics-server"

/* A zeroed server is stopped. */
struct metrics_server {
    struct supervisor *supervisor;
    int listener;
    pid_t pid;     /* 0 once the process has been reaped */
    ev_io request; /* a socket pair */
    ev_timer restart;
};

/*
 * Takes `listener`. Call metrics_server_stop even after a failure. If the process exits, it is
 * restarted.
 */
MUST_USE bool metrics_server_start(struct metrics_server *server, struct supervisor *supervisor,
                                   int listener, struct error *error);
void metrics_server_stop(struct metrics_server *server);

/* The main function of the confined process. Returns its exit status. */
int metrics_server_main(void);
