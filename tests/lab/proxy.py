"""Proxies that put faults between one client and a real server."""

import asyncio
import contextlib
import json
import re
import ssl
import threading
from dataclasses import dataclass, field
from typing import Any, Callable, Coroutine

from .network import free_port

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


@dataclass
class Fault:
    """What happens to the requests whose "METHOD /path?query" matches; see HttpProxy.fault()."""

    match: str
    times: int | None = None
    delay: float = 0
    slow: float = 0
    hold: bool = False
    status: int = 0
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)
    cut: int | None = None
    hits: int = 0

    def clear(self) -> None:
        """Ends the fault, and lets held requests go on."""
        self.times = 0
        self.slow = 0
        self.hold = False
        self.cut = None

    def reply(self) -> bytes:
        body = self.body
        if body is None:
            body = json.dumps({"kind": "Status", "apiVersion": "v1", "status": "Failure",
                               "message": "injected fault", "code": self.status}).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.status} Injected\r\n{lines}\r\n".encode() + body


@dataclass(eq=False)
class _Link:
    """One client's connection, and ours to the server."""

    writers: list[Writer]
    dead: bool = False
    request: str = ""  # the latest
    answered: bool = False  # Its reply has begun; that of a watch, ended.
    fault: Fault = field(default_factory=lambda: Fault(""))  # of the latest request

    def abort(self) -> None:
        for writer in self.writers:
            writer.transport.abort()


class TcpProxy:
    """Passes bytes to a local port, so TLS and HTTP/2 go through untouched."""

    def __init__(self, target: int, scheme: str = "http") -> None:
        self.target = target
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{scheme}://{self.address}"
        self.connections = 0  # accepted so far
        self.bytes_to_client = 0
        self.edit_reply: Callable[[bytes], bytes] = lambda data: data  # each piece as it comes
        self._server_tls: ssl.SSLContext | None = None
        self._client_tls: ssl.SSLContext | None = None
        self._links: set[_Link] = set()
        self._swallowing = False
        self._listener: asyncio.AbstractServer | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def restore(self) -> None:
        """Serves new connections again. Those that were swallowed stay dead."""
        async def listen() -> None:
            self._swallowing = False
            self._listener = self._listener or await asyncio.start_server(
                self._serve, "127.0.0.1", self.port, ssl=self._server_tls)
        self._run(listen())

    def disconnect(self) -> None:
        """Breaks the open connections."""
        async def abort() -> None:
            for link in self._links:
                link.abort()
        self._run(abort())

    def refuse(self) -> None:
        """Breaks the open connections, and refuses new ones until restore()."""
        async def stop_listening() -> None:
            if self._listener:
                self._listener.close()
            self._listener = None
        self._run(stop_listening())
        self.disconnect()

    def blackhole(self) -> None:
        """Swallows all data on the open connections, and on new ones until restore()."""
        async def swallow() -> None:
            self._swallowing = True
            for link in self._links:
                link.dead = True
        self._run(swallow())

    def client_ports(self) -> list[int]:
        """The ports that the open connections come from."""
        return [link.writers[0].get_extra_info("peername")[1] for link in self._links.copy()]

    def latest_requests(self, answered: bool) -> list[str]:
        """Of the open connections that are idle, or of the others. Only an HttpProxy knows any."""
        return [link.request for link in self._links.copy()
                if link.request and link.answered == answered]

    def close(self) -> None:
        async def finish() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        self.refuse()
        self._run(finish())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, from_client: Reader, to_client: Writer) -> None:
        link = _Link([to_client], dead=self._swallowing)
        self._links.add(link)
        self.connections += 1
        with contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(
                "127.0.0.1", self.target, ssl=self._client_tls)
            link.writers.append(to_server)
            asking = asyncio.create_task(self._pass_requests(link, from_client, to_server))
            answering = asyncio.create_task(self._pass_replies(link, from_server, to_client))
            await asyncio.wait((asking, answering), return_when=asyncio.FIRST_COMPLETED)
            if link.dead:  # Not even the server's closing gets through.
                await asyncio.wait((asking,))
            asking.cancel()
            answering.cancel()
            await asyncio.gather(asking, answering, return_exceptions=True)
        for writer in link.writers:
            writer.close()
        self._links.discard(link)

    async def _pass_requests(self, link: _Link, source: Reader, sink: Writer) -> None:
        while data := await source.read(65536):
            if not link.dead:
                sink.write(data)
                await sink.drain()

    async def _pass_replies(self, link: _Link, source: Reader, sink: Writer) -> None:
        while data := await source.read(65536):
            if link.dead:
                continue
            if link.fault.slow:
                await asyncio.sleep(link.fault.slow)
            cut = link.fault.cut
            if cut is not None:
                head, gap, body = data.partition(b"\r\n\r\n")
                if re.search(rb"(?im)^content-length: *0\b", head):
                    return  # With no body to cut, the whole reply is lost.
                if not body:  # A quiet watch may have none for minutes, and is not to look dead.
                    sink.write(head + gap)
                    head, gap, body = b"", b"", await source.read(65536)
                cut = link.fault.cut  # It may have been cleared meanwhile.
                data = head + gap + (body if cut is None else body[:min(cut, len(body) - 1)])
            link.answered = "watch=true" not in link.request or data.endswith(b"0\r\n\r\n")
            self.bytes_to_client += len(data)
            sink.write(self.edit_reply(data))
            await sink.drain()
            if cut is not None:
                return


class HttpProxy(TcpProxy):
    """Also reads the requests, which limits its clients to HTTP/1.1."""

    def __init__(self, target: int, server_tls: ssl.SSLContext | None = None,
                 client_tls: ssl.SSLContext | None = None) -> None:
        super().__init__(target, "https" if server_tls else "http")
        self.requests: list[tuple[str, bytes]] = []  # ("METHOD /path?query", body)
        # Called in the proxy's thread as each request arrives, before any fault.
        self.on_request: Callable[[str, bytes], None] = (
            lambda request, body: self.requests.append((request, body)))
        self._server_tls, self._client_tls = server_tls, client_tls
        self._faults: list[Fault] = []

    def fault(self, match: str = "", **effects: Any) -> Fault:
        """Adds a fault for the requests that match a regular expression. The first match wins.

        times=N      only for the next N of them
        delay=S      wait so many seconds first
        slow=S       pass the request on, and wait so many seconds before each piece of the reply
        hold=True    wait until the fault is cleared
        status=N     answer in the server's place, with optional `body` and `headers`
        cut=N        pass the request on, and hang up at most N bytes into the reply's body
        """
        self._faults.append(Fault(match, **effects))
        return self._faults[-1]

    def stall(self, match: str) -> None:
        """Swallows all further data on the connections whose latest request matches."""
        for link in self._links.copy():
            link.dead |= bool(re.search(match, link.request))

    def clear(self) -> None:
        for fault in self._faults:
            fault.clear()
        self._faults = []

    def _pick(self, request: str) -> Fault:
        for fault in self._faults:
            active = fault.times is None or fault.hits < fault.times
            if active and re.search(fault.match, request):
                fault.hits += 1
                return fault
        return Fault("")

    async def _pass_requests(self, link: _Link, source: Reader, sink: Writer) -> None:
        while True:
            try:
                head = await source.readuntil(b"\r\n\r\n")
            except asyncio.IncompleteReadError:
                return
            length = re.search(rb"(?im)^content-length: *(\d+)", head)
            body = await source.readexactly(int(length[1])) if length else b""
            if link.dead:
                continue
            request = head.split(b" HTTP/", 1)[0].decode(errors="replace")
            link.request, link.answered = request, False
            self.on_request(request, body)
            fault = self._pick(request)
            await asyncio.sleep(fault.delay)
            while fault.hold:
                await asyncio.sleep(0.02)
            if fault.status:
                link.writers[0].write(fault.reply())
            else:
                link.fault = fault
                sink.write(head + body)
