"""An Origin's HTTP/2. It answers a connection's streams one at a time, in order."""

import collections

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings

from .request import Request

_WINDOW = 1 << 20


def requests(peer):
    session = _Session(peer)
    while True:
        while not session.waiting:
            session.receive()
        yield session.waiting.popleft()


class _Session:
    def __init__(self, peer):
        self.peer, self.waiting, self._streams = peer, collections.deque(), {}
        self.h2 = h2.connection.H2Connection(
            h2.config.H2Configuration(
                client_side=False, header_encoding="latin-1", normalize_outbound_headers=False,
                validate_outbound_headers=False))
        self.h2.initiate_connection()
        self.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW})
        self.do(self.h2.increment_flow_control_window, 16 * _WINDOW)

    def do(self, action, *arguments, **options):
        try:
            result = action(*arguments, **options)
        except h2.exceptions.H2Error as error:
            raise ConnectionAbortedError(repr(error)) from error
        if pending := self.h2.data_to_send():
            self.peer.sendall(pending)
        return result

    def receive(self):
        data = self.peer.recv()
        if not data:
            raise ConnectionAbortedError("the client has gone")
        for event in self.do(self.h2.receive_data, data):
            if isinstance(event, h2.events.RequestReceived):
                self._streams[event.stream_id] = Http2Request(self, event)
                self.waiting.append(self._streams[event.stream_id])
            elif request := self._streams.get(getattr(event, "stream_id", None)):
                request.events.append(event)


def _fields(headers):
    return [(name.lower(), str(value)) for name, value in (headers or {}).items()]


class Http2Request(Request):
    def __init__(self, session, event):
        pseudo = dict(event.headers)
        super().__init__(session.peer, pseudo[":method"], pseudo[":path"], [
            ("host" if name == ":authority" else name, value)
            for name, value in event.headers if name == ":authority" or name[0] != ":"])
        self._session, self._h2, self._id = session, session.h2, event.stream_id
        self.events = collections.deque()

    def pieces(self):
        while True:
            while not self.events:
                self._session.receive()
            event = self.events.popleft()
            if isinstance(event, h2.events.DataReceived):
                yield event.data
                self._session.do(
                    self._h2.acknowledge_received_data, event.flow_controlled_length, self._id)
            elif isinstance(event, h2.events.TrailersReceived):
                self.trailers = dict(event.headers)
            elif isinstance(event, h2.events.StreamReset):
                raise ConnectionAbortedError("the body was cut short")
            elif isinstance(event, h2.events.StreamEnded):
                return

    def begin(self, status=200, headers=None):
        self._session.do(
            self._h2.send_headers, self._id, [(":status", str(status))] + _fields(headers))

    inform = begin

    def write(self, data):
        data = memoryview(data)
        while data:
            window = self._session.do(self._h2.local_flow_control_window, self._id)
            if size := min(window, self._h2.max_outbound_frame_size):
                self._session.do(self._h2.send_data, self._id, bytes(data[:size]))
                data = data[size:]
            else:
                self._session.receive()

    def end(self, trailers=None):
        if trailers:
            self._session.do(self._h2.send_headers, self._id, _fields(trailers), end_stream=True)
        else:
            self._session.do(self._h2.end_stream, self._id)

    def reset(self, code):
        self._session.do(self._h2.reset_stream, self._id, code)

    def change_setting(self, name, value):
        """Returns once the client has acknowledged the setting."""
        code = h2.settings.SettingCodes[name]
        self._session.do(self._h2.update_settings, {code: value})
        while self._h2.local_settings[code] != value:
            self._session.receive()

    def go_away(self):
        """Sends a GOAWAY that leaves this stream out, and reads until the client has left."""
        last = max(self._id - 2, 0)
        self.peer.sendall(b"\0\0\x08\7" + bytes(5) + last.to_bytes(4, "big") + bytes(4))
        self.peer.drain()
