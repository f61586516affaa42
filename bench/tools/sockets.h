/* Blocking IPv4 sockets for the benchmark's tools. Any failure ends the process. */
#pragma once

#include "base/common.h"

#include <netinet/in.h>

struct sockaddr_in socket_address(const char *host, const char *port);
int socket_listen(struct sockaddr_in address);
int socket_dial(struct sockaddr_in address);
void socket_no_delay(int fd);

/* These return false if the peer ended first. */
MUST_USE bool socket_send(int fd, const void *bytes, size_t size);
MUST_USE bool socket_receive(int fd, void *bytes, size_t size);
MUST_USE bool socket_send_filler(int fd, uint64_t size);
MUST_USE bool socket_receive_filler(int fd, uint64_t size);
