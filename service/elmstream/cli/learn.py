"""`elmstream learn`: posts the rows that the model has yet to learn, block by block."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from elmstream.cli.arguments import add_service_arguments, at_least, json_object
from elmstream.cli.doubles import LateBlocks
from elmstream.cli.files import add_file_arguments, needs_fewer_rows, open_files
from elmstream.cli.preparing import Inspection, check_flags, prepare_model
from elmstream.cli.progress import Progress
from elmstream.cli.refit import add_wait_arguments, model_line, refit
from elmstream.cli.terminal import counted, say, warn, warn_once
from elmstream.cli.undoing import RowCount, RowsUndone
from elmstream.client import Client
from elmstream.errors import ElmstreamError, InvalidInput, NotFound, TooLarge
from elmstream.sources.files.opening import Files
from elmstream.sources.files.resume.feed import Feed, FeedOptions
from elmstream.sources.files.resume.keys import BlockKey, LearnedKeys, listing_digests
from elmstream.sources.files.source import Source
from elmstream.sources.files.streams import Table

MOST_KEYS = 100_000  # that a model keeps


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COL", help="column to predict (default: target, label or y)")
    add("--task", choices=["classification", "regression"], help="(default: inferred)")
    add("--weight", metavar="COL", help="column of row weights")
    add("--id", metavar="COL", help="column of row ids, which is never an input")
    add("--ignore", metavar="COL", action="append", default=[], help="leave out; may be repeated")
    add("--config", type=json_object, default={}, metavar="JSON", help="the model's config")
    add("--shuffle", action="store_true", help="learn the rows in a random order")
    add("--skip", type=at_least(0), metavar="ROWS", help="take the first ROWS rows as learned")
    add(
        "--pass",
        dest="number",
        type=at_least(1),
        default=1,
        metavar="N",
        help="with 2 or more, learn rows again that an earlier pass learned",
    )
    add(
        "--dask",
        metavar="ADDRESS",
        help="learn on a Dask cluster: its scheduler's address, local, or local:WORKERS",
    )
    add_wait_arguments(parser)
    add_service_arguments(parser)
    add_file_arguments(parser, block_rows=1_000)


def run(args: Namespace) -> None:
    with Client(args.url, args.model) as client:
        with open_files(args, client, args.shuffle) as files:
            check_flags(files, args)
            if args.dask is None:
                _Run(client, files, args).learn()
            else:
                _learn_on_dask(client, files, args)
        print(model_line(refit(client, args)))


def _learn_on_dask(client: Client, files: Files, args: Namespace) -> None:
    try:
        from elmstream.cli import backfill
    except ImportError as error:
        raise InvalidInput(
            "missing_extra",
            f"--dask needs Dask ({error}). Run: {sys.executable} -m pip install distributed",
        ) from None
    backfill.learn(client, files, args)


class _Run:
    def __init__(self, client: Client, files: Files, args: Namespace) -> None:
        self._client, self._files, self._args = client, files, args
        summary = prepare_model(client, args)
        self._inspection = Inspection(client, files, args, summary)
        self._count = RowCount(summary.get("rows_seen", 0))
        self._listings = list(listing_digests(files.partitions, files.options))
        self._learned, self._first_file, self._skipped = self._earlier_runs()
        self._total = 0  # rows, with those skipped
        self._sent: dict[BlockKey, str] = {}  # the file of each block of this run
        self._late_blocks = LateBlocks(client, self._learned, summary.get("version", 0))

    def _earlier_runs(self) -> tuple[LearnedKeys, int, int]:
        """The model's keys, and how many of the first files and rows they show to be finished."""
        several, texts = len(self._listings) > 1, []
        with suppress(NotFound):
            texts = self._client.keys("" if several else f"learn:{self._args.number}:")
        learned = LearnedKeys(self._args.number, texts)
        files, rows = learned.finished_files(self._listings)
        if several and not files and len(texts) >= MOST_KEYS:
            warn_once(
                f"The model keeps only its newest {MOST_KEYS:,} keys, so any of these files that "
                "it learned before those will be learned again. If so, stop, and name the new ones."
            )
        return learned, files, rows

    def learn(self) -> None:
        total = self._inspection.scan(self._first_file)
        self._total = total + self._skipped
        with Progress(total) as progress:
            try:
                for place, source in self._files.sources(self._first_file):
                    self._learn_file(source, self._listings[place], progress)
            except (ElmstreamError, KeyboardInterrupt) as error:
                if progress.rows and not isinstance(error, RowsUndone):
                    done = counted(progress.rows + self._skipped)
                    say(f"Got through {done}. The same command goes on from there.")
                if isinstance(error, InvalidInput):  # after others, the service may not answer
                    self._late_blocks.warn()
                raise
        self._inspection.finish()
        self._late_blocks.warn()
        if self._skipped:
            line = f"Skipped {counted(self._skipped)} already learned."
            if not progress.rows:
                line += f" To learn them again, use --pass {self._args.number + 1}."
            print(line)
        if progress.rows:
            print(f"Learned {counted(progress.rows)} at {progress.rate()}.", flush=True)

    def _learn_file(self, source: Source, listing: str, progress: Progress) -> None:
        args, sent, rows_before = self._args, [], progress.rows
        options = FeedOptions(args.block_rows, args.skip, args.shuffle, args.id)
        listing = listing and f"{listing}.{progress.rows + self._skipped}"
        feed = Feed(source, self._learned, options, listing)
        try:
            for key, rows in feed:
                _warn_of_overlap(source, feed)
                self._inspection.before_block(source, rows)
                try:
                    reply = self._post(source, key, rows)
                except TooLarge as error:
                    if not needs_fewer_rows(error, len(rows)):
                        raise
                    feed.block_rows = args.block_rows = len(rows) // 2
                    continue
                warn(reply["warnings"])
                self._check_nothing_undone(source, reply)
                self._late_blocks.note(key, source.name, is_first=progress.rows == rows_before)
                if source.rereadable:
                    sent.append(key)
                    progress.set_total(self._total - self._skipped - feed.skipped)
                progress.add(len(rows), reply["score"])
        finally:
            self._skipped += feed.skipped
        _warn_of_overlap(source, feed)
        if earlier := next((self._sent[key] for key in feed.matched if key in self._sent), None):
            warn_once(f"{source.name} starts with the rows of {earlier}, which are learned once.")
        for key in sent:
            self._learned.add(key)
            self._sent[key] = source.name

    def _check_nothing_undone(self, source: Source, reply: dict[str, Any]) -> None:
        """A pipe may be a live feed, which goes on after a rollback as a follower does."""
        if self._count.fell_before(reply):
            if source.rereadable:
                raise RowsUndone
            warn_once(
                "The model was rolled back, restored or deleted during this run. The rows that "
                "were undone still count as learned, so another run would skip them."
            )

    def _post(self, source: Source, key: BlockKey, rows: Table) -> dict[str, Any]:
        roles = {role: getattr(self._args, role) for role in ("target", "task", "weight", "id")}
        with source.locating_errors(rows):
            return self._client.learn_bytes(
                source.data(rows), source.content_type, str(key), **roles
            )


def _warn_of_overlap(source: Source, feed: Feed) -> None:
    overlap = feed.overlap
    if overlap.runs and not (overlap.has_ids and source.rereadable):
        fix = (
            "name a column of row ids with --id" if source.rereadable else "learn a file with --id"
        )
        warn_once(
            f"{source.name} shares {counted(overlap.rows)} with an earlier file, as a rolling "
            f"window does. They are learned again. To skip such rows, {fix}."
        )
    if overlap.known_ids:
        warn_once(
            f"{source.name} has ids that were learned from an earlier file, but in another order "
            "or with other values, so their rows are learned as new. If they are the same rows, "
            "export each window in the same order, or export only the new rows."
        )
