// A regression's recent residuals, as a histogram.

import { $, html, render, svg } from "./dom.js";
import { number, whole } from "./format.js";
import { BOTTOM, onResize, plot, ticks } from "./plot.js";

const chart = $("#residuals-chart");
let histogram;

export function showResiduals(quality) {
  histogram = quality.recent.residuals;
  draw();
}

function draw() {
  if (!histogram) return render(chart, html("p", { class: "nothing" }, "No rows scored yet."));
  const { edges, counts } = histogram;
  const most = Math.max(...counts);
  const { x, y, draw } = plot(
    chart.clientWidth,
    {
      low: edges[0],
      high: edges.at(-1),
      format: number,
      title: "← predicted too high · too low →",
    },
    { ticks: ticks(0, most, 4, 1), format: whole },
  );
  const range = (i) => `${number(edges[i])} to ${number(edges[i + 1])}`;
  const bins = counts.map((count, i) =>
    svg(
      "rect",
      {
        class: "bin",
        x: x(edges[i]) + 1,
        y: y(count),
        width: Math.max(1, x(edges[i + 1]) - x(edges[i]) - 2),
        height: BOTTOM - y(count),
        rx: 2,
      },
      svg("title", {}, `${range(i)}: ${whole(count)}`),
    ),
  );
  const label = `99% of residuals are within ±${number(edges.at(-1))}, most often ${range(counts.indexOf(most))}`;
  render(chart, draw(label, bins));
}

onResize(chart, draw);
