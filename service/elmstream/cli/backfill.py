"""Internal. `elmstream learn --dask`: the first and last rows in order, and a merge between."""

import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from elmstream.cli.files import needs_fewer_rows
from elmstream.cli.preparing import Inspection, prepare_model
from elmstream.cli.progress import Progress
from elmstream.cli.terminal import counted, say, warn, warn_once
from elmstream.cli.undoing import RowCount, RowsUndone
from elmstream.client import Client
from elmstream.errors import Conflict, ElmstreamError, InvalidInput, NotFound, TooLarge
from elmstream.learning.backfill.reduction import LAST_ROWS
from elmstream.model import backfill, configuring
from elmstream.model.model import Model
from elmstream.model.snapshot import read_snapshot
from elmstream.sources.backfill import passes
from elmstream.sources.backfill.cluster import Cluster, connect
from elmstream.sources.backfill.commits import SOURCE, Commits
from elmstream.sources.backfill.plan import (
    Plan,
    Survey,
    find_new_rows,
    rows_of,
    tasks_of,
    without_copies,
)
from elmstream.sources.backfill.reading import File, read, read_blocks
from elmstream.sources.backfill.record import LakeRecord
from elmstream.sources.files.opening import Files
from elmstream.sources.files.resume.keys import LearnedKeys, listing_digests
from elmstream.sources.files.resume.overlap import row_hashes, sketch_text
from elmstream.tables.roles import Roles
from elmstream.tables.table import NO_LIMITS

_ATTEMPTS = 3
# A new model's column types come from the first blocks of so many files or row groups.
_SAMPLED_SPANS, _SAMPLED_BLOCKS = 32, 10


def learn(client: Client, files: Files, args: Namespace) -> None:
    _check_flags(files, args)
    _check_service(client)
    started = time.monotonic()
    with connect(args.dask) as cluster:
        run = _Run(client, cluster, files, args)
        try:
            run.learn()
        except (ElmstreamError, KeyboardInterrupt) as error:
            if run.rows and not isinstance(error, RowsUndone):
                say(f"Got through {counted(run.rows)}. The same command goes on from there.")
            raise
    if run.skipped:
        again = f" To learn them again, use --pass {args.number + 1}." * (not run.rows)
        print(f"Skipped {counted(run.skipped)} already learned.{again}")
    if run.rows:
        rate = f"{run.rows / (time.monotonic() - started):,.0f} rows/s"
        print(f"Learned {counted(run.rows)} at {rate}, {run.merged:,} of them on Dask.", flush=True)


def _check_flags(files: Files, args: Namespace) -> None:
    if args.shuffle or args.skip is not None:
        flag = "--shuffle" if args.shuffle else "--skip"
        detail = (
            f"Dask's workers read their files in order from the start. Leave out {flag} or --dask."
        )
        raise InvalidInput("not_with_dask", detail)
    if not (files.rereadable and Path(files.partitions[0].path).is_file()):
        detail = "Dask's workers can't read a pipe. Save it as files, or leave out --dask."
        raise InvalidInput("not_with_dask", detail)


def _check_service(client: Client) -> None:
    try:
        client.positions()
    except NotFound as error:
        detail = "This service can't merge a backfill. Upgrade it, or leave out --dask."
        raise NotFound(error.code, detail) from None


class _Run:
    """`rows` are learned by this run, `merged` of them on Dask, and `skipped` by earlier ones."""

    def __init__(self, client: Client, cluster: Cluster, files: Files, args: Namespace) -> None:
        self._client, self._cluster, self._files, self._args = client, cluster, files, args
        self._roles = Roles(args.target, args.task, args.weight, args.id)
        self._record = LakeRecord(args.paths, args.number)
        self._epochs: list[str] = []
        self._count = RowCount(0)
        self.rows = self.merged = self.skipped = 0

    def learn(self) -> None:
        """A run is overtaken only when another has learned rows, so that can't go on for ever."""
        prepare_model(self._client, self._args)
        changes = 0
        while True:
            try:
                if self._attempt():
                    return
            except Conflict as error:
                changes += error.code == "model_changed"
                if error.code not in ("model_changed", "overtaken") or changes == _ATTEMPTS:
                    raise
                warn_once(f"{error.detail} Starting again from what the model has now.")
            except TooLarge as error:
                if not needs_fewer_rows(error, self._args.block_rows):
                    raise
                self._args.block_rows //= 2

    def _attempt(self) -> bool:
        """False if the first rows had too little weight to fix the layer, so more must follow."""
        model, number = self._model(), self._args.number
        backfill.check_columns(model.schema)
        self._count = RowCount(model.rows_seen)
        commits = Commits(self._client, number, model.positions.get(SOURCE))
        head_rows, tail_rows = _rows_in_order(model)
        head_rows = head_rows and max(head_rows, self.rows)  # doubling keeps the attempts few
        if not (files := self._new_rows(model, commits.known, max(head_rows, tail_rows))):
            return True
        commits.files = [file.whole_key(number) for file in files]
        plan = Plan.of(files, head_rows, tail_rows)
        if len(plan.middle) > backfill.MOST_FILES:
            detail = f"--dask takes {backfill.MOST_FILES:,} new files in a run. Name fewer folders."
            raise InvalidInput("too_many_files", detail)
        self._inspect(files)
        model = model if model.rows_seen else self._model()
        # The reduction checks its own rows, but by then the head would be learned.
        self._check(model, files if plan.head else plan.tail)
        self._learn_in_order(plan.head, commits)
        if plan.middle:
            if plan.head:
                model = self._model()
                commits.checked_keys()
                if backfill.is_warming_up(model):
                    return False
            self._merge(plan.middle, model, commits)
        self._learn_in_order(plan.tail, commits)
        return True

    def _model(self) -> Model:
        """Raise if it is no longer the one that this run began with."""
        try:
            model = read_snapshot(self._client.snapshot(), NO_LIMITS)
        except NotFound:
            model = configuring.create({}, NO_LIMITS)
        if self._epochs and self._epochs != list(model.lineage):
            raise backfill.replaced()
        self._epochs = list(model.lineage) if model.rows_seen else []
        return model

    def _new_rows(self, model: Model, keys: list[str], in_order: int) -> list[Survey]:
        partitions, options = self._files.partitions, self._files.options
        learned, listings = (
            LearnedKeys(self._args.number, keys),
            [*listing_digests(partitions, options)],
        )
        finished, rows = learned.finished_files(listings)
        if not finished:
            self._record.check_keys_remain(model, keys)
        rest = list(zip(map(File.of, partitions[finished:]), listings[finished:], strict=True))
        files, block_rows = [], self._args.block_rows
        with Progress() as progress:
            for file in find_new_rows(self._cluster, rest, learned, options, block_rows, in_order):
                files.append(replace(file, listing=file.listing and f"{file.listing}.{rows}"))
                rows += file.marks[-1].row
                progress.add(file.marks[-1].row)
        if not rows:
            raise InvalidInput("empty_block", "There are no rows in these files.")
        files = without_copies(files, warn_once)
        self.skipped = max(rows - rows_of(files) - self.rows, 0)
        return files

    def _inspect(self, files: Sequence[Survey]) -> None:
        """Configure a new model from a sample, as `learn` does from all the rows."""
        summary = {}
        with suppress(NotFound):
            summary = self._client.summary()
        spans = [span for file in files for span in file.spans_left()]
        some = spans[:: -(-len(spans) // _SAMPLED_SPANS)]
        partitions = [replace(span.file.partition, row_group=span.row_group) for span in some]
        with closing(Files(partitions, self._files.options)) as sampled:
            inspection = Inspection(self._client, sampled, self._args, summary)
            inspection.scan(0, _SAMPLED_BLOCKS)
            inspection.before_block(*next(read(spans, sampled.options, self._args.block_rows)))

    def _parser(self, model: Model) -> passes.Parser:
        options, largest = self._files.options, model.learner.elm.largest
        return passes.Parser(options, self._roles, model.config, model.schema, largest)

    def _check(self, model: Model, files: Sequence[Survey]) -> None:
        parser, tasks = self._parser(model), tasks_of(files, self._args.block_rows)
        # The first block gives a new model its schema, which every task must start from.
        first = tasks[0][0]
        list(parser.blocks([first.within(first.start, first.start + self._args.block_rows)]))
        with Progress(rows_of(files)) as progress:
            passes.check(self._cluster, parser, tasks, progress.add)

    def _merge(self, files: list[Survey], model: Model, commits: Commits) -> None:
        backfill.check_can_backfill(model)
        basis, tasks = backfill.Basis.of(model), tasks_of(files, self._args.block_rows)
        keys = [file.whole_key(self._args.number) for file in files]
        with Progress(rows_of(files)) as progress:
            parser, counts, reduction = passes.reduce(
                self._cluster, self._parser(model), model, tasks, progress.add
            )
        warn(vars(notice) for notice in parser.warnings)
        known = commits.digest(keys)
        data = backfill.Backfill(basis, parser.schema, counts, reduction, keys, known).pack()
        moves = self._record.moves(model, [*commits.posted, *keys][0])
        try:
            reply = commits.send(partial(self._client.backfill_bytes, data), keys, moves)
        except NotFound:
            raise backfill.replaced() from None
        self._note(reply)
        self.rows, self.merged = self.rows + reply["rows"], self.merged + reply["rows"]

    def _learn_in_order(self, files: Sequence[Survey], commits: Commits) -> None:
        with Progress(rows_of(files)) as progress:
            for file in files:
                self._post_blocks(file, commits, progress)

    def _post_blocks(self, file: Survey, commits: Commits, progress: Progress) -> None:
        args, ends = self._args, list(pairwise(file.marks))
        sizes = [end.row - start.row for start, end in ends]
        blocks = read_blocks(file.spans_left(), self._files.options, sizes)
        roles = {role: getattr(args, role) for role in ("target", "task", "weight", "id")}
        post = partial(self._client.learn_bytes, **roles)
        for (start, end), (source, rows) in zip(ends, blocks, strict=True):
            key = file.key(args.number, start, end, sketch_text(row_hashes(source, rows, args.id)))
            with source.locating_errors(rows):
                request = partial(post, source.data(rows), source.content_type, key)
                reply = commits.send(request, [key], {})
            self._note(reply)
            self.rows += len(rows)
            progress.add(len(rows), reply["score"])

    def _note(self, reply: dict[str, Any]) -> None:
        warn(reply["warnings"])
        if self._count.fell_before(reply):
            raise RowsUndone


def _rows_in_order(model: Model) -> tuple[int, int]:
    """The first rows fix the hidden layer. The last give the calibration and the blend."""
    config, elm = model.config, model.learner.elm
    if config.algorithm == "auto":
        head = config.memory_rows - elm.rows
    else:
        head = min(config.warmup_rows, config.memory_rows) - elm.rows if elm.warming_up else 0
    return max(head, 0), min(config.memory_rows, LAST_ROWS)
