import json
import os
import signal
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from elmstream import Client
from elmstream.cli import main, terminal
from elmstream.sources.brokers import follower
from tests.sources.brokers.support import MockKafka, RedisStream, Topic


@pytest.fixture(scope="session")
def kafka():
    with MockKafka() as cluster:
        yield cluster


@pytest.fixture
def topic(kafka):
    return Topic(kafka)


@pytest.fixture
def stream(redis_server):
    stream = RedisStream(redis_server)
    yield stream
    stream.client.delete(stream.name)


@pytest.fixture(params=["topic", "stream"])
def source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(service, model):
    with Client(service.url, model.name) as client:
        client.configure(algorithm="os-elm", hidden_units=8)
        yield client


@dataclass
class Result:
    out: str
    err: str


@pytest.fixture
def follow(client, capsys, monkeypatch):
    """Runs the command in this process, with --until-end.

    Given `meanwhile`, it runs that in a thread instead, and then gets SIGTERM.
    """
    monkeypatch.setattr(follower, "CHECK_SECONDS", 0.1)

    def run(source, *flags, status=0, meanwhile=None):
        terminal._said.clear()
        words = ["follow", getattr(source, "url", source), "--url", client.url]
        words += ["--model", client.model, *map(str, flags)]
        if meanwhile:
            with _then_sigterm(meanwhile):
                code = main(words)
        else:
            # Tests count the blocks, which a pause in reading must not cut short.
            code = main([*words, "--until-end", "--flush-seconds", "60"])
        result = Result(*capsys.readouterr())
        assert code == status, result.err
        return result

    return run


@contextmanager
def _then_sigterm(steps):
    failures = []

    def run():
        try:
            steps()
        except BaseException as error:
            failures.append(error)
        os.kill(os.getpid(), signal.SIGTERM)

    previous = signal.signal(signal.SIGTERM, lambda *_: None)  # the command may have ended
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        thread.join()
        signal.signal(signal.SIGTERM, previous)
    if failures:
        raise failures[0]


@pytest.fixture
def bodies(monkeypatch):
    """The body of each block that the service has accepted."""
    accepted, send = [], Client.learn_bytes

    def spy(self, data, *args, **query):
        reply = send(self, data, *args, **query)
        accepted.append(data)
        return reply

    monkeypatch.setattr(Client, "learn_bytes", spy)
    return accepted


class DeadLetterFile:
    def __init__(self, path):
        self.path = path
        self.flag = f"--dead-letter={path}"

    def read(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]


@pytest.fixture
def dead(tmp_path):
    return DeadLetterFile(tmp_path / "dead.jsonl")
