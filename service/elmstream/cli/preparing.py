"""What `elmstream learn` checks and configures before it posts the first block."""

from argparse import Namespace
from contextlib import suppress
from itertools import islice
from typing import Any

from elmstream.cli.terminal import say, warn
from elmstream.client import Client
from elmstream.config import ModelConfig
from elmstream.errors import Conflict, ElmstreamError, InvalidInput, NotFound
from elmstream.sources.files.opening import Files
from elmstream.sources.files.order import target_order
from elmstream.sources.files.sample import Sample
from elmstream.sources.files.source import Source
from elmstream.sources.files.streams import Table
from elmstream.tables.roles import Roles, absent, column_names, find
from elmstream.tables.schema.schema import Labelled, Schema
from elmstream.tables.table import NO_LIMITS, fold

_SCAN_ROWS = 1_000


def check_flags(files: Files, args: Namespace) -> None:
    if len(files.partitions) > 1 and (args.shuffle or args.skip is not None):
        flag = "--shuffle" if args.shuffle else "--skip"
        raise InvalidInput(
            "one_file_only",
            f"{flag} takes one file, and these are {len(files.partitions):,}. Learn that file "
            "alone, or join them into one.",
        )
    if args.ignore and files.rereadable:  # a misspelt name would leave the column among the inputs
        for _, source in files.sources():
            rows = next(source.batches(1))
            with source.locating_errors(rows):
                body = source.body(rows)
            for name in args.ignore:
                if body.table.keys is None and find(name, column_names(body)) is None:
                    raise absent("ignored", name, column_names(body))
            break


def prepare_model(client: Client, args: Namespace) -> dict[str, Any]:
    """Return the model's summary, which is empty if there is no such model."""
    keys = dict(args.config)
    if args.ignore and isinstance(columns := keys.get("columns", {}), dict):
        keys["columns"] = columns | dict.fromkeys(args.ignore, "ignore")
    try:
        # Either request queues behind any block that an interrupted run left with the service, so
        # the keys that are read next are complete.
        summary = client.configure(keys) if keys else client.summary(arrays=["beta"])
    except NotFound as error:
        if error.code != "model_not_found":
            raise
        return {}
    for flag in ("target", "task"):  # the service would say so too, unless every row is skipped
        given, held = getattr(args, flag), summary[flag]
        if given and held and fold(given) != fold(held):
            detail = f"The model's {flag} is {held!r}, not {given!r}. Use another --model."
            raise Conflict(f"{flag}_conflict", detail)
    return summary


class Inspection:
    """Samples the rows, to configure a new model and to warn of rows sorted by their target.

    Files are sampled before any row is learned, and a pipe as it is learned.
    """

    def __init__(
        self, client: Client, files: Files, args: Namespace, summary: dict[str, Any]
    ) -> None:
        self._client, self._files, self._args = client, files, args
        self._is_new = not summary.get("rows_seen")
        known = {key: summary.get(key) for key in ("target", "task")}
        config = ModelConfig.from_state(summary["config"] | known) if summary else ModelConfig()
        self._sample = Sample(config, Roles(args.target, args.task, args.weight, args.id))
        self._whole: Labelled | None = None

    def scan(self, first_file: int, most_blocks: int | None = None) -> int:
        """Sample the files from this one on, or each one's start. Returns the rows: 0 of a pipe."""
        if not self._files.rereadable:
            return 0
        for _, source in self._files.sources(first_file):
            for rows in islice(source.batches(_SCAN_ROWS), most_blocks):
                self._sample.add(source, rows)
        # The sample is read as a new model would read it, so its errors hold only for a new model.
        self._whole = self._sample.read() if self._is_new else self._try_to_read()
        if not self._args.shuffle:
            self._warn_if_sorted(self._whole)
        elif not self._is_new:
            self._check_every_row(self._model_schema())
        elif self._whole:
            self._check_every_row(self._whole.schema)
        return self._sample.rows

    def before_block(self, source: Source, rows: Table) -> None:
        if not source.rereadable:
            self._sample.add(source, rows)
        whole = self._whole
        if self._is_new and (keys := self._sample.new_config(whole, source, rows)):
            self._client.configure(keys)
            # These types are now declared, so the service won't repeat the sample's warnings.
            notices = whole.warnings if whole else []
            warn(vars(notice) for notice in notices if notice.column in keys.get("columns", ()))
        self._is_new = False

    def finish(self) -> None:
        if not self._files.rereadable:
            self._warn_if_sorted(self._try_to_read())

    def _try_to_read(self) -> Labelled | None:
        with suppress(ElmstreamError):
            return self._sample.read()
        return None

    def _check_every_row(self, schema: Schema) -> None:
        """A shuffle can't be resumed once the file is edited, so any fault must show beforehand."""
        for _, source in self._files.sources():
            for rows in source.batches(_SCAN_ROWS):
                schema = self._sample.admit(schema, source, rows).schema

    def _model_schema(self) -> Schema:
        from elmstream.model.snapshot import read_snapshot  # with scipy, which is slow to import

        return read_snapshot(self._client.snapshot(), NO_LIMITS).schema

    def _warn_if_sorted(self, sample: Labelled | None) -> None:
        if sample and (order := target_order(sample.y)):
            first, *others = self._files.partitions
            subject = (
                f"these files are {order} by their" if others else f"{first.name} is {order} by its"
            )
            say(
                f"warning: {subject} target, which a model takes for drift: it will favour the "
                f"last rows. Unless this is their order in time, {'join them and ' * bool(others)}"
                "use --shuffle (with --pass 2 for rows that are learned by then)."
            )
