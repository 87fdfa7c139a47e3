// Axes for the charts, which are drawn at their true size so that text stays sharp and legible.

import { svg } from "./dom.js";

export const HEIGHT = 240;
export const TOP = 16;
export const BOTTOM = HEIGHT - 40;

const CHARACTER = 7.2;

/** Round values, about `count` steps apart, from at most `low` to at least `high`. */
export function ticks(low, high, count, leastStep = 0) {
  const rough = Math.max((high - low) / count, leastStep) || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough * (1 - 1e-9));
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(1, Math.ceil(high / step - 1e-9) - first);
  return Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
}

/**
 * Returns the scales `x` and `y`, and `draw`, which puts marks on the axes.
 * `across` is {low, high, format, title, leastStep}, and `up` is {ticks, format}.
 */
export function plot(width, across, up) {
  const longest = (values, format) => Math.max(...values.map((value) => format(value).length));
  const left = 10 + CHARACTER * longest(up.ticks, up.format);
  const right = width - 16;
  const x = scale(across.low, across.high, left, right);
  const y = scale(up.ticks[0], up.ticks.at(-1), BOTTOM, TOP);
  const room = 24 + CHARACTER * Math.max(5, longest([across.low, across.high], across.format));
  const fits = (value) =>
    x(value) >= left - 0.5 &&
    x(value) <= Math.min(right, width - (CHARACTER * across.format(value).length) / 2);
  const count = Math.min(10, Math.max(2, (right - left) / room));
  const axes = [
    up.ticks.map((value) => [
      svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, up.format(value)),
    ]),
    ticks(across.low, across.high, count, across.leastStep)
      .filter(fits)
      .map((value) => svg("text", { x: x(value), y: BOTTOM + 18 }, across.format(value))),
    svg("text", { x: (left + right) / 2, y: HEIGHT - 4 }, across.title),
  ];
  const draw = (label, ...marks) =>
    svg(
      "svg",
      { class: "plot", height: HEIGHT, role: "img", "aria-label": label },
      svg("g", { class: "axes", "text-anchor": "middle" }, axes),
      marks,
    );
  return { x, y, draw };
}

/** Calls `draw` whenever the element's width changes. */
export function onResize(element, draw) {
  new ResizeObserver(() => element.clientWidth && requestAnimationFrame(draw)).observe(element);
}

function scale(low, high, start, end) {
  const share = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  return (value) => Math.round(10 * (start + share(value) * (end - start))) / 10;
}
