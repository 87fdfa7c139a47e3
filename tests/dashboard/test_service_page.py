"""The dashboard as a whole, in Chromium: first use, tokens, outages and the list of models."""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.dashboard.support import field
from tests.support.models import ModelRoutes
from tests.support.processes import RedisServer, Service, wait_for

PREFIX = "/behind/a/proxy"


@pytest.fixture
def proxy():
    """Serves a service's GET routes under `PREFIX` only. Returns the page's address."""
    target = None

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            reply = target.http.get(self.path.removeprefix(PREFIX))
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(reply.content)

    def serve(service):
        nonlocal target
        target = service
        return f"http://127.0.0.1:{server.server_port}{PREFIX}/"

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield serve
        server.shutdown()


@pytest.mark.skipif(not shutil.which("curl"), reason="the page's command needs curl on PATH")
def test_a_first_visit_from_the_token_to_an_outage(page, started, tmp_path):
    redis = started(RedisServer(tmp_path, appendfsync="no"))
    service = started(Service(tmp_path, redis_url=redis.url, token="write", read_token="réad"))
    title, outage = page.get_by_role("heading", level=1), page.locator("#outage")
    page.goto(service.url)

    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.locator("#token-error")).to_contain_text("refused")
    page.keyboard.type("réad\n")
    expect(title).to_have_text("No models yet")
    expect(page.locator("#warnings")).to_contain_text("appendfsync")

    expect(page.locator("#welcome")).to_contain_text(".venv/bin/elmstream")

    page.evaluate("navigator.clipboard.writeText('')")  # the tests share one clipboard
    page.get_by_role("button", name="Copy").first.click()
    command = wait_for(lambda: page.evaluate("navigator.clipboard.readText()"))
    environment = {"PATH": os.environ["PATH"], "ELMSTREAM_TOKEN": "write"}
    subprocess.run(["sh", "-c", command], env=environment, check=True, capture_output=True)
    expect(title).to_have_text("example")

    page.reload()
    field(page, "age").fill("31")
    field(page, "plan").fill("basic")
    page.keyboard.press("Enter")
    expect(page.locator("#answer .value")).to_have_text("true")

    with page.expect_event("load"):  # until it reloads, the old page may ask for a token too
        page.get_by_role("button", name="Forget token").click()
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
    page.keyboard.type("write\n")
    field(page, "age").fill("52")
    page.keyboard.press("Enter")
    expect(page.locator("#answer .value")).to_be_visible()

    redis.kill()
    expect(outage).to_contain_text("can't use Redis")
    expect(outage).not_to_contain_text("Idempotency")
    expect(page.locator("#answer .value")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.locator("#answer .error")).to_contain_text("No prediction")
    redis.start()
    expect(outage).to_be_empty()
    expect(page.locator("#answer .error")).to_have_count(0)
    service.kill()
    expect(outage).to_contain_text("doesn't answer")
    expect(field(page, "age")).to_have_value("52")


def test_a_long_list_behind_a_proxy(page, service, proxy):
    models = [ModelRoutes(service.http, f"listed-{i:03}").create() for i in range(103)]
    address, asked = proxy(service), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address)
    expect(page.get_by_role("heading", level=1)).to_have_text("listed-102")

    links = page.locator("#model-list a")
    page.get_by_label("Filter models").fill("LISTED-")
    expect(links).to_have_count(100)
    page.get_by_role("button", name="Show more").click()
    expect(links).to_have_count(103)
    links.nth(101).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("listed-101")
    expect(page.locator("[aria-current=page]")).to_be_focused()
    expect(page.locator("#no-rows")).to_contain_text(f"{address}models/listed-101/blocks")
    assert all(url.startswith(address) for url in asked)

    page.close()
    for model in models:
        model.request("DELETE")
