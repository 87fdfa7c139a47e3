"""Carrying out a group of jobs on a draft. Pure computation, run off the event loop."""

from collections.abc import Sequence
from dataclasses import asdict

from elmstream.errors import ElmstreamError, Notice
from elmstream.limits import Limits
from elmstream.models.draft import Draft
from elmstream.models.jobs import Admitted, Change, Job, Learning, Reply
from elmstream.store.records import Receipt

Outcomes = dict[Job, Reply | Exception]

_RECOVERED = Notice(
    "checkpoint_recovered",
    "The newest checkpoint was damaged. The model was rebuilt from the one before and the log, "
    "and no block was lost. Check Redis's disk and memory.",
)


def apply(
    draft: Draft,
    jobs: Sequence[Job],
    pending: dict[str, bytes],
    undone: dict[str, Receipt],
    limits: Limits,
) -> Outcomes:
    """`jobs` is one change, or any number of blocks. `undone` has their earlier receipts."""
    outcomes: Outcomes = {}
    if isinstance(jobs[0], Change):
        try:
            outcomes[jobs[0]] = jobs[0].apply(draft)
        except ElmstreamError as error:
            outcomes[jobs[0]] = error
    else:
        outcomes = _learn(
            draft, [job for job in jobs if isinstance(job, Learning)], pending, limits
        )
    for job, reply in outcomes.items():
        if job.retry and isinstance(reply, dict) and (draft.changed or draft.parent.token):
            if not draft.changed:  # labels of which none was pending
                draft.note()
            # A later rollback may bring back a state in which the earlier attempt counts.
            earlier = undone[job.retry.key].applied[-7:] if job.retry.key in undone else []
            applied = [*earlier, (draft.epoch, reply["version"])]
            draft.receipts[job.retry.key] = Receipt(job.retry.fingerprint, reply, applied)
    return outcomes


def describe(warnings: Sequence[Notice]) -> list[dict[str, str]]:
    return [{k: v for k, v in asdict(warning).items() if v is not None} for warning in warnings]


def _learn(
    draft: Draft, jobs: list[Learning], pending: dict[str, bytes], limits: Limits
) -> Outcomes:
    model = draft.model
    outcomes: Outcomes = {}
    admitted: dict[Job, Admitted] = {}
    lessons = []
    schema = model.schema
    for job in jobs:
        try:
            admitted[job] = rows = job.admit(model, schema, pending, limits)
        except Exception as error:  # a bad block fails alone
            outcomes[job] = error
            continue
        if rows.lesson:
            lessons.append(rows.lesson)
            schema = rows.lesson.schema
        for row_id in rows.labelled:
            del pending[row_id]
            draft.labelled.append(row_id)

    version, rows_seen, start = draft.version, model.rows_seen, 0
    learned = draft.learn(lessons) if lessons else None
    shared = [*(learned.warnings if learned else []), *([_RECOVERED] if draft.damaged else [])]
    for waiting, rows in admitted.items():
        count = rows.lesson.rows if rows.lesson else 0
        version, rows_seen, start = version + bool(count), rows_seen + count, start + count
        outcomes[waiting] = {
            "version": version,
            "rows": count,
            "rows_seen": rows_seen,
            "task": schema.task,
            "duplicate": False,
            "warnings": describe([*rows.warnings, *shared]),
            "score": learned.score(slice(start - count, start)) if learned and count else None,
            **rows.extra,
        }
    return outcomes
