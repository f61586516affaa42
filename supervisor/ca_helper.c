#include "supervisor/ca_helper.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void ca_helper_main(const struct ca_helper *ca_helper, int ends[2])
{
    struct error error;
    fd_close(&ends[0]);
    struct ca *authority = ca_helper->source(ca_helper->certs, ca_helper->folder, &error);
    bool sent = authority && file_write_fd(ends[1], ca_helper->certs->ca_export(authority));
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}

void ca_helper_begin(struct ca_helper *ca_helper, const struct certs_module *certs,
                     authority_source *source, const char *folder)
{
    *ca_helper = (struct ca_helper){.certs = certs, .source = source, .folder = folder};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        ca_helper_main(ca_helper, ends);
    if (pid > 0) {
        ca_helper->pid = pid;
        ca_helper->fd = fd_take(&ends[0]);
    }
    fd_close(&ends[0]);
    fd_close(&ends[1]);
}

struct ca *ca_helper_finish(struct ca_helper *ca_helper, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer exported = BUFFER(CA_EXPORT_MAX);
    bool arrived = ca_helper->pid && file_read_fd(ca_helper->fd, &exported, error);
    return ca_helper_close(ca_helper) && arrived
               ? ca_helper->certs->ca_import(buffer_text(&exported), error)
               : ca_helper->source(ca_helper->certs, ca_helper->folder, error);
}

bool ca_helper_close(struct ca_helper *ca_helper)
{
    if (!ca_helper->pid)
        return false;
    int status = -1;
    fd_close(&ca_helper->fd);
    while (waitpid(ca_helper->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    ca_helper->pid = 0;
    return status == 0;
}
