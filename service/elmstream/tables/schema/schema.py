"""What a model knows about its columns and target, and how a body becomes arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elmstream.config import Declaration, Label, ModelConfig, Task
from elmstream.errors import InvalidInput, Notice
from elmstream.limits import Limits
from elmstream.state import Array, State
from elmstream.tables.formats.pending import to_records
from elmstream.tables.roles import Roles
from elmstream.tables.schema.aliases import with_present_names
from elmstream.tables.schema.changes import with_declared, with_renamed
from elmstream.tables.schema.checks import check_amounts, check_category, unseen_values
from elmstream.tables.schema.column import Column
from elmstream.tables.schema.field_map import FieldMap, Filled, Texts
from elmstream.tables.schema.inference import infer_type, with_spelling
from elmstream.tables.schema.layout import Layout, Request, make_layout
from elmstream.tables.schema.matching import check_records
from elmstream.tables.schema.names import Names
from elmstream.tables.schema.targets import Targets
from elmstream.tables.schema.weights import read_weights
from elmstream.tables.table import Body, Table, check_size, clean_names
from elmstream.tables.values.cells import Cell, Cells
from elmstream.tables.values.wording import PATCH, PUT

__all__ = ["Inputs", "Labelled", "Roles", "Schema", "Texts"]

_MOST_LAYOUTS = 16


@dataclass(frozen=True)
class Labelled:
    """A block ready to learn, and the schema that the model has once it is learned."""

    schema: "Schema"
    X: Array
    y: Array
    weights: Array
    warnings: list[Notice]
    texts: Texts


class Inputs(NamedTuple):
    """Rows to predict from: n×f fields, and the strings of the text fields."""

    X: Array
    texts: Texts
    warnings: list[Notice]


@dataclass(frozen=True)
class Schema:
    """Immutable. A change makes a new schema, in which every field and class keeps its index.

    `retired_fields` belonged to a column that was retired or retyped. They hold NaN from then on.
    """

    names: Names = field(default_factory=Names)
    targets: Targets = field(default_factory=Targets)
    field_columns: tuple[str, ...] = ()
    categorical: tuple[bool, ...] = ()
    decimal_marks: dict[str, str] = field(default_factory=dict)
    retired_fields: tuple[int, ...] = ()

    @classmethod
    def new(cls, config: ModelConfig) -> "Schema":
        target = None if config.target is None else clean_names([config.target])[0]
        return cls(with_declared(Names(target=target), config.columns)[0], Targets.new(config))

    @property
    def columns(self) -> list[Column]:
        return list(self.names.columns)

    @property
    def input_names(self) -> list[str]:
        names = [column.name for column in self.names.columns if column.fields]
        return names + [former for former, name in self.names.aliases.items() if name in names]

    @property
    def target(self) -> str | None:
        return self.names.target

    @property
    def task(self) -> Task | None:
        return self.targets.task

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.targets.classes

    @property
    def class_order(self) -> list[int]:
        return self.targets.order

    @property
    def outputs(self) -> int:
        return self.targets.width or len(self.targets.classes)

    @cached_property
    def text_fields(self) -> tuple[int, ...]:
        return tuple(f for c in self.names.columns if c.type == "text" for f in c.fields)

    @cached_property
    def trend_fields(self) -> tuple[int, ...]:
        return tuple(f for c in self.names.columns if c.trend for f in c.fields[-1:])

    @cached_property
    def values(self) -> dict[str, list[Label]]:
        """The sorted values of each category that has few, by its name."""
        return {
            column.name: sorted(column.values, key=lambda value: (isinstance(value, str), value))
            for column in self.names.columns
            if column.values
        }

    @cached_property
    def value_codes(self) -> dict[int, frozenset[float]]:
        """For the field of each category whose values are kept, their codes."""
        return {f: c.value_codes for c in self.names.columns if c.values for f in c.fields}

    @cached_property
    def format(self) -> int:
        """The oldest stored format that can hold this schema."""
        is_new = self.retired_fields or self.names.aliases
        return 2 if is_new or any(column.needs_format_2 for column in self.names.columns) else 1

    def admit(self, body: Body, roles: Roles, config: ModelConfig, limits: Limits) -> Labelled:
        """Check a block for learning. Its schema is this very object if nothing is new."""
        try:
            return self._admit(*self._in_own_terms(body, roles), config, limits)
        except InvalidInput as error:
            if not self.names.started:
                error.detail = error.detail.replace(PATCH, PUT)
            raise body.locate(error) from None

    def _admit(self, body: Body, roles: Roles, config: ModelConfig, limits: Limits) -> Labelled:
        table = body.rebuild([c.name for c in self.columns]) if body.rebuild else body.table
        layout, field_map = self._layout(table, body, roles, config, learning=True)
        table = self._with_decimal_of_numbers(table, layout)
        warnings = [*body.warnings, *body.empty_row_warnings, *layout.warnings]
        labels: Cells | Sequence[Cell] | Array | None = body.y
        if labels is None:
            read = table.numeric_cells if (self.task or roles.task) == "regression" else table.cells
            labels = read(layout.target or 0, layout.names.target)
        elif layout.target is not None and roles.target is not None and not table.notation.mixed:
            raise InvalidInput("contradiction", 'Give either "y" or a target column, not both.')
        targets, y, notices = self.targets.admit(labels, roles.task, self.decimal_marks, limits)
        weights = read_weights(table, body, layout, roles, self.decimal_marks, warnings)

        schema = self
        if layout.names is not self.names or self._unsettled:
            check_size(1, len(layout.names.columns), limits)
            schema = self._with_fields(table, layout, config, warnings)
            if schema is not self:
                field_map = FieldMap.plan(schema.names.columns, layout, schema.field_columns)
        check_size(table.rows, 1, limits)
        filled = field_map.fill(table, config.timezone, self.decimal_marks, limits)
        if filled.categories or filled.amounts:
            schema = schema._with_checked(filled, self.names, config, warnings)
        if targets is not self.targets:
            schema = replace(schema, targets=targets)
        delimiter, mark = table.notation[:2]
        if delimiter and mark and self.decimal_marks.get(delimiter) != mark:
            schema = replace(schema, decimal_marks={**self.decimal_marks, delimiter: mark})
        warnings = list(dict.fromkeys(warnings + notices))
        return Labelled(schema, filled.X, y, weights, warnings, filled.texts)

    def inputs(
        self,
        body: Body,
        roles: Roles,
        config: ModelConfig,
        known_codes: Mapping[int, frozenset[float]] | None = None,
    ) -> Inputs:
        """Read rows to predict from. A code that its field's `known_codes` lack is warned of."""
        body, roles = self._in_own_terms(body, roles)
        self.targets.told(roles.task)
        layout, field_map = self._layout(body.table, body, roles, config, learning=False)
        table = self._with_decimal_of_numbers(body.table, layout)
        try:
            X, texts, categories, amounts = field_map.fill(
                table, config.timezone, self.decimal_marks, body.limits
            )
        except InvalidInput as error:
            raise body.locate(error) from None
        warnings = [*body.warnings, *layout.warnings]
        for column, cells in amounts:
            warnings += check_amounts(column, cells, learned=True)[1]
        for column, cells, codes in categories:
            known = known_codes.get(column.start or 0) if known_codes else None
            if known and not known.issuperset(codes):
                warnings += unseen_values(cells, codes, known)
        if roles.id is not None:
            warnings += body.empty_row_warnings
        elif body.empty_rows:
            above = np.array(body.empty_rows) - np.arange(len(body.empty_rows))
            X = np.insert(X, above, np.nan, axis=0)
            texts = {
                f: np.insert(np.array(t, object), above, "").tolist() for f, t in texts.items()
            }
        return Inputs(X, texts, warnings)

    def rows_to_keep(self, body: Body, roles: Roles, config: ModelConfig) -> list[bytes]:
        """Return rows for their late labels. A model with no rows has yet to check them."""
        body, roles = self._in_own_terms(body, roles)
        self.targets.told(roles.task)
        layout, _ = self._layout(body.table, body, roles, config, learning=False)
        if self.names.started:
            body = replace(body, table=self._with_decimal_of_numbers(body.table, layout))
        else:
            replace(self, names=layout.names).check_inputs(replace(body, weight=None), config)
        return to_records(body, roles, layout.target)

    def check_inputs(self, body: Body, config: ModelConfig) -> None:
        """Raise what learning these rows would, whatever their targets and any "weights"."""
        ones = np.ones(body.rows)
        weights = None if body.weights is None else ones
        blank = replace(body, y=ones, weights=weights, target=None, task=None)
        replace(self, targets=Targets()).admit(blank, Roles(), config, body.limits)

    def declare(self, columns: Mapping[str, Declaration], limits: Limits) -> "Schema":
        """Add, retype or retire columns. A retyped one gets new fields from its next block."""
        check_size(1, len(columns), limits)
        names, retired = with_declared(self.names, columns)
        check_size(1, len(names.columns), limits)
        if names == self.names:
            return self
        return replace(self, names=names, retired_fields=(*self.retired_fields, *retired))

    def rename(self, former: str, name: str) -> "Schema":
        """Rename a column, the target, the weight or an id. Either name is then accepted."""
        names, old = with_renamed(self.names, former, name)
        owners = (names.aliases.get(old, old) if f == old else f for f in self.field_columns)
        return replace(self, names=names, field_columns=tuple(owners))

    def to_state(self) -> State:
        return {
            "names": self.names.to_state(),
            "targets": self.targets.to_state(),
            "field_columns": self.field_columns,
            "categorical": self.categorical,
            "marks": self.decimal_marks,
            **({"retired": self.retired_fields} if self.retired_fields else {}),
        }

    @classmethod
    def from_state(cls, state: State) -> "Schema":
        return cls(
            names=Names.from_state(state["names"]),
            targets=Targets.from_state(state["targets"]),
            field_columns=tuple(state["field_columns"]),
            categorical=tuple(state["categorical"]),
            decimal_marks=dict(state["marks"]),
            retired_fields=tuple(state.get("retired", ())),
        )

    @cached_property
    def _layouts(self) -> dict[Request, tuple[Layout, FieldMap]]:
        return {}

    @cached_property
    def _unsettled(self) -> bool:
        return any(c.width and (c.start is None or not c.settled) for c in self.names.columns)

    def _layout(
        self, table: Table, body: Body, roles: Roles, config: ModelConfig, learning: bool
    ) -> tuple[Layout, FieldMap]:
        request = Request(
            table.names,
            table.width,
            table.keys is not None,
            table.notation.delimiter is not None and not table.notation.mixed,
            roles.target,
            roles.weight,
            body.id_columns if roles.id is None else (roles.id,),
            body.y is not None,
            learning,
            config.unknown_columns,
        )
        known = self._layouts.get(request)
        if known is None:
            layout = make_layout(self.names, request)
            if layout.names == self.names:
                layout = replace(layout, names=self.names)
            known = layout, FieldMap.plan(layout.names.columns, layout, self.field_columns)
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            if not layout.names.started or table.width <= 2 * len(layout.names.columns) + 100:
                self._layouts[request] = known
        if learning or self.names.started:
            check_records(table, known[0].inputs, known[0].others)
        return known

    def _with_decimal_of_numbers(self, table: Table, layout: Layout) -> Table:
        """Take a CSV's decimal mark from number columns only, not from a version such as 2.1."""
        delimiter, mark, _, declared = table.notation
        if table.with_decimal_of is None or declared or mark is None:
            return table
        if self.decimal_marks.get(delimiter or "", "." if delimiter == "," else None) == mark:
            return table
        columns = layout.names.columns
        amounts = [at for place, at in layout.sources if columns[place].type == "number"]
        roles = [layout.weight, None if self.task == "classification" else layout.target]
        return table.with_decimal_of(amounts + [at for at in roles if at is not None]) or table

    def _in_own_terms(self, body: Body, roles: Roles) -> tuple[Body, Roles]:
        roles = roles.joined(body)
        return with_present_names(self.names, body, roles) if self.names.aliases else (body, roles)

    def _with_fields(
        self, table: Table, layout: Layout, config: ModelConfig, warnings: list[Notice]
    ) -> "Schema":
        """Give types and fields to the columns that are in this table and have none."""
        columns = list(layout.names.columns)
        field_columns, categorical = list(self.field_columns), list(self.categorical)
        for place, position in layout.sources:
            column = columns[place]
            if not column.settled:
                kind, notices = infer_type(table, position, column.name, config)
                warnings += notices
                if kind is not None:
                    # The field that it had while all its cells were missing stays, as NaN.
                    start = column.start if kind == "number" else None
                    column = Column(column.name, kind, start, settled=True)
            if column.start is None:
                column = with_spelling(column, table, position, config)
                column = replace(column, start=len(field_columns))
                field_columns += [column.name] * column.width
                categorical += [column.type == "category"] * column.width
            columns[place] = column
        names = replace(layout.names, columns=tuple(columns), started=True)
        if names == self.names:
            return self
        return replace(
            self, names=names, field_columns=tuple(field_columns), categorical=tuple(categorical)
        )

    def _with_checked(
        self, filled: Filled, before: Names, config: ModelConfig, warnings: list[Notice]
    ) -> "Schema":
        results = [(read[0], *check_category(*read, config)) for read in filled.categories]
        for column, cells in filled.amounts:
            learned = any(
                old.name == column.name and old.fields == column.fields and old.settled
                for old in before.columns
            )
            results.append((column, *check_amounts(column, cells, learned)))
        warnings += [notice for _, _, notices in results for notice in notices]
        if not (changed := {new.name: new for old, new, _ in results if new is not old}):
            return self
        columns = tuple(changed.get(column.name, column) for column in self.names.columns)
        return replace(self, names=replace(self.names, columns=columns))
