#include "supervisor/run/minting.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The text is shorter than PIPE_BUF, so it arrives whole or not at all. */
static _Noreturn void mint(int fd)
{
    struct error error;
    struct authority *authority = authority_make(&error);
    _exit(authority && file_write_fd(fd, authority_export(authority)) ? EXIT_SUCCESS
                                                                      : EXIT_FAILURE);
}

void minting_begin(struct minting *minting)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        mint(ends[1]);
    if (pid > 0)
        *minting = (struct minting){pid, fd_take(&ends[0])};
    fd_close(&ends[0]);
    fd_close(&ends[1]);
}

struct authority *minting_finish(struct minting *minting, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer exported = BUFFER(AUTHORITY_EXPORT_MAX);
    bool arrived =
        minting->pid && file_read_fd(minting->fd, &exported, error) && buffer_length(&exported) > 0;
    minting_close(minting);
    return arrived ? authority_import(buffer_text(&exported), error) : authority_make(error);
}

void minting_close(struct minting *minting)
{
    if (!minting->pid)
        return;
    fd_close(&minting->fd);
    while (waitpid(minting->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    minting->pid = 0;
}
