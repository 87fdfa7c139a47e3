import os
import sys
import threading
from dataclasses import dataclass

import pytest

from elmstream.cli import main, terminal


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
        terminal._said.clear()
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
    with os.fdopen(descriptor, "wb") as pipe:
        pipe.write(data)


@pytest.fixture
def write(tmp_path):
    def write(content, name="rows.csv"):
        if isinstance(content, list):
            content = "\n".join(content) + "\n"
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
