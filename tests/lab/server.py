"""TCP servers that run a function for each connection, and record what they receive."""

import contextlib
import io
import os
import select
import socket
import struct
import threading

RECORDED_BYTES = 1 << 20  # of each connection; the rest is only counted


class Peer(io.RawIOBase):
    """One accepted connection. Under TLS, `received` is the plaintext."""

    def __init__(self, connection):
        self.socket = connection
        self.address, self.port = connection.getsockname()[:2]
        self.received = bytearray()
        self.received_count = 0
        self.finished = False  # the handler has returned
        self.error = None  # the OSError that ended it, such as a reset

    def recv(self, size=65536):
        data = self.socket.recv(size)
        self.received += data[:RECORDED_BYTES - len(self.received)]
        self.received_count += len(data)
        return data

    def drain(self):
        """Reads until the client has no more to send."""
        while self.recv(1 << 20):
            pass

    def sendall(self, data):
        self.socket.sendall(data)

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self.recv(len(buffer))
        buffer[:len(data)] = data
        return len(data)


def echo(peer):
    while data := peer.recv():
        peer.sendall(data)


class Server:
    """Calls `handler(peer)` in a thread. `listeners` maps each socket to a TLS context or None."""

    def __init__(self, listeners, handler):
        self._listeners = listeners
        self._handler = handler
        self._connections = []
        self._lock = threading.Lock()
        self._stop = os.eventfd(0)
        self.address = next(iter(listeners)).getsockname()[0]
        for listener in listeners:
            listener.setblocking(False)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    @property
    def connections(self):
        """Every connection so far, even one that the kernel has only just completed."""
        self._accept_waiting()
        return list(self._connections)

    @property
    def received(self):
        return b"".join(peer.received for peer in self.connections)

    def close(self):
        os.eventfd_write(self._stop, 1)
        self._thread.join()
        os.close(self._stop)
        while self._listeners:
            self._listeners.popitem()[0].close()
        for peer in self._connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(peer.socket, socket.SHUT_RDWR)

    def _listen(self):
        poll = select.poll()
        for source in (self._stop, *self._listeners):
            poll.register(source, select.POLLIN)
        while self._stop not in dict(poll.poll()):
            self._accept_waiting()

    def _accept_waiting(self):
        with self._lock:
            for listener, context in self._listeners.items():
                with contextlib.suppress(BlockingIOError):
                    while True:
                        peer = Peer(listener.accept()[0])
                        self._connections.append(peer)
                        threading.Thread(
                            target=self._serve, args=(peer, context), daemon=True).start()

    def _serve(self, peer, context):
        try:
            peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if context:
                peer.socket = context.wrap_socket(peer.socket, server_side=True)
            self._handler(peer)
            if context:
                _send_close_notify(peer.socket)
        except OSError as error:
            peer.error = error
        finally:
            peer.socket.close()
            peer.finished = True


def _send_close_notify(connection):
    """Waits for room to send it, but not for the peer's own."""
    with contextlib.suppress(OSError, ValueError):
        room = select.poll()
        room.register(connection, select.POLLOUT)
        room.poll(2000)
        connection.setblocking(False)
        connection.unwrap()
