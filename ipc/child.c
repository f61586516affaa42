#include "ipc/child.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

bool child_check_start(int argc, char **argv, struct error *error)
{
    int type = 0;
    socklen_t size = sizeof type;
    if (argc != 2 || getsockopt(SUPERVISOR_CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &size) != 0 ||
        type != SOCK_SEQPACKET)
        return error_set(error,
                         "this program is Postern's own; use 'postern run' or 'postern serve'");
    if (strcmp(argv[1], POSTERN_VERSION) != 0)
        return error_set(error,
                         "%s is version " POSTERN_VERSION ", but postern is %s; install both again",
                         argv[0], argv[1]);
    /* It was executed through a descriptor, whose number would be its name. */
    (void)prctl(PR_SET_NAME, argv[0], 0, 0, 0);
    return true;
}
