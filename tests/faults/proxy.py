"""Sits between one process and Redis, so that a fault can wait for an exact moment."""

import socket
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import hiredis

from elmstream.store import connection
from elmstream.store.connection import Script

_LUA = Path(connection.__file__).parent / "lua"
_SCRIPTS = {
    known: name
    for name in (path.relative_to(_LUA).with_suffix("").as_posix() for path in _LUA.rglob("*.lua"))
    for known in (Script(name).sha.encode(), Script(name).source)
}
_NOTHING = object()


@dataclass(frozen=True)
class Message:
    """A script on its way to Redis or, once `answered`, its reply on the way back."""

    script: str | None
    words: list[bytes]
    answered: bool = False
    reply: object = None

    @property
    def model(self):
        """The name in the first key."""
        key = b"".join(self.words[3:4] if self.script else self.words[1:2])
        return key.partition(b"{")[2].partition(b"}")[0].decode(errors="replace")

    @property
    def arguments(self):
        """A script's ARGV."""
        return self.words[3 + int(self.words[2]) :]


class Trap:
    """Holds the first message that matches, until it is released or dropped."""

    def __init__(self, matches):
        self.matches = matches
        self.sprung = threading.Event()
        self.dropped = False
        self.decided = threading.Event()

    def release(self):
        self.decided.set()

    def drop(self):
        """Close the connection instead."""
        self.dropped = True
        self.release()


class Proxy:
    def __init__(self, redis_port):
        self.sent = Counter()  # by script, and by (script, model)
        self.script_errors = []
        self._redis_port = redis_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._traps = []
        self._lock = threading.Lock()
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def trap(self, matches, model):
        trap = Trap(lambda message: message.model == model and matches(message))
        with self._lock:
            self._traps.append(trap)
        try:
            yield trap
        finally:
            with self._lock:
                self._traps.remove(trap)
            trap.release()

    def _accept(self):
        with suppress(OSError):
            while True:
                replica, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[replica], daemon=True).start()

    def _relay(self, replica):
        address = ("127.0.0.1", self._redis_port)
        with suppress(OSError), replica, socket.create_connection(address) as redis:
            for end in (replica, redis):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            commands, replies = (hiredis.Reader(notEnoughData=_NOTHING) for _ in range(2))
            while True:
                words, _ = _read(replica, commands)
                script = _SCRIPTS.get(words[1]) if words[0].startswith(b"EVAL") else None
                self._pass(Message(script, words))
                redis.sendall(hiredis.pack_command(tuple(words)))
                reply, raw = _read(redis, replies)
                if isinstance(reply, hiredis.ReplyError) and "@user_script" in str(reply):
                    self.script_errors.append(f"{script}.lua failed midway: {reply}")
                self._pass(Message(script, words, True, reply))
                replica.sendall(raw)

    def _pass(self, message):
        with self._lock:
            if not message.answered:
                self.sent.update([message.script, (message.script, message.model)])
            armed = (trap for trap in self._traps if not trap.sprung.is_set())
            trap = next((trap for trap in armed if trap.matches(message)), None)
            if trap is None:
                return
            trap.sprung.set()
        trap.decided.wait()
        if trap.dropped:
            raise ConnectionAbortedError


def _read(source, reader):
    """Return the next value, and the bytes that had to be received for it."""
    raw = bytearray()
    while (value := reader.gets()) is _NOTHING:
        if not (data := source.recv(2**18)):
            raise ConnectionResetError
        reader.feed(data)
        raw += data
    return value, raw
