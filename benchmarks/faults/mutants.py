"""Temporary copies of the package, each with one guard taken out."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import elmstream

# The file, the guard, and what takes its place.
MUTANTS = {
    "version-check": (
        "store/lua/commit.lua",
        "(redis.call('HGET', head, 'token') or '') ~= plan.parent",
        "false",
    ),
    "idempotency-check": ("store/lua/begin.lua", "redis.call('HGET', KEYS[3], key)", "false"),
}


def run_on_mutant(name, *arguments):
    """Run the benchmark on the copy. Show its output, and return it."""
    path, guard, replacement = MUTANTS[name]
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(Path(elmstream.__file__).parent, Path(folder, "elmstream"))
        source = (package / path).read_text()
        if source.count(guard) != 1:
            sys.exit(f"{path} has changed: update MUTANTS.")
        (package / path).write_text(source.replace(guard, replacement))
        output = subprocess.run(
            [sys.executable, "-m", "benchmarks.faults", *arguments],
            env={**os.environ, "PYTHONPATH": folder},
            stdout=subprocess.PIPE,
            text=True,
        ).stdout
    print(output)
    return output
