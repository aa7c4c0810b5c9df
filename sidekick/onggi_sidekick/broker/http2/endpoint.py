"""Our end of one HTTP/2 connection: h2, with the limits and the graceful GOAWAY that it lacks.

We cut the frames ourselves and give h2 one at a time. Otherwise it would buffer a frame of 16 MiB
before refusing it, and would drop every open stream at a GOAWAY.
"""

from collections.abc import Iterable
from typing import Any

import hpack
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import ConnectionTerminated, Event
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings
from hyperframe.frame import (
    FRAME_MAX_LEN,
    ContinuationFrame,
    Frame,
    GoAwayFrame,
    HeadersFrame,
    PushPromiseFrame,
    SettingsFrame,
)

from onggi_sidekick.inspect.gate import MAX_HEAD_BYTES

_PREFACE_BYTES, _FRAME_HEADER_BYTES, _SHORTEST_GOAWAY = 24, 9, 8
_MAX_SETTINGS = 64
# Each stream's own window bounds memory. A narrow one here would let one stall stop them all.
_CONNECTION_WINDOW = 2**30


class ViolationError(Exception):
    """A peer broke the protocol or a limit. Unlike h2's errors, this quotes none of its bytes."""

    def __init__(self, code: int) -> None:
        self.code = code


class _Encoder(hpack.Encoder):
    def encode(self, headers: Iterable[Any], huffman: bool = False) -> bytes:
        # hpack's Huffman coding takes quadratic time, which is seconds for the longest header.
        return super().encode(headers, huffman)

    @property
    def header_table_size(self) -> int:
        return self.header_table.maxsize

    @header_table_size.setter
    def header_table_size(self, size: int) -> None:
        # A peer may offer gigabytes, and may change its mind without end. We only ever shrink.
        if size < self.header_table.maxsize:
            self.header_table.maxsize, self.table_size_changes = size, [size]


class _Connection(H2Connection):
    MAX_CLOSED_STREAMS = 1024  # The default takes megabytes on a long-lived connection.


class Endpoint:
    def __init__(self, *, faces_host: bool) -> None:
        # The client judges the host's headers for itself, as it would without us.
        self.http = _Connection(
            H2Configuration(
                client_side=faces_host,
                validate_inbound_headers=not faces_host,
                validate_outbound_headers=False,
            )
        )
        self.http.encoder = _Encoder()
        self.http.decoder.max_header_list_size = MAX_HEAD_BYTES
        # h2 is given no limit on streams, since it would end the connection for one too many.
        self.http.local_settings = Settings(
            faces_host,
            {SettingCodes.ENABLE_PUSH: 0, SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES},
        )
        self.http.initiate_connection()
        self.http.increment_flow_control_window(_CONNECTION_WINDOW)
        self._unread, self._unsent = bytearray(), bytearray()
        self._preface_left = 0 if faces_host else _PREFACE_BYTES
        self._head_bytes = 0
        self._is_broken = False  # After an error, h2 refuses to send anything.

    def receive(self, data: bytes) -> None:
        self._unread += data

    def discard_input(self) -> None:
        self._unread.clear()

    def next_events(self) -> list[Event] | None:
        """Returns the next frame's events, or None until it is whole. Raises ViolationError."""
        if self._preface_left and self._unread:
            part = self._take(self._preface_left)
            self._preface_left -= len(part)
            return self._parse(part)
        if len(self._unread) < _FRAME_HEADER_BYTES:
            return None
        length, kind = int.from_bytes(self._unread[:3]), self._unread[3]
        if length > FRAME_MAX_LEN or (kind == GoAwayFrame.type and length < _SHORTEST_GOAWAY):
            raise ViolationError(ErrorCodes.FRAME_SIZE_ERROR)
        if len(self._unread) < _FRAME_HEADER_BYTES + length:
            return None
        frame = self._take(_FRAME_HEADER_BYTES + length)
        if kind == GoAwayFrame.type:
            return [_farewell(frame[_FRAME_HEADER_BYTES:])]
        if kind in (HeadersFrame.type, PushPromiseFrame.type, ContinuationFrame.type):
            self._head_bytes = length + (self._head_bytes if kind == ContinuationFrame.type else 0)
        if self._head_bytes > MAX_HEAD_BYTES or len(self.http.remote_settings) > _MAX_SETTINGS:
            raise ViolationError(ErrorCodes.ENHANCE_YOUR_CALM)
        return self._parse(frame)

    def limit_streams(self, count: int) -> None:
        self._send(SettingsFrame(settings={SettingCodes.MAX_CONCURRENT_STREAMS: count}))

    def go_away(self, last_stream: int, code: int) -> None:
        self._send(GoAwayFrame(last_stream_id=last_stream, error_code=code))

    def is_open(self, stream_id: int) -> bool:
        stream = self.http.streams.get(stream_id)
        return stream is not None and stream.open and not self._is_broken

    def reset(self, stream_id: int, code: int) -> None:
        if self.is_open(stream_id):
            self.http.reset_stream(stream_id, code)

    def ignore_length(self, stream_id: int) -> None:
        """h2 would end the connection if an upload stopped short, as curl's does after an error."""
        self.http.streams[stream_id]._expected_content_length = None

    def backlog(self) -> int:
        self._unsent += self.http.data_to_send()
        return len(self._unsent)

    def take_output(self) -> bytes:
        data, self._unsent = bytes(self._unsent) + self.http.data_to_send(), bytearray()
        return data

    def _parse(self, data: bytes) -> list[Event]:
        self.backlog()
        try:
            events = self.http.receive_data(data)
        except ProtocolError as error:
            self._is_broken = True
            self.http.clear_outbound_data_buffer()  # The relay sends its own GOAWAY.
            raise ViolationError(error.error_code) from None
        if self.http.inbound_flow_control_window < _CONNECTION_WINDOW // 2:
            self.http.increment_flow_control_window(_CONNECTION_WINDOW // 2)
        return events

    def _send(self, frame: Frame) -> None:
        self._unsent += self.http.data_to_send() + frame.serialize()

    def _take(self, count: int) -> bytes:
        part = bytes(self._unread[:count])
        del self._unread[:count]
        return part


def _farewell(body: bytes) -> ConnectionTerminated:
    """Reads a GOAWAY. Its debugging text is left out, since that may quote a secret."""
    event = ConnectionTerminated()
    event.last_stream_id = int.from_bytes(body[:4]) & H2Connection.HIGHEST_ALLOWED_STREAM_ID
    event.error_code = int.from_bytes(body[4:8])
    return event
