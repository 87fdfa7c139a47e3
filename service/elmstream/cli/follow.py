"""`elmstream follow`: its flags, signals and messages. The work is in `sources/brokers/`."""

import logging
import math
import re
import signal
import sys
import time
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Self
from urllib.parse import urlsplit

from cachetools import TTLCache

from elmstream.cli.arguments import add_service_arguments, at_least, json_object, seconds
from elmstream.cli.progress import Progress
from elmstream.cli.terminal import counted, for_the_shell, say, warn
from elmstream.client import Client
from elmstream.errors import ElmstreamError, InvalidInput, NotFound, Unavailable
from elmstream.sources.brokers import reader as readers
from elmstream.sources.brokers.dead_letters import DeadLetters
from elmstream.sources.brokers.delivery import Delivery
from elmstream.sources.brokers.follower import Follower
from elmstream.sources.brokers.options import Redactor, read_options

STOP_SECONDS = 5  # for the last block, after SIGTERM
REPEAT_SECONDS = 60  # before a warning of the same kind is shown again

log = logging.getLogger("elmstream.sources.brokers")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("address", metavar="URL", help="kafka://HOST:PORT/TOPIC or redis://HOST:PORT/DB?stream=KEY")
    add("--target", metavar="COL", help="column to predict (default: target, label or y)")
    add("--task", choices=["classification", "regression"], help="(default: inferred)")
    add("--weight", metavar="COL", help="column of row weights")
    add("--id", metavar="COL", help="column of row ids, which is never an input")
    add("--config", type=json_object, default={}, metavar="JSON", help="the model's config")
    add(
        "--block-rows",
        type=at_least(1),
        default=1_000,
        metavar="N",
        help="most rows in one request (default: 1000)",
    )
    add(
        "--flush-seconds",
        type=seconds,
        default=1.0,
        metavar="S",
        help="longest wait for a block to fill (default: 1)",
    )
    add("--dead-letter", metavar="FILE", help="append bad records to FILE (default: stop at one)")
    add("--until-end", action="store_true", help="exit once all that is there now is learned")
    add(
        "--option",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="a setting of librdkafka or redis-py; may be repeated. A secret can come from a "
        "variable instead: ELMSTREAM_OPTION_SASL_PASSWORD sets sasl.password",
    )
    add("--source", metavar="NAME", help="its name in the model's positions (default: kafka:TOPIC)")
    add_service_arguments(parser)


def run(args: Namespace) -> None:
    scheme = args.address.partition("://")[0].lower()
    options = read_options(args.option, "." if scheme == "kafka" else "_")
    shutdown = Shutdown()

    def on_retry(error: ElmstreamError) -> None:
        if shutdown.signal:
            raise Stopped
        log.warning(f"{error.detail} Trying again.", extra={"kind": error.code})

    with (
        _reporting(Redactor(options, [args.address])),
        Client(args.url, args.model, retry_seconds=math.inf, on_retry=on_retry) as client,
    ):
        reader = _reader_type(scheme)(
            args.address, options, args.source, _group_name(client), args.until_end
        )
        with closing(reader):
            finished = _follow(args, client, reader, shutdown)
    if args.until_end and not finished:
        sys.exit(128 + shutdown.signal)


def _follow(args: Namespace, client: Client, reader: readers.Reader, shutdown: "Shutdown") -> bool:
    """Return whether the end was reached."""

    def on_block(reply: dict[str, Any]) -> None:
        warn(reply["warnings"])
        progress.add(reply["rows"], reply["score"])

    roles = {role: getattr(args, role) for role in ("target", "task", "weight", "id")}
    dead_letters = DeadLetters(args.dead_letter, args.model) if args.dead_letter else None
    delivery = Delivery(client, reader, roles, dead_letters, on_block)
    follower = Follower(
        client, reader, delivery, args.block_rows, args.flush_seconds, lambda: bool(shutdown.signal)
    )
    finished = False
    with Progress() as progress, shutdown:
        _wait_for_service(client)
        reader.connect()
        if args.config:
            client.configure(args.config)
        shutdown.graceful = True
        finished = follower.run()
    print(f"Learned {counted(progress.rows)}.")
    if count := delivery.bad_records:
        print(f"Set {count:,} bad record{'s' * (count > 1)} aside in {args.dead_letter}.")
    return finished


def _reader_type(scheme: str) -> Any:
    if scheme in ("redis", "rediss"):
        from elmstream.sources.brokers.redis_stream import StreamReader

        return StreamReader
    if scheme != "kafka":
        detail = "Give a URL such as kafka://HOST:PORT/TOPIC or redis://HOST:PORT/DB?stream=KEY."
        raise InvalidInput("invalid_source", detail)
    try:
        from elmstream.sources.brokers.kafka import KafkaReader
    except ImportError as error:
        raise InvalidInput(
            "missing_extra",
            f"Following Kafka needs confluent-kafka ({error}). "
            f"Run: {sys.executable} -m pip install confluent-kafka",
        ) from None
    return KafkaReader


def _group_name(client: Client) -> str:
    """If two services' models shared a group, each would get only some of the partitions."""
    return re.sub(r"[^\w.]+", "-", f"elmstream-{client.model}-{urlsplit(client.url).netloc}")


def _wait_for_service(client: Client) -> None:
    deadline = time.monotonic() + readers.FIRST_CONTACT_SECONDS
    while True:
        try:
            client.positions()
            return
        except NotFound as error:
            detail = f"The service at {client.url} keeps no positions. Check --url, or upgrade it."
            raise NotFound(error.code, detail) from None
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


class Stopped(BaseException):
    """Abandons the work in hand. That is safe anywhere, as it is safe to kill the follower."""


class Shutdown:
    """Once `graceful`, SIGTERM or Ctrl-C only sets `signal`, so that the last block can be sent.

    The block is abandoned after STOP_SECONDS, or at a second signal.
    """

    def __init__(self) -> None:
        self.signal = 0
        self.graceful = False

    def __enter__(self) -> Self:
        numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGALRM)
        self._previous = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        signal.alarm(0)
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        return kind is Stopped

    def _handle(self, number: int, _: object) -> None:
        first, self.signal = not self.signal, self.signal or number
        if not (first and self.graceful):
            raise Stopped
        signal.alarm(STOP_SECONDS)


class _Terminal(logging.Handler):
    """Shows messages without their secrets. Those with a `kind` are rate-limited by it."""

    def __init__(self, redact: Redactor) -> None:
        super().__init__()
        self._redact = redact
        self._recent: TTLCache[object, bool] = TTLCache(1_000, REPEAT_SECONDS)

    def emit(self, record: logging.LogRecord) -> None:
        if (kind := getattr(record, "kind", None)) is not None:
            if kind in self._recent:
                return
            self._recent[kind] = True
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + for_the_shell(self._redact(record.getMessage())))


@contextmanager
def _reporting(redact: Redactor) -> Iterator[None]:
    """Pass every message, error and traceback through `redact`."""
    handler = _Terminal(redact)
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
    except ElmstreamError as error:
        error.detail = redact(error.detail)
        raise
    except OSError as error:
        raise ElmstreamError("os_error", redact(str(error))) from None
    except Exception:
        print(redact(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(1)
    finally:
        log.removeHandler(handler)
