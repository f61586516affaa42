#pragma once

/* The unsent bytes that a socket accepts before it blocks. */
#define TCP_UNSENT_MAX (1024 * 1024)

/*
 * Sets the options of every TCP socket that a proxy gets; accepted sockets inherit them. The socket
 * sends without delay, and queues little. Closing it resets the connection and drops the queued
 * bytes, so a proxy that is killed sends nothing more. To close it cleanly, clear SO_LINGER first.
 * A compromised proxy can clear it too, and its queued bytes are then still sent after it is
 * killed.
 */
void tcp_prepare_for_proxy(int fd);
