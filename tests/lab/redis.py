"""Real Redis servers and Sentinels."""

import socket
from pathlib import Path
from typing import Any, BinaryIO, Sequence

from .network import free_port
from .process import Process
from .programs import program

MASTER_NAME = "lab"


class RedisError(OSError):
    """Redis answered with an error."""


def _read_reply(stream: BinaryIO) -> Any:
    line = stream.readline()
    if not line:
        raise ConnectionError("Redis closed the connection")
    kind, text = line[:1], line[1:-2].decode()
    if kind == b"-":
        raise RedisError(text)
    if kind == b"+":
        return text
    number = int(text)
    if kind == b":":
        return number
    if number < 0:
        return None
    if kind == b"$":
        return stream.read(number + 2)[:-2].decode(errors="replace")
    return [_read_reply(stream) for _ in range(number)]


class Redis(Process):
    """Empty after each start. `config` holds more lines for its configuration file.

    `url` carries no password.
    """

    def __init__(self, name: str, folder: Path, *, password: str = "",
                 replica_of: "Redis | None" = None, config: Sequence[str] = ()) -> None:
        super().__init__(name, folder, [program("redis-server"), str(folder / "redis.conf")],
                         lambda: self.command("PING"))
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.address}"
        self.password = password
        lines = [f"port {self.port}", "bind 127.0.0.1", 'save ""', "repl-diskless-sync-delay 0"]
        if password:
            lines += [f'requirepass "{password}"', f'masterauth "{password}"']
        if replica_of:
            lines.append(f"replicaof 127.0.0.1 {replica_of.port}")
        (folder / "redis.conf").write_text("\n".join([*lines, *config]) + "\n")

    def command(self, *words: object) -> Any:
        """Runs one command on a connection of its own."""
        commands = [("AUTH", self.password), words] if self.password else [words]
        with socket.create_connection(("127.0.0.1", self.port), timeout=30) as connection:
            stream = connection.makefile("rb")
            for command in commands:
                parts = [str(word).encode() for word in command]
                connection.sendall(b"*%d\r\n" % len(parts) + b"".join(
                    b"$%d\r\n%s\r\n" % (len(part), part) for part in parts))
                reply = _read_reply(stream)
        return reply


class Sentinel(Redis):
    """Watches a master under the name MASTER_NAME, and is a quorum by itself.

    Start the replicas first: Sentinel looks for new ones only every 10 s.
    """

    def __init__(self, name: str, folder: Path, master: Redis, config: Sequence[str] = ()) -> None:
        lines = [f"sentinel monitor {MASTER_NAME} 127.0.0.1 {master.port} 1",
                 f"sentinel down-after-milliseconds {MASTER_NAME} 1000",
                 f"sentinel failover-timeout {MASTER_NAME} 3000"]
        if master.password:
            lines.append(f'sentinel auth-pass {MASTER_NAME} "{master.password}"')
        super().__init__(name, folder, config=[*lines, *config])
        self.argv.append("--sentinel")
        self.url = f"redis://{MASTER_NAME}"

    def master_port(self) -> int:
        return int(self.command("SENTINEL", "get-master-addr-by-name", MASTER_NAME)[1])

    def master(self) -> dict[str, str]:
        """What it knows of the master: `port`, `flags` and so on."""
        row = self.command("SENTINEL", "master", MASTER_NAME)
        return dict(zip(row[::2], row[1::2]))

    def replicas_in_sync(self) -> int:
        """How many replicas it could fail over to."""
        rows = self.command("SENTINEL", "replicas", MASTER_NAME)
        replicas = [dict(zip(row[::2], row[1::2])) for row in rows]
        return sum((each["flags"], each["master-link-status"]) == ("slave", "ok")
                   for each in replicas)
