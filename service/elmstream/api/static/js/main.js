// Polls the service, and chooses what the page shows. The address of a model is #/NAME.

import * as api from "./api.js";
import { showWelcome } from "./commands.js";
import { showLive, showOutage, showRisks, showSignIn } from "./connection.js";
import { $, html, render } from "./dom.js";
import { showModels } from "./model-list.js";
import { showModel } from "./model.js";

const POLL_MS = 1_000;
const RISKS_MS = 30_000;
// Listing reads every model from Redis, so a long list is read less often.
const listMs = (count) => 1_500 + 15 * count;

let models = [];
let shown = { text: "", points: [] };
const due = { list: 0, risks: 0 };
let wake;

const chosen = () => /^#\/([A-Za-z0-9][\w.-]{0,63})$/.exec(location.hash)?.[1];

function showScreen(id, title) {
  for (const screen of document.querySelectorAll(".screen")) screen.hidden = screen.id !== id;
  document.title = title ? `${title} · elmstream` : "elmstream";
}

async function refresh() {
  if (performance.now() >= due.list) {
    models = await api.models();
    due.list = performance.now() + listMs(models.length);
  }
  if (!chosen() && models.length) {
    const latest = models.reduce((a, b) => (b.updated_at > a.updated_at ? b : a));
    history.replaceState(null, "", `#/${latest.model}`);
  }
  showModels(models, chosen());
  if (chosen()) {
    await refreshModel(chosen());
  } else {
    showWelcome();
    showScreen("welcome");
  }
  if (performance.now() >= due.risks) {
    due.risks = performance.now() + RISKS_MS;
    // A proxy may well keep the health routes to itself.
    api.risks().then(showRisks, () => showRisks([]));
  }
}

async function refreshModel(name) {
  try {
    const summary = await api.summary(name);
    const text = JSON.stringify(summary);
    if (text !== shown.text) shown = { text, points: await api.history(name) };
    if (name !== chosen()) return;
    showScreen("model", name);
    showModel(summary, shown.points);
  } catch (error) {
    if (!error.code || error.fromRedis || error.status === 401) throw error;
    if (name === chosen()) showMissing(name, error);
  }
}

function showMissing(name, error) {
  const gone = error.status === 404;
  if (gone) models = models.filter((brief) => brief.model !== name);
  showModels(models, name);
  render(
    $("#missing"),
    html("h1", {}, gone ? `There is no model named ${name}` : `${name} can't be read`),
    html(
      "p",
      {},
      gone
        ? "It was deleted, or is yet to be created. This page keeps looking for it."
        : error.message,
    ),
    html("p", {}, html("a", { href: "#" }, "Back to the start")),
  );
  showScreen("missing", name);
}

async function poll() {
  try {
    await refresh();
    showLive();
  } catch (error) {
    due.list = due.risks = 0;
    if (error.code !== "unauthorized") {
      if (!(error instanceof api.Problem)) reportError(error);
      showOutage(error);
      return;
    }
    showModels([]);
    showScreen("sign-in");
    await showSignIn();
    await poll();
  }
}

addEventListener("hashchange", () => wake());
document.addEventListener("visibilitychange", () => wake());
$("#skip").addEventListener("click", () => $("#main").focus());

for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  await poll();
  if (!document.hidden) setTimeout(wake, POLL_MS);
  await woken;
}
