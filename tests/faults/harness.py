"""Runs faults against replicas under traffic, and checks each model afterwards."""

import itertools
import random
from collections import Counter, deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from tests.faults import checks, redis_faults, replica_faults
from tests.faults.deployments import Single
from tests.faults.proxy import Proxy
from tests.faults.stream import CONFIGS, Broken, Stream
from tests.support.processes import Service

REPLICAS = 3
# Young models refit and checkpoint often, so each takes only so many faults.
FAULTS_A_MODEL = 6
MOST_MISSES = 10


@dataclass
class Report:
    fired: Counter = field(default_factory=Counter)  # by (fault, algorithm)
    missed: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)
    findings: list = field(default_factory=list)


def run(deployment, faults, seed, **settings):
    """Land each named fault in turn. The seed fixes rows and victims, but not threads' timing."""
    rng, report, waiting = random.Random(seed), Report(), deque(faults)
    with ExitStack() as stack:
        replicas = _start_replicas(stack, deployment, settings)
        for number, algorithm in enumerate(itertools.cycle(CONFIGS)):
            stream = Stream(replicas, algorithm, f"{algorithm}-{number}", rng.getrandbits(32))
            try:
                with suppress(Broken):  # it is among the stream's findings
                    _strike(deployment, stream, waiting, rng, report)
            finally:
                stream.stop()
            _check(deployment, stream, report)
            if report.findings or not waiting:
                return report
    return report


def _start_replicas(stack, deployment, settings):
    replicas = []
    for _ in range(REPLICAS):
        own, proxy = {**deployment.settings, **settings}, None
        if type(deployment) is Single:  # the other kinds tell their clients where to connect
            proxy = stack.enter_context(Proxy(deployment.nodes[0].port))
            own["redis_url"] = proxy.url
        replica = Service(deployment.folder, **own)
        replica.proxy = proxy
        stack.callback(replica.close)
        replicas.append(replica.start(wait=False))
    return [replica.wait_until_ready() for replica in replicas]


def _strike(deployment, stream, waiting, rng, report):
    stream.create()
    for count in range(FAULTS_A_MODEL):
        if not waiting or (count and "refit" in waiting[0]):
            return
        name = waiting[0]
        if "refit" not in name:
            stream.learn()
            stream.start()
        fault = replica_faults.FAULTS.get(name) or partial(redis_faults.FAULTS[name], deployment)
        if fault(stream, rng.choice(stream.replicas), rng):
            report.fired[waiting.popleft(), stream.algorithm] += 1
        else:
            report.missed[name] += 1
            assert report.missed[name] <= MOST_MISSES + report.fired.total(), f"{name} never lands"
        for replica in stream.replicas:  # each must recover
            stream.learn(first=replica)


def _check(deployment, stream, report):
    wrong = list(checks.check_scripts(stream.replicas))
    with suppress(Broken):
        version = stream.fetch(stream.replicas[0], "GET", "")["version"]
        lost, doubled = checks.count_lost_and_doubled(stream, version)
        report.counts.update(lost=lost, doubled=doubled, models=1)
        if lost or doubled:
            wrong.append(f"{lost} blocks were lost and {doubled} doubled")
        if not stream.findings:
            wrong += checks.check_model(stream)
            wrong += checks.check_keys(deployment, stream.name)
            stream.delete()
            wrong += checks.check_nothing_is_left(deployment)
    report.counts.update(stream.counts)
    report.findings += [
        *stream.findings,
        *(f"{stream.name}: {line}" for line in dict.fromkeys(wrong)),
    ]
