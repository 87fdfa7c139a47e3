"""Runs the `sh` and `python` examples of each page, in order, against an empty service."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from elmstream import Client
from tests.support.processes import Service

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)
REFUSAL = re.compile(r'\s*```(json|text)\n[^`]*"status": ?4')
ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):8000")

# curl ends well whatever the reply, so its failures are noted. Variables last for the page.
SHELL = """
set -aeo pipefail
curl() {{
    [[ "$*" == *--fail* ]] || set -- "$@" --fail
    command curl "$@" || touch .refused
}}
source .variables
{code}
export -p > .variables
"""


def examples(page):
    """Each example's language and code, and whether the page shows it being refused."""
    text = page.read_text()
    return [
        (block[2], textwrap.dedent(block[3]), bool(REFUSAL.match(text, block.end())))
        for block in FENCE.finditer(text)
        if block[2] in ("sh", "python")
    ]


@pytest.fixture(scope="module")
def docs_service(tmp_path_factory, redis_server):
    with Service(tmp_path_factory.mktemp("docs"), redis_url=redis_server.url, prefix="docs") as own:
        yield own


@pytest.fixture
def empty_service(docs_service, monkeypatch):
    monkeypatch.setenv("ELMSTREAM_URL", docs_service.url)
    yield docs_service
    with Client() as client:
        for model in client.models():
            docs_service.http.delete(f"/models/{model['model']}").raise_for_status()


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, empty_service, tmp_path, monkeypatch):
    if any(kind == "sh" for kind, *_ in examples(page)):
        for program in ("bash", "curl"):
            if not shutil.which(program):
                pytest.skip(f"the shell examples need {program} on PATH")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / ".variables").touch()
    refused, names = tmp_path / ".refused", {}
    for kind, code, shown_refused in examples(page):
        code = ADDRESS.sub(f"127.0.0.1:{empty_service.port}", code)
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        script = ["bash", "-c", SHELL.format(code=code)]
        result = subprocess.run(script, input="", capture_output=True, text=True, timeout=120)
        report = code + result.stdout + result.stderr
        assert result.returncode == 0, report
        assert refused.exists() == shown_refused, report
        refused.unlink(missing_ok=True)
    for value in names.values():
        if isinstance(value, Client):
            value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose(target), re.M)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{path}#{anchor}"


def prose(page):
    return FENCE.sub("", page.read_text())
