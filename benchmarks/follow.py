"""python -m benchmarks.follow speed | latency | kills

speed    Rows a second of `elmstream follow --until-end`, beside posting the same JSON Lines.
latency  The time from writing a record until a prediction reflects it.
kills    Whether each record is learned once while processes are killed. Exits with 1 if not.

Kafka is librdkafka's mock cluster, in this process.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack

from elmstream import Client
from tests.faults import followers
from tests.sources.brokers.support import FollowProcess, MockKafka, RedisStream, Topic
from tests.support.models import two_classes
from tests.support.processes import RedisServer, Service, wait_for

BLOCK_ROWS = 1_000
MOCK_BYTES = 16 * 10**6  # the mock cluster keeps about 5 MB of each of the four partitions


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["speed", "latency", "kills"])
    parser.add_argument("--rows", type=int, default=100_000, help="speed: the most rows")
    parser.add_argument("--columns", type=int, nargs="+", default=[8, 54], help="speed")
    parser.add_argument("--algorithms", nargs="+", default=["auto", "os-elm"], help="speed")
    parser.add_argument("--repeats", type=int, help="speed: 3, latency: 30, kills: 50")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.what == "kills":
            sys.exit(kills(folder, args.repeats or 50, args.seed))
        with ExitStack() as stack:
            store, streams = (stack.enter_context(RedisServer(folder)) for _ in range(2))
            service = stack.enter_context(Service(folder, redis_url=store.url))
            kafka = stack.enter_context(MockKafka())

            def sources():
                return {"Kafka": Topic(kafka), "Redis Streams": RedisStream(streams)}

            if args.what == "speed":
                speed(folder, service, sources, args)
            else:
                latency(folder, service, sources(), args.repeats or 30, args.seed)


def make_records(rows, columns):
    X, y = two_classes(rows, columns=columns)
    names = [f"x{index}" for index in range(columns)]
    pairs = zip(X.round(3).tolist(), y.tolist(), strict=True)
    return [{**dict(zip(names, row, strict=True)), "y": label} for row, label in pairs]


def speed(folder, service, sources, args):
    """A follower's time is that of its whole process. Its start-up is also shown apart."""
    print("| Model | Rows × columns | Posting | Kafka | Redis Streams |\n" + "| --- " * 5 + "|")
    for columns in args.columns:
        size = len(json.dumps(make_records(2, columns)[0])) + 20
        records = make_records(min(args.rows, MOCK_BYTES // size), columns)
        lines = [json.dumps(record).encode() for record in records]
        bodies = [b"\n".join(lines[i : i + BLOCK_ROWS]) for i in range(0, len(lines), BLOCK_ROWS)]
        filled = sources()
        for source in filled.values():
            for start in range(0, len(records), 10_000):
                source.add(records[start : start + 10_000])
        for algorithm in args.algorithms:
            seconds = {name: [] for name in ("Posting", *filled)}
            for _ in range(args.repeats or 3):
                for name, times in seconds.items():
                    with Client(service.url, "speed") as client:
                        client.configure(algorithm=algorithm)
                        started = time.perf_counter()
                        if name in filled:
                            follow_to_end(folder, service, filled[name])
                        else:
                            post(service, bodies)
                        times.append(time.perf_counter() - started)
                        assert client.summary()["rows_seen"] == len(records)
                        client.delete()
            posted, *followed = (len(records) / statistics.median(t) for t in seconds.values())
            cells = [f"{rate:,.0f} ({rate / posted:.0%})" for rate in followed]
            shape = f"{len(records):,} × {columns}"
            print(f"| `{algorithm}` | {shape} | {posted:,.0f} | {' | '.join(cells)} |", flush=True)
    for name, source in sources().items():
        source.add(records[:1])
        started = time.perf_counter()
        follow_to_end(folder, service, source)
        print(f"{name}: {time.perf_counter() - started:.2f} s to start, learn one record and exit")


def post(service, bodies):
    headers = {"Content-Type": "application/x-ndjson"}
    for body in bodies:
        service.http.post("/models/speed/blocks", content=body, headers=headers).raise_for_status()


def follow_to_end(folder, service, source):
    with FollowProcess(folder, source, service.url, "speed", "--until-end") as follower:
        assert follower.child.wait() == 0, follower.output.read_text()


def latency(folder, service, sources, repeats, seed):
    """With the default flags and config, one record at a time, after 2,000."""
    rng, records = random.Random(seed), make_records(2_000 + repeats, 8)
    print("| Source | Median | Slowest |\n| --- | --- | --- |")
    for name, source in sources.items():
        source.add(records[:2_000])
        with (
            Client(service.url, "latency") as client,
            FollowProcess(folder, source, service.url, "latency"),
        ):
            client.configure()
            wait_for(lambda: client.summary()["rows_seen"] == 2_000)
            seconds = []
            for record in records[2_000:]:
                time.sleep(rng.random())
                seconds.append(time_until_predicted(client, source, record))
            client.delete()
        print(f"| {name} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s |", flush=True)


def time_until_predicted(client, source, record):
    before, started = client.predict([record]).version, time.perf_counter()
    source.add([record])
    wait_for(lambda: client.predict([record]).version > before)
    return time.perf_counter() - started


def kills(folder, count, seed):
    faults = (followers.KILLS * count)[:count] + followers.OTHER_FAULTS * (count // 15)
    random.Random(seed).shuffle(faults)
    findings, written = followers.run(folder, faults, seed)
    for fault, times in sorted(Counter(faults).items()):
        print(f"{times:4} {fault}")
    for name, (good, bad) in written.items():
        print(f"{name}: {good:,} good records and {bad:,} bad ones")
    print("\n".join(f"BROKEN {finding}" for finding in findings) or "None lost, none doubled.")
    return bool(findings)


if __name__ == "__main__":
    main()
