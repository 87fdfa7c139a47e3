"""The service words its advice for HTTP. This rewords it as flags and subcommands."""

import json
import re
import shlex
from argparse import Namespace
from typing import Any

from elmstream.tables.values.wording import printable_json

_REQUEST = re.compile(r"(PUT|PATCH)(?: the config| the model with)? (?=\{)")
_REWORDINGS = (
    (r"\?(target|task|weight|id)=(?=\w)", r"--\1 "),
    (r"\?(target|task|weight|id)=", r"--\1"),
    (r"send (Content-Type: text/csv;)", r"use \1"),
    (r"send them unquoted, as (text/csv;)", r"leave them unquoted, and use \1"),
    (r"(?:Content-Type: )?text/csv; ?charset=", "--encoding "),
    (r"(?:(?:Content-Type: )?text/csv; ?|(?<=\s))(header|decimal|delimiter)=(?=[a-z])", r"--\1 "),
    (r"PATCH it, or DELETE it to start again, or", "Change that with `elmstream update`, or"),
    (r"DELETE it to start again, or use a new model name", "Use another --model"),
    (r"(?:another|a new) model name(, or DELETE this model[a-z ]*)?", "another --model"),
    (r"DELETE the model and send its rows again", "learn the file as another --model"),
    (r"PATCH can't", "`elmstream update` can't"),
    (r"PUT a new model", "learn another --model with --config"),
    (r"PATCH (?=`|a lower)", "use `elmstream update` to set "),
    (r'declaring "classes"', '"classes" in --config'),
    (r'declare the column as "ignore"', "leave the column out with --ignore"),
    (r"Leave `(interval|explain)` out", r"Leave --\1 out"),
    (r"read `probabilities`", "use --probabilities"),
    (r"Send (the rows|them) in smaller blocks|Send smaller blocks", "Use a smaller --block-rows"),
    (r', or name yours with "columns"', ", or give the file a header"),
    (r"Post a block to \S+ to create it; GET /models", "`elmstream status`"),
    (r"Post a block of labelled rows", "Run `elmstream learn`"),
    (r"The block is empty: it has no rows\. Send", "The file is empty: it has no rows. It needs"),
    (r"\b([Tt]he) body\b", r"\1 file"),
)


def reword(detail: str, args: Namespace) -> str:
    """`args` are the running command's, so that an advised one reaches the same model."""
    if request := _REQUEST.search(detail):
        try:
            keys, end = json.JSONDecoder().raw_decode(detail, request.end())
        except ValueError:
            return detail
        advice = _as_config(keys, args) if request[1] == "PUT" else _as_update(keys, args)
        return reword(detail[: request.start()], args) + advice + reword(detail[end:], args)
    for pattern, wording in _REWORDINGS:
        detail = re.sub(pattern, wording, detail)
    return detail


def _as_config(keys: dict[str, Any], args: Namespace) -> str:
    """Only the last --config counts, so the advised one includes what was given."""
    given = getattr(args, "config", {})
    if "columns" in keys and isinstance(given.get("columns"), dict):
        keys = {**keys, "columns": given["columns"] | keys["columns"]}
    return f"pass --config {shlex.quote(printable_json(given | keys))}"


def _as_update(keys: dict[str, Any], args: Namespace) -> str:
    words = ["elmstream update", shlex.quote(printable_json(keys))]
    if (model := getattr(args, "model", None)) not in (None, "default"):
        words += ["--model", shlex.quote(model)]
    if url := getattr(args, "url", None):
        words += ["--url", shlex.quote(re.sub(r"[^/]*@", "", url))]
    # A retyped column starts afresh, and a second run would skip the rows as learned.
    retypes = any(kind != "ignore" for kind in keys.get("columns", {}).values())
    advice = f"run `{' '.join(words)}`"
    if retypes and hasattr(args, "number"):
        advice += ", and learn any rows that need it again with --pass 2"
    return advice
