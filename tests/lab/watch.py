"""Following one kind in all namespaces, through restarts of the API server."""

import contextlib
import http.client
import json
import socket
import threading
from typing import Callable
from urllib.parse import urlencode

from .kube import Kube
from .web import HttpError, Json


class Watch:
    """Calls `on_list` with all objects, then `on_event` with each event, from its own thread.

    `on_list` is called again only if events were lost.
    """

    def __init__(self, kube: Kube, kind: str, on_list: Callable[[list[Json]], object],
                 on_event: Callable[[Json], object]) -> None:
        self._client, self._path = kube.client, kube.path(kind)
        self._on_list, self._on_event = on_list, on_event
        self._closed = threading.Event()
        self._socket: socket.socket | None = None
        self._version = ""
        self._list()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        while self._thread.is_alive():
            if self._socket:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Below TLS.
            self._thread.join(0.05)

    def _list(self) -> None:
        found = self._client.call("GET", self._path)
        self._version = found["metadata"]["resourceVersion"]
        self._on_list(found["items"])

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                if not self._version:
                    self._list()
                self._follow()
            except (OSError, ValueError, HttpError, http.client.HTTPException):
                self._closed.wait(0.2)

    def _follow(self) -> None:
        query = {"watch": 1, "resourceVersion": self._version, "allowWatchBookmarks": "true",
                 "timeoutSeconds": 50}
        with contextlib.closing(self._client.connect()) as connection:
            connection.request("GET", f"{self._path}?{urlencode(query)}",
                               headers=self._client.headers)
            self._socket = connection.sock
            reply = connection.getresponse()
            if reply.status >= 400:
                raise HttpError(f"GET {self._path}", reply.status, "")
            for event in map(json.loads, reply):
                if event["type"] == "ERROR":
                    self._version = ""
                    return
                self._version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._on_event(event)
