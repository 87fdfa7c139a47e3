"""Applying a group of jobs to a transaction. Pure computation, which runs off the event loop."""

from collections.abc import Sequence
from dataclasses import asdict

from elmstream.errors import ElmstreamError, Notice
from elmstream.limits import Limits
from elmstream.store.records import Receipt
from elmstream.usecases.commits.jobs import Admitted, Change, Job, LearnJob, Reply
from elmstream.usecases.commits.transaction import Transaction

Outcomes = dict[Job, Reply | Exception]

# A receipt remembers this many earlier attempts that a rollback undid.
_EARLIER_ATTEMPTS = 7
_RECOVERED = Notice(
    "checkpoint_recovered",
    "The newest checkpoint was damaged. The model was rebuilt from the one before and the log, "
    "and no block was lost. Check Redis's disk and memory.",
)


def apply(
    transaction: Transaction, jobs: Sequence[Job], undone: dict[str, Receipt], limits: Limits
) -> Outcomes:
    """`jobs` is one change, or any number of blocks. `undone` has their earlier receipts."""
    outcomes: Outcomes = {}
    if isinstance(jobs[0], Change):
        try:
            outcomes[jobs[0]] = jobs[0].apply(transaction)
        except ElmstreamError as error:
            outcomes[jobs[0]] = error
    else:
        outcomes = _learn(transaction, [job for job in jobs if isinstance(job, LearnJob)], limits)
    if transaction.changed or transaction.parent.token:  # a receipt alone creates no model
        for job, reply in outcomes.items():
            if (key := job.idempotency_key) and isinstance(reply, dict):
                # A later rollback may bring back a state in which an earlier attempt counts.
                earlier = undone[key.key].applied[-_EARLIER_ATTEMPTS:] if key.key in undone else []
                applied = [*earlier, (transaction.epoch, reply["version"])]
                transaction.receipts[key.key] = Receipt(key.fingerprint, reply, applied)
    return outcomes


def describe(warnings: Sequence[Notice]) -> list[dict[str, str]]:
    return [{k: v for k, v in asdict(warning).items() if v is not None} for warning in warnings]


def _learn(transaction: Transaction, jobs: list[LearnJob], limits: Limits) -> Outcomes:
    model = transaction.model
    outcomes: Outcomes = {}
    admitted: dict[Job, Admitted] = {}
    batches = []
    schema = model.schema
    for job in jobs:
        try:
            admitted[job] = rows = job.admit(transaction, schema, limits)
        except Exception as error:  # a bad block fails alone
            outcomes[job] = error
            continue
        if rows.batch:
            batches.append(rows.batch)
            schema = rows.batch.schema

    version, rows_seen = transaction.version, model.rows_seen
    learned = transaction.learn(batches) if batches else None
    scores = iter(learned.scores() if learned else [])
    shared = [
        *(learned.warnings if learned else []),
        *([_RECOVERED] if transaction.damaged else []),
    ]
    for waiting, rows in admitted.items():
        count = rows.batch.rows if rows.batch else 0
        version, rows_seen = version + bool(count), rows_seen + count
        outcomes[waiting] = {
            "version": version,
            "rows": count,
            "rows_seen": rows_seen,
            "task": schema.task,
            "duplicate": False,
            "warnings": describe([*rows.warnings, *shared]),
            "score": next(scores) if rows.batch else None,
            **rows.extra,
        }
    return outcomes
