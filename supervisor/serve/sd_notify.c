#include "supervisor/serve/sd_notify.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

void notify_service_manager(const char *state)
{
    struct text path = text_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (path.length == 0 || path.length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path.data, path.length);
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.length)) < 0)
        warn_user("cannot tell the service manager %s: %s", state, strerror(errno));
}
