#include "bench/tools/sockets.h"

#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#define PIECE_SIZE ((size_t)256 * 1024)

struct sockaddr_in socket_address(const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure)
        errx(1, "cannot look up %s: %s", host, gai_strerror(failure));
    struct sockaddr_in address;
    memcpy(&address, found->ai_addr, sizeof address);
    freeaddrinfo(found);
    return address;
}

void socket_no_delay(int fd)
{
    const int on = 1;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0)
        err(1, "cannot make a socket");
}

int socket_listen(struct sockaddr_in address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    socket_no_delay(fd);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0)
        err(1, "cannot listen");
    return fd;
}

int socket_dial(struct sockaddr_in address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    socket_no_delay(fd);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "cannot connect");
    return fd;
}

bool socket_send(int fd, const void *bytes, size_t size)
{
    return send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

bool socket_receive(int fd, void *bytes, size_t size)
{
    return recv(fd, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

bool socket_send_filler(int fd, uint64_t size)
{
    static char zeros[PIECE_SIZE];
    for (size_t piece; (piece = size_min(size, PIECE_SIZE)); size -= piece)
        if (!socket_send(fd, zeros, piece))
            return false;
    return true;
}

bool socket_receive_filler(int fd, uint64_t size)
{
    char space[PIECE_SIZE];
    for (size_t piece; (piece = size_min(size, PIECE_SIZE)); size -= piece)
        if (!socket_receive(fd, space, piece))
            return false;
    return true;
}
