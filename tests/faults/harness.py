"""Runs faults against replicas and a fitter under traffic, and checks each model afterwards."""

import itertools
import random
import tempfile
from collections import Counter, deque
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from tests.faults import background_faults, checks, followers, races, redis_faults, replica_faults
from tests.faults.deployments import Single
from tests.faults.forked import Fitter, Replica
from tests.faults.proxy import Proxy
from tests.faults.stream import CONFIGS, Broken, Stream

REPLICAS = 3
# Young models refit and checkpoint often, so each takes only so many faults.
FAULTS_A_MODEL = 6
MOST_MISSES = 10
FOLLOWER_FAULTS = followers.KILLS[:2]


@dataclass
class Report:
    fired: Counter = field(default_factory=Counter)  # by (fault, algorithm of the traffic)
    missed: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)
    findings: list = field(default_factory=list)


class System:
    """The processes that faults strike. On a single Redis, each reaches it through a `proxy`."""

    def __init__(self, stack, deployment, settings):
        self.deployment = deployment
        self.followers = None
        self._stack, self._settings = stack, {**deployment.settings, **settings}
        self._side_models = itertools.count()
        self.replicas = [self._start(Replica) for _ in range(REPLICAS)]
        self.fitter = self._start(Fitter)
        for process in (*self.replicas, self.fitter):
            process.wait_until_ready()

    @contextmanager
    def side_model(self, stream):
        """A model for one fault, beside the one under traffic, whose findings it shares."""
        model = Stream(self.replicas, "auto", f"side-{next(self._side_models)}")
        model.findings = stream.findings
        try:
            yield model
        finally:
            model.stop()
        wrong = list(checks.check_keys(self.deployment, model.name))
        model.delete()
        if wrong := wrong + list(checks.check_nothing_is_left(self.deployment, model.name)):
            model.fail("; ".join(wrong))

    def _start(self, kind):
        settings, proxy = dict(self._settings), None
        if type(self.deployment) is Single:  # the other kinds tell their clients where to connect
            proxy = self._stack.enter_context(Proxy(self.deployment.nodes[0].port))
            settings["redis_url"] = proxy.url
        process = kind(self.deployment.folder, **settings)
        process.proxy = proxy
        self._stack.push(process)
        return process.start(wait=False)


def run(deployment, faults, seed, with_followers=False, report=None, **settings):
    """Land each named fault in turn. The seed fixes rows and victims, but not threads' timing."""
    rng, report, waiting = random.Random(seed), report or Report(), deque(faults)
    with ExitStack() as stack:
        system = System(stack, deployment, settings)
        if with_followers:
            folder, urls = tempfile.mkdtemp(dir=deployment.folder), [r.url for r in system.replicas]
            system.followers = stack.enter_context(followers.Followers(folder, urls, seed))
            system.followers.wait_for_progress()
        algorithms = deque(CONFIGS)
        for number in itertools.count():
            algorithm, fired = algorithms[0], report.fired.total()
            name = f"{algorithm}-{number}"
            stream = Stream(system.replicas, algorithm, name, rng.getrandbits(32))
            try:
                with suppress(Broken):  # it is among the stream's findings
                    _strike(system, stream, waiting, rng, report)
            finally:
                stream.stop()
            _check(system, stream, report)
            if report.findings or not waiting:
                break
            if report.fired.total() > fired:  # a miss must not cost an algorithm its turn
                algorithms.rotate(-1)
        if with_followers:
            report.findings += system.followers.finish()
            sources = (system.followers.kafka, system.followers.stream)
            report.counts["followed records"] += sum(len(source.good) for source in sources)
    return report


def _strike(system, stream, waiting, rng, report):
    stream.create()
    for count in range(FAULTS_A_MODEL):
        if not waiting or (count and "refit" in waiting[0]):
            return
        name = waiting[0]
        if "refit" not in name:
            stream.learn()
            stream.start()
        if _land(name, system, stream, rng.choice(stream.replicas), rng):
            report.fired[waiting.popleft(), stream.algorithm] += 1
        else:
            report.missed[name] += 1
            assert report.missed[name] <= MOST_MISSES + report.fired.total(), f"{name} never lands"
        for replica in stream.replicas:  # each must recover
            stream.learn(first=replica)


def _land(name, system, stream, victim, rng):
    if name in replica_faults.FAULTS:
        return replica_faults.FAULTS[name](stream, victim, rng)
    if name in redis_faults.FAULTS:
        return redis_faults.FAULTS[name](system.deployment, stream, victim, rng)
    if name in FOLLOWER_FAULTS:
        system.followers.wait_for_progress()
        system.followers.strike(name, rng)
        return True
    return (background_faults.FAULTS | races.FAULTS)[name](system, stream, victim, rng)


def _check(system, stream, report):
    wrong = list(checks.check_scripts([*system.replicas, system.fitter]))
    with suppress(Broken):
        version = stream.fetch(stream.replicas[0], "GET", "")["version"]
        lost, doubled = checks.count_lost_and_doubled(stream, version)
        report.counts.update(lost=lost, doubled=doubled, models=1)
        if lost or doubled:
            wrong.append(f"{lost} blocks were lost and {doubled} doubled")
        if not stream.findings:
            wrong += checks.check_model(stream)
            wrong += checks.check_keys(system.deployment, stream.name)
            stream.delete()
            wrong += checks.check_nothing_is_left(system.deployment, stream.name)
    report.counts.update(stream.counts)
    report.findings += [
        *stream.findings,
        *(f"{stream.name}: {line}" for line in dict.fromkeys(wrong)),
    ]
