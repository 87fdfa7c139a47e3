// Quality over time against the baseline, with events marked. A pointer or the arrow keys read it.

import { $, html, render, svg } from "./dom.js";
import { counted, moment, number, percent, roundPercent, short, whole } from "./format.js";
import { BOTTOM, TOP, onResize, plot, ticks } from "./plot.js";

const EVENTS = ["refit", "drift", "rollback", "restore"];
const MEASURES = {
  classification: {
    key: "accuracy",
    title: "Accuracy",
    baseline: "commonest class",
    format: percent,
    axis: (values) => ({ ticks: shareTicks(values), format: roundPercent }),
  },
  regression: {
    key: "mae",
    title: "Mean absolute error",
    baseline: "mean so far",
    format: number,
    axis: (values) => ({ ticks: errorTicks(values), format: number }),
  },
};

const chart = $("#history-chart");
let measure;
let everyPoint = [];
let points = [];
let across; // a point's place in the chart, in pixels
let held = null; // the version under the cursor

export function showHistory(task, history) {
  measure = MEASURES[task];
  everyPoint = history;
  const note = html("small", {}, "on recent rows, each scored before it was learned");
  render($("#history-title"), `${measure.title} over time `, note);
  draw();
}

const own = (point) => point[measure.key];
const naive = (point) => point[`baseline_${measure.key}`];

function draw() {
  const since = everyPoint.at(-1)?.version - Number($("[name=span]:checked").value);
  points = everyPoint.filter((point) => point.version > since);
  const scored = points.filter((point) => own(point) != null);
  $("#history footer").hidden = !scored.length;
  if (!scored.length) {
    points = [];
    chart.setAttribute("aria-valuetext", "No scores yet");
    return render(chart, html("p", { class: "nothing" }, "Scores start with the second block."));
  }
  // A rollback takes the row count back, and versions only ever rise.
  const byRows = points.every((point, i) => !i || point.rows_seen >= points[i - 1].rows_seen);
  const along = (point) => (byRows ? point.rows_seen : point.version);
  const [low, high] = [along(points[0]), along(points.at(-1))];
  const title = byRows ? "rows learned" : "version";
  const format = high >= 1e4 && high - low > high / 4 ? short : whole;
  const up = measure.axis(scored.flatMap((point) => [own(point), naive(point)]));
  const { x, y, draw } = plot(chart.clientWidth, { low, high, title, format, leastStep: 1 }, up);
  across = (point) => x(along(point));
  const height = (value) => Math.max(y(value), 0);
  const line = (value) =>
    scored.map((point) => `${across(point)},${height(value(point))}`).join(" ");
  const cursor = points.find((point) => point.version >= (held ?? Infinity)) ?? points.at(-1);
  const dot = (kind, value) =>
    value != null &&
    svg("circle", { class: `dot ${kind}`, cx: across(cursor), cy: height(value), r: 4 });
  const happened = EVENTS.map((event) => [event, points.filter((point) => point[event])]);
  render(
    chart,
    draw(
      `${measure.title} went from ${measure.format(own(scored[0]))} to ${measure.format(own(scored.at(-1)))}`,
      svg(
        "g",
        {},
        happened.map(([event, at]) => at.map((point) => mark(event, across(point)))),
      ),
      svg("polyline", { class: "line baseline", points: line(naive) }),
      svg("polyline", { class: "line own", points: line(own) }),
      dot("baseline", naive(cursor)),
      dot("own", own(cursor)),
      held != null && svg("path", { class: "cursor", d: `M${across(cursor)},${TOP}V${BOTTOM}` }),
    ),
  );
  showLegend(happened.filter(([, at]) => at.length).map(([event]) => event));
  showReading(cursor);
}

/** Refits are routine, so they get a notch on the axis. The other events get a flag. */
function mark(event, x) {
  const d =
    event === "refit" ? `M${x},${BOTTOM - 7}l4,7h-8z` : `M${x},${BOTTOM}V${TOP - 4}l-4,-7h8l-4,7`;
  return svg("path", { class: `mark ${event}`, d });
}

function showLegend(events) {
  const keys = [
    ["own", "model"],
    ["baseline", `baseline (${measure.baseline})`],
    ...events.map((event) => [event, event]),
  ];
  render(
    $("#legend"),
    keys.map(([kind, text]) => html("li", { class: kind }, text)),
  );
}

function showReading(point) {
  const reading = [
    `${measure.format(own(point))} against ${measure.format(naive(point))}`,
    counted(point.rows_seen, "row"),
    `version ${whole(point.version)}`,
    moment(point.created_at),
    ...EVENTS.filter((event) => point[event]),
  ].join(" · ");
  render($("#readout"), held != null && reading);
  chart.setAttribute("aria-valuemin", points[0].version);
  chart.setAttribute("aria-valuemax", points.at(-1).version);
  chart.setAttribute("aria-valuenow", point.version);
  chart.setAttribute("aria-valuetext", reading);
}

function shareTicks(values) {
  const low = Math.min(...values, 0.999);
  return ticks(low, Math.max(...values), 7, 0.001);
}

/** A few wild errors, as a first block may bring, run off the top rather than flatten the rest. */
function errorTicks(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const usual = sorted[Math.floor(0.9 * sorted.length)];
  return ticks(0, Math.min(sorted.at(-1), 3 * usual || Infinity), 5);
}

function hold(point) {
  held = point?.version ?? null;
  draw();
}

chart.addEventListener("pointermove", (event) => {
  const x = event.clientX - chart.getBoundingClientRect().left;
  const distance = (point) => Math.abs(across(point) - x);
  hold(points.toSorted((a, b) => distance(a) - distance(b))[0]);
});
chart.addEventListener("keydown", (event) => {
  const steps = {
    ArrowLeft: -1,
    ArrowDown: -1,
    ArrowRight: 1,
    ArrowUp: 1,
    Home: -Infinity,
    End: Infinity,
  };
  if (!(event.key in steps) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const place = points.findLastIndex((point) => point.version <= (held ?? Infinity));
  hold(points[Math.max(0, Math.min(points.length - 1, place + steps[event.key]))]);
});
chart.addEventListener("focus", () => held == null && hold(points.at(-1)));
chart.addEventListener("pointerleave", () => chart !== document.activeElement && hold(null));
chart.addEventListener("blur", () => hold(null));
$("#history .switch").addEventListener("change", draw);
onResize(chart, draw);
