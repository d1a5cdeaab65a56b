"""Ends connections that stall. Uvicorn times out only those that are idle between two requests."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from farm.serving import limits


class ImpatientProtocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline, self._unsent = self.loop.time() + limits.STALL_SECONDS, 0
        self._watch = self.loop.call_later(1, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Bytes buy time, so a client that drips them runs out of it."""
        now = self.loop.time()
        self._deadline = min(self._deadline + len(data) / limits.LEAST_BYTES_A_SECOND, now + limits.STALL_SECONDS)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._deadline = self.loop.time() + limits.STALL_SECONDS
        super().on_response_complete()

    def shutdown(self) -> None:
        """A request that has not arrived whole was never accepted."""
        if self.cycle is not None and self.cycle.more_body:
            self.transport.abort()
        else:
            super().shutdown()

    def _look(self) -> None:
        cycle, now, unsent = self.cycle, self.loop.time(), self.transport.get_write_buffer_size()
        is_at_work = cycle is not None and not (cycle.response_complete or cycle.more_body or unsent)
        if is_at_work or abs(self._unsent - unsent) >= limits.LEAST_BYTES_A_SECOND:
            self._deadline = now + limits.STALL_SECONDS
        self._unsent = unsent
        if now > self._deadline:
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(1, self._look)
