import os
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import pytest

from elmstream import Client
from elmstream.cli import main
from elmstream.tables.formats.body import read_body
from elmstream.tables.table import NO_LIMITS


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def command(service, model, capsys, monkeypatch):
    """Runs the command in this process, on a small model. `stdin` comes through a real pipe."""

    def run(*words, stdin=None, status=0, config=True):
        if config and words[0] == "learn" and model.get().status_code == 404:
            model.create(algorithm="os-elm", hidden_units=16)
        words = [*map(str, words), "--url", service.url]
        words += ["--model", model.name] * (words[0] != "status")
        if stdin is None:
            code = main(words)
        else:
            reading, writing = os.pipe()
            writer = threading.Thread(target=_pour, args=(stdin, writing))
            writer.start()
            with os.fdopen(reading, "rb") as pipe:
                monkeypatch.setattr(sys, "stdin", pipe)
                code = main(words)
            writer.join()
        result = Result(code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


def _pour(data, descriptor):
    # A command that refuses its arguments may end before anything is written.
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(data)


@pytest.fixture
def write(tmp_path):
    def write(content, name="rows.csv"):
        if isinstance(content, list):
            content = "\n".join(content) + "\n"
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def sent(monkeypatch):
    """The `n` of each row that the service acknowledged. Ctrl-C comes once `stop_at` are."""

    class Sent(list):
        stop_at = None

    numbers, learn_bytes = Sent(), Client.learn_bytes

    def watched(self, data, *args, **query):
        reply = learn_bytes(self, data, *args, **query)
        numbers.extend(int(line.split(b",")[0]) for line in data.splitlines()[1:])
        if numbers.stop_at and len(numbers) >= numbers.stop_at:
            numbers.stop_at = None
            raise KeyboardInterrupt
        return reply

    monkeypatch.setattr(Client, "learn_bytes", watched)
    return numbers


@pytest.fixture
def before_second_block(monkeypatch):
    send, calls = Client.learn_bytes, count()

    def watch(action):
        def watched(*args, **query):
            if next(calls) == 1:
                action()
            return send(*args, **query)

        monkeypatch.setattr(Client, "learn_bytes", watched)

    return watch


@pytest.fixture
def posted(monkeypatch):
    """Each row that the service acknowledged, as a dict of its cells."""
    rows, learn_bytes = [], Client.learn_bytes

    def watched(self, data, content_type, *args, **query):
        reply = learn_bytes(self, data, content_type, *args, **query)
        table = read_body(data, content_type, NO_LIMITS).table
        columns = (table.cells(place).by_row() for place in range(table.width))
        rows.extend(dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True))
        return reply

    monkeypatch.setattr(Client, "learn_bytes", watched)
    return rows
