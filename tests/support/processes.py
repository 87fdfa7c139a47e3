"""A real Redis and a real service, each a child process on a free loopback port."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from elmstream.store.local.install import redis_server


def free_port():
    """A port that the system gives to no one else while its server starts.

    A closed connection leaves it in TIME_WAIT. Servers set SO_REUSEADDR, so they can still take it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()  # TIME_WAIT falls to the end that closes first
    return address[1]


def wait_for(condition, seconds=60, ignoring=()):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.02)
    raise TimeoutError(f"{condition.__qualname__} was still false after {seconds} s")


def environment_with(settings):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("ELMSTREAM_") and name != "REDIS_URL"
    }
    return environment | {f"ELMSTREAM_{name.upper()}": str(v) for name, v in settings.items()}


class Process:
    """Leads a process group, so that a signal reaches its children too, and nothing else."""

    def __init__(self, folder, command, environment=None, port=None):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.port = port
        self.output = self.folder / "output.log"
        self._command = [str(word) for word in command]
        self._environment = environment
        self.child = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def is_ready(self):
        raise NotImplementedError

    def start(self, wait=True):
        self.child = self.launch()
        return self.wait_until_ready() if wait else self

    def launch(self):
        with self.output.open("ab") as output:
            return subprocess.Popen(
                self._command,
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_until_ready(self):
        def ready():
            if self.child.poll() is not None:
                raise RuntimeError(f"{self._command} ended:\n{self.output.read_text()[-3000:]}")
            return self.is_ready()

        try:
            wait_for(ready, ignoring=(redis.RedisError, httpx.TransportError))
        except BaseException:
            self.kill()
            raise
        return self

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)

    def kill(self):
        if self.child and self.child.returncode is None:
            self.signal(signal.SIGKILL)
            self.child.wait()


class RedisServer(Process):
    """Durable, unless `options` (redis.conf's, with _ for -) say otherwise."""

    def __init__(self, folder, **options):
        options = {
            "bind": "127.0.0.1",
            "port": free_port(),
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            **options,
        }
        command = [redis_server()]
        for name, value in options.items():
            command += [f"--{name.replace('_', '-')}", *(str(value).split() or [""])]
        super().__init__(folder, command, port=options["port"])
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis(
            "127.0.0.1",
            self.port,
            password=options.get("requirepass"),
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )

    def is_ready(self):
        return self.client.ping()

    def kill(self):
        self.client.close()
        super().kill()


class Service(Process):
    """`elmstream serve`. With no `redis_url` among its `settings`, it runs its own Redis.

    It runs no fitter unless `fitters` says so.
    """

    def __init__(self, folder, **settings):
        settings = {"port": free_port(), "fitters": 0, **settings}
        command = [sys.executable, "-m", "elmstream", "serve"]
        super().__init__(folder, command, environment_with(settings), settings["port"])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = self.connect()

    def __exit__(self, *_):
        self.close()

    def connect(self, **options):
        # No TLS here, and loading the certificates would be most of a short test's time.
        return httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False, **options)

    def is_ready(self):
        return self.http.get("/health/live").is_success

    def log(self):
        *lines, _being_written = self.output.read_bytes().split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self):
        self.kill()
        self.http.close()


class FitterProcess(Process):
    """A fitter on its own, which `elmstream serve` would start and supervise."""

    def __init__(self, folder, **settings):
        command = [sys.executable, "-c", "from elmstream.usecases.fits.fitter import run; run()"]
        super().__init__(folder, command, environment_with(settings))

    def is_ready(self):
        return True

    def children(self):
        """The process ids of its subprocess, if it has one now. Linux only."""
        lists = Path(f"/proc/{self.child.pid}/task").glob("*/children")
        return [int(pid) for path in lists for pid in path.read_text().split()]
