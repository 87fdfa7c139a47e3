"""The tables of docs/accuracy.md, in Markdown, from the file of results."""

import re
from collections.abc import Callable, Iterable, Iterator

from benchmarks.accuracy import stress
from benchmarks.accuracy.results import Key, key
from benchmarks.accuracy.scores import GROUPS
from benchmarks.protocols import Result

Results = dict[Key, Result]
# A column's title, the learner whose result it shows, and how.
Column = tuple[str, str, Callable[[Result], str]]

_EXPERTS = ("elm", "trees", "linear")
# On the page, each table comes right after a comment that names it.
_NAMED_TABLE = re.compile(r"^(<!-- table: ([\w-]+) -->\n)(?:\|.*\n)*", re.M)


def tables(results: Results) -> dict[str, str]:
    def table(names: Iterable[str], *columns: Column) -> str:
        rows = ([name, *(_cell(results, name, *each[1:]) for each in columns)] for name in names)
        return _markdown(["Set", *(title for title, *_ in columns)], rows)

    ours = ("`auto`", "auto", _score)
    weights = ("ELM : trees : linear", "auto", _weights)
    tuned = ("LightGBM, tuned", "lightgbm-tuned", _score)
    untuned = ("HistGradientBoosting", "hist-gradient-boosting", _score)
    retrained = ("LightGBM, retrained", "lightgbm", _score)
    on_streams = [ours, retrained, ("ARF", "arf", _score), ("SRP", "srp", _score)]
    return {
        "growth": table(
            GROUPS["growth"],
            ours,
            tuned,
            weights,
            ("Seconds, `auto`", "auto", _figure("seconds", 0)),
            ("Seconds, LightGBM", "lightgbm-tuned", _figure("seconds", 0)),
        ),
        "classes": table(GROUPS["classes"], ours, tuned, untuned, weights),
        "values": table(GROUPS["values"], ours, tuned, untuned, weights),
        "ids-and-text": table(
            [*GROUPS["ids-and-text"], "nycflights13"],
            ours,
            ("Vowpal Wabbit, tuned", "vw-tuned", _score),
            ("CatBoost", "catboost", _score),
            ("TF-IDF", "tf-idf", _score),
            tuned,
            weights,
        ),
        "streams": table(
            GROUPS["streams"],
            *on_streams,
            *((f"River {kind}", f"river-{kind}", _score) for kind in ("forest", "tree", "linear")),
            ("Vowpal Wabbit", "vw", _score),
        ),
        "second-halves": table(
            GROUPS["streams"],
            *((title, learner, _figure("second_half")) for title, learner, _ in on_streams),
            weights,
        ),
        "intervals": table(
            ("bike_sharing", "metro_traffic", "nycflights13"),
            ("Inside, %", "auto", _figure("coverage")),
            *((f"Quartile {i}", "auto", _figure(f"q{i}")) for i in (1, 2, 3, 4)),
            ("Interval score", "auto", _figure("interval_score", 0)),
        ),
        "stress": _markdown(["Check", "Set", "Result"], _stress_rows(results)),
    }


def filled(page: str, results: Results) -> str:
    """The page with each named table renewed. A set keeps the cells that the results lack."""
    fresh = tables(results)

    def renewed(found: re.Match) -> str:
        (titles, _, *rows), old = _cells(fresh[found[2]]), _cells(found[0])
        kept = {row[0]: dict(zip(old[0], row, strict=True)) for row in old[2:]}
        for row in rows:
            earlier = kept.get(row[0], {})
            row[:] = [new or earlier.get(title, "") for title, new in zip(titles, row, strict=True)]
        return found[1] + _markdown(titles, rows or old[2:])

    return _NAMED_TABLE.sub(renewed, page)


def _cells(table: str) -> list[list[str]]:
    lines = (line for line in table.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def _stress_rows(results: Results) -> Iterator[list[str]]:
    for check, names in stress.CHECKS.items():
        for name in names:
            if result := results.get(key(name, "auto", check=check.__name__)):
                figures = (f"{label}: {value:.3g}" for label, value in result.runs[0].items())
                yield [check.__doc__, name, "; ".join(figures)]


def _cell(results: Results, name: str, learner: str, show: Callable[[Result], str]) -> str:
    result = results.get(key(name, learner))
    return show(result) if result else ""


def _score(result: Result) -> str:
    if not result.mean < 1e6:
        return "diverges"
    digits = 3 if result.metric in ("rmse", "auc") else 1
    spread = f" ± {result.spread:.{digits}f}" if len(result.runs) > 1 else ""
    return f"{result.mean:.{digits}f}{spread}"


def _figure(name: str, digits: int = 1) -> Callable[[Result], str]:
    return lambda result: f"{result.average(name):,.{digits}f}"


def _weights(result: Result) -> str:
    return " : ".join(f"{result.average(f'weight_{expert}'):.1f}" for expert in _EXPERTS)


def _markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
