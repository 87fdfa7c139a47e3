"""A model is deleted and created again while a request that has read the old one is in flight.

That request must not touch the new model. Each race returns whether it landed.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

CONFIG = {"algorithm": "os-elm", "hidden_units": 4}
OLD = {"X": [[1], [2]], "y": ["old", "older"]}
NEW = {"X": [[1]], "y": ["new"]}


def _reads_checkpoint(message):
    return message.words[0] == b"HGET" and b":checkpoint:" in message.words[1] and message.answered


def _sends(script):
    return lambda message: message.script == script and not message.answered


def race(operation, system, stream, victim, rng, moments):
    other = rng.choice([replica for replica in system.replicas if replica is not victim])
    with system.side_model(stream) as model:

        def create(block):
            model.fetch(other, "PUT", "", json=CONFIG)
            model.fetch(other, "POST", "/blocks", json=block, headers={"Idempotency-Key": "first"})

        create(OLD)
        url = f"/models/{model.name}"
        request = partial(victim.http.request, **operation(other, url))
        with (
            ThreadPoolExecutor(1) as pool,
            victim.proxy.trap(rng.choice(moments), model.name) as trap,
        ):
            sent = pool.submit(request)
            model.wait_for(lambda: trap.sprung.is_set() or sent.done())
            if landed := trap.sprung.is_set() and not sent.done():
                model.fetch(other, "DELETE", "")
                create(NEW)
            trap.release()
        if landed:
            _check(model, victim, sent)
    return landed


def _check(model, victim, sent):
    summary = model.fetch(victim, "GET", "")
    if (summary["version"], summary["classes"]) != (1, ["new"]):
        model.fail(f"the new model is at version {summary['version']}, with {summary['classes']}")
    if isinstance(sent.exception(), httpx.TransportError) or not sent.result().is_success:
        if summary["labels"]["pending"]:
            model.fail("a row that the deleted model predicted is pending in the new one")
    elif sent.result().json().get("predictions") != ["new"]:
        model.fail(f"a request about the deleted model got {sent.result().text}")


def _rollback(other, url):
    return {"method": "POST", "url": f"{url}/rollback", "json": {"version": 1}}


def _restore(other, url):
    content = other.http.get(f"{url}/snapshot").content
    return {"method": "PUT", "url": f"{url}/snapshot", "content": content}


def _keep(other, url):
    return {"method": "POST", "url": f"{url}/predict", "json": {"X": [[1]], "ids": ["a"]}}


FAULTS = {
    "delete under a rollback": partial(
        race, _rollback, moments=[_reads_checkpoint, _sends("commit")]
    ),
    "delete under a restore": partial(race, _restore, moments=[_sends("begin"), _sends("commit")]),
    "delete under kept rows": partial(race, _keep, moments=[_sends("pending/keep")]),
}
