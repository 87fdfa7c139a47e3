// The headline figures: recent quality, beside the baseline's and the lifetime's.

import { $, html, render } from "./dom.js";
import { counted, decimal, number, percent, short, whole } from "./format.js";

const SCORES = [
  ["accuracy", "Accuracy", percent],
  ["log_loss", "Log loss", decimal],
  ["roc_auc", "ROC AUC", decimal],
  ["mae", "Mean absolute error", number],
  ["rmse", "RMSE", number],
  ["r2", "R²", (value) => (value < -100 ? number : decimal)(value)],
];

export function showFigures({ quality, rows_seen, classes, labels }) {
  const { recent, lifetime, baseline } = quality;
  const applies = ([key]) => key in recent && (key !== "roc_auc" || classes.length === 2);
  const scores = SCORES.filter(applies).map(([key, title, format]) =>
    figure(title, format(recent[key]), [
      key in baseline.recent && `baseline ${format(baseline.recent[key])}`,
      `lifetime ${format(lifetime[key])}`,
    ]),
  );
  const rows = figure("Rows learned", (rows_seen < 1e9 ? whole : short)(rows_seen), [
    recent.rows ? `scored on the last ${counted(recent.rows, "row")}` : "none scored yet",
    labels.pending > 0 && `${whole(labels.pending)} waiting for labels`,
  ]);
  render($("#figures"), scores, rows);
}

function figure(title, value, notes) {
  return html(
    "div",
    { class: "card" },
    html("dt", {}, title),
    html("dd", { class: "value" }, value),
    html(
      "dd",
      { class: "notes" },
      notes.filter(Boolean).map((note) => html("span", {}, note)),
    ),
  );
}
