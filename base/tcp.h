#pragma once

/* Bytes that may wait in a socket, not yet sent, before it takes no more. */
#define TCP_UNSENT_MAX (128 * 1024)

/*
 * Sets the options of every TCP socket that a proxy gets; accepted sockets inherit them. It sends
 * without delay, and queues little. Closing it resets the connection and drops what is queued, so a
 * proxy that is killed sends nothing more. To close it cleanly, clear SO_LINGER first. A proxy that
 * was taken over can do that too, and what it had queued then still leaves after it is killed.
 */
void tcp_prepare_for_proxy(int fd);
