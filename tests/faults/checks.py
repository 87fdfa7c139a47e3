"""What must hold of a model once its stream has stopped. Each check yields what is wrong."""

import json
from dataclasses import replace

import numpy as np

from tests.faults.stream import PROBE, RIDGE, Stream


def count_lost_and_doubled(stream, version):
    """Each acknowledged block must own one version, and each version one block."""
    given = [block.reply["version"] for block in stream.blocks if block.reply]
    owned = {found for found in given if found <= version}
    unanswered = len(stream.blocks) - len(given)  # only in a run that was cut short
    return len(given) - len(owned), max(0, version - len(owned) - unanswered)


def check_model(stream):
    """Every replica must hold and serve the model that the acknowledged blocks give."""
    blocks = sorted(stream.blocks, key=lambda block: block.reply["version"])
    totals = np.cumsum([len(block.y) for block in blocks]).tolist()
    if [block.reply["rows_seen"] for block in blocks] != totals:
        yield "the replies' rows_seen are not the running total of the blocks"
    twin = _learn_without_faults(stream, blocks) if stream.algorithm == "auto" else None
    for replica in stream.replicas:
        rows_seen, found = _read(stream, replica)
        if rows_seen != totals[-1]:
            yield f"it has seen {rows_seen} rows, and {totals[-1]} were acknowledged"
        if twin:
            yield from _compare(found, twin, "the model that had no faults")
        else:
            yield from _compare_with_batch(found, blocks)


def check_scripts(replicas):
    """Scripts don't roll back, so each must refuse by its own checks, and never by an error."""
    for replica in replicas:
        yield from replica.proxy.script_errors if replica.proxy else ()


def check_keys(deployment, name):
    """Each checkpoint in Redis must be one that the head points to, or be due to expire."""
    base = f"elmstream:{{{name}}}"
    head = json.loads(deployment.primary_of(name).client.hget(f"{base}:head", "json"))
    wanted = {f"{base}:checkpoint:{checkpoint['id']}" for checkpoint in head["checkpoints"]}
    kept = {key for key, expires in deployment.keys().items() if not expires}
    if wrong := wanted ^ {key for key in kept if ":checkpoint:" in key}:
        yield f"these checkpoints are orphaned, missing or due to expire: {sorted(wrong)}"


def check_nothing_is_left(deployment):
    if left := [key for key, expires in deployment.keys().items() if not expires]:
        yield f"these keys outlive their models: {left}"


def _compare_with_batch(found, blocks):
    def hidden(X):
        return 0.5 + 0.5 * np.tanh(0.5 * (X @ found["W"][:-1] + found["W"][-1]))

    parts = [hidden(block.X) for block in blocks]
    H, y = np.concatenate(parts), np.concatenate([block.y for block in blocks])
    A = H.T @ H + RIDGE * np.eye(H.shape[1])
    # beta hardly moves with one block among hundreds. P⁻¹ is a plain sum over them, so it does.
    smallest = min(np.linalg.norm(part @ part.T) for part in parts)
    if (gap := np.linalg.norm(np.linalg.inv(found["P"]) - A) / smallest) > 0.05:
        yield f"P⁻¹ differs from the batch's HᵀH + λI by {gap:.2f} of the smallest block"
    beta = np.linalg.solve(A, H.T @ y)
    batch = {"beta": beta[:, None], "predictions": hidden(np.array(PROBE)) @ beta}
    yield from _compare(found, batch, "the batch solution")


def _learn_without_faults(stream, blocks):
    twin = Stream(stream.replicas[:1], stream.algorithm, f"{stream.name}-twin")
    twin.create()
    for block in blocks:
        twin.learn(replace(block))
    _, expected = _read(twin, twin.replicas[0])
    twin.delete()
    return expected


def _read(stream, replica):
    summary = stream.fetch(replica, "GET", "", params={"arrays": "W,beta,P"})
    served = stream.fetch(replica, "POST", "/predict", json={"X": PROBE})["predictions"]
    found = {**summary["arrays"], "predictions": served}
    return summary["rows_seen"], {name: np.array(values) for name, values in found.items()}


def _compare(found, expected, source):
    for name, values in expected.items():
        if found[name].shape != values.shape:
            yield f"{name} has another shape than in {source}"
        elif (error := np.linalg.norm(found[name] - values) / np.linalg.norm(values)) > 1e-3:
            yield f"{name} differs from {source} by {error:.1e}"
