"""Faults in the work that no request waits for: fits, their adoption, and default labels.

Each makes a model of its own, checks it and deletes it. It returns whether the fault landed.
"""

import os
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import msgspec
import numpy as np

from tests.faults.replica_faults import stopped
from tests.faults.stream import Block
from tests.support.fits import PROBE, ROWS, unfitted

TRAP_SECONDS = 60


def _starts_a_fit(message):
    reply = message.reply
    return message.script == "fits/start" and isinstance(reply, list) and reply[0] == b"started"


FIT_MOMENTS = {
    "as a fit starts": _starts_a_fit,
    "mid-fit": lambda m: m.words[0] == b"HMGET" and m.answered,
    "mid-result": lambda m: m.script == "fits/chunk" and m.reply == 1,
    "as a fit ends": lambda m: m.script == "fits/finish" and not m.answered,
}


@contextmanager
def fit_caught(system, model, moment, earlier=()):
    """Make a fit due, and hold the fitter at the moment. Yields the trap, or None."""
    with system.fitter.proxy.trap(FIT_MOMENTS[moment], model.name) as trap:
        with stopped(system.fitter):  # so that it fits none of the `earlier` versions
            for prepared in (*earlier, unfitted()):
                _restore(model, prepared)
        landed = trap.sprung.wait(TRAP_SECONDS)
        if landed and moment == "mid-fit":  # let it have its segments, and begin
            trap.release()
            time.sleep(0.1)
        yield trap if landed else None


def kill_fitter(moment, system, stream, victim, rng):
    with system.side_model(stream) as model:
        with fit_caught(system, model, moment) as trap:
            system.fitter.kill()
            if trap:
                trap.drop()
        system.fitter.start()
        _learn_and_check(model, unfitted())
    return bool(trap)


def kill_fit_process(system, stream, victim, rng):
    with system.side_model(stream) as model:
        with fit_caught(system, model, "mid-fit") as trap:
            for pid in (children := system.fitter.children()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        _learn_and_check(model, unfitted())
    return bool(trap and children)


def kill_redis(system, stream, victim, rng):
    [node] = system.deployment.nodes
    with system.side_model(stream) as model:
        with fit_caught(system, model, rng.choice(list(FIT_MOMENTS))) as trap:
            node.kill()
        node.start()
        _learn_and_check(model, unfitted())
    return bool(trap)


def replace_under_fit(how, system, stream, victim, rng):
    """The model becomes one with the same request and opposite targets: stale trees would show."""
    other = unfitted(sign=-1)
    with system.side_model(stream) as model:
        with fit_caught(system, model, rng.choice(list(FIT_MOMENTS)), [other]) as trap:
            if how == "roll back":
                model.fetch(victim, "POST", "/rollback", json={"version": 1})
            else:
                if how == "delete":
                    model.delete()
                _restore(model, other)
        _learn_and_check(model, other)
    return bool(trap)


def kill_adopter(system, stream, victim, rng):
    with system.side_model(stream) as model:
        landed = _kill_at_commit(
            system, model, "adopts_fit", rng, partial(_restore, model, unfitted())
        )
        _learn_and_check(model, unfitted())
    return landed


def kill_defaulter(system, stream, victim, rng):
    """Rows that get their default label must be learned once, by whichever replica is left."""
    rows, config = 30, {"algorithm": "os-elm", "hidden_units": 4, "label_ttl_seconds": 1}
    body = {"X": [[row] for row in range(rows)], "ids": list(range(rows))}
    with system.side_model(stream) as model:
        model.fetch(victim, "PUT", "", json={**config, "default_label": "ok"})
        keep = partial(model.fetch, victim, "POST", "/predict", json=body)
        landed = _kill_at_commit(system, model, "no_longer_pending", rng, keep)
        model.wait_for(lambda: not model.fetch(victim, "GET", "")["labels"]["pending"])
        if (seen := model.fetch(victim, "GET", "")["rows_seen"]) != rows:
            model.fail(f"{seen} rows were learned with the default label, and {rows} were kept")
    return landed


def _kill_at_commit(system, model, planned, rng, begin):
    """Kill the replica that first makes such a commit, as it is sent or once it has landed."""
    answered = rng.random() < 0.5

    def matches(message):
        if message.script != "commit" or message.answered != answered:
            return False
        return msgspec.msgpack.decode(message.arguments[0])[planned]

    with ExitStack() as stack:
        traps = {r: stack.enter_context(r.proxy.trap(matches, model.name)) for r in system.replicas}
        begin()
        model.wait_for(lambda: any(trap.sprung.is_set() for trap in traps.values()))
        victim = next(replica for replica, trap in traps.items() if trap.sprung.is_set())
        victim.kill()
        traps[victim].drop()
    victim.start()
    return True


def _restore(model, prepared):
    headers = {"Idempotency-Key": os.urandom(8).hex()}
    model.fetch(model.replicas[0], "PUT", "/snapshot", content=prepared.snapshot, headers=headers)


def _learn_and_check(model, prepared):
    """Blocks that come during a fit count once, and the model ends as one that had no faults."""
    for number, (X, y) in enumerate(prepared.blocks):
        model.learn(Block(f"block-{number}", X, y))
    summary = model.settled()
    expected = ROWS + sum(len(y) for _, y in prepared.blocks)
    if (summary["rows_seen"], summary["experts"]["trees"]["rows"]) != (expected, ROWS):
        model.fail(f"it has seen {summary['rows_seen']} rows, and has {summary['experts']}")
    for replica in model.replicas:
        served = model.fetch(replica, "POST", "/predict", json={"X": PROBE.tolist()})
        if not np.allclose(served["predictions"], prepared.after_blocks, atol=1e-4):
            model.fail("its predictions differ from those of the model that had no faults")


FAULTS = {
    **{f"kill -9 the fitter {moment}": partial(kill_fitter, moment) for moment in FIT_MOMENTS},
    "kill -9 the fit's process": kill_fit_process,
    "kill -9 Redis under a fit": kill_redis,
    "kill -9 mid-adoption": kill_adopter,
    **{
        f"{how} under a fit": partial(replace_under_fit, how)
        for how in ("roll back", "restore", "delete")
    },
    "kill -9 mid-default-labels": kill_defaulter,
}
