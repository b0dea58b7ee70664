"""A client of one service, which knows only what Consul's DNS tells it."""

import socket
import threading
import time
from collections import defaultdict

from lab.datacenter import Datacenter

PERIOD = 0.05
PORT = 8080


def _is_live(address: str) -> bool:
    try:
        with socket.create_connection((address, PORT), timeout=2):
            return True
    except OSError:
        return False


class DnsClient:
    """Resolves every 50 ms and connects to each address. Read the results after close()."""

    def __init__(self, datacenter: Datacenter, service: str) -> None:
        self.answers = 0
        self.without_live = 0  # A query that failed counts too.
        self.most_dead = 0  # In one answer.
        self.dead_for: dict[str, float] = defaultdict(float)  # The longest stretch, by address.
        self._datacenter, self._service = datacenter, service
        self._dead_since: dict[str, float] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                addresses = self._datacenter.resolve(self._service)
            except OSError:
                addresses = set()
            self._judge(addresses, started)
            self._closed.wait(started + PERIOD - time.monotonic())

    def _judge(self, addresses: set[str], now: float) -> None:
        dead = {each for each in addresses if not _is_live(each)}
        self.answers += 1
        self.without_live += dead == addresses
        self.most_dead = max(self.most_dead, len(dead))
        self._dead_since = {each: self._dead_since.get(each, now) for each in dead}
        for address, since in self._dead_since.items():
            self.dead_for[address] = max(self.dead_for[address], now - since)
