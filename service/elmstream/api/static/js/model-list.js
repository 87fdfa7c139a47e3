// The list of models.

import { $, clipped, html, render } from "./dom.js";
import { number, percent, short, whole } from "./format.js";
import { Shortlist } from "./shortlist.js";

let current;

const list = new Shortlist($("#models"), $("#model-list"), {
  name: (brief) => brief.model,
  element: ({ model, rows_seen, recent, drift }) =>
    html(
      "li",
      { "data-key": model },
      html(
        "a",
        { href: `#/${model}`, "aria-current": model === current ? "page" : null },
        html("span", {}, clipped(model), drift && html("span", { class: "badge drift" }, "drift")),
        html("small", {}, html("span", {}, rows(rows_seen)), " ", html("span", {}, score(recent))),
      ),
    ),
});

export function showModels(models, chosen) {
  current = chosen;
  $("#models").hidden = !models.length;
  render($("#model-count"), whole(models.length));
  list.show(models);
}

const rows = (count) => (count === 1 ? "1 row" : `${count ? short(count) : "no"} rows`);

function score({ accuracy, mae }) {
  if (accuracy != null) return `${percent(accuracy)} correct`;
  return mae == null ? "" : `MAE ${number(mae)}`;
}
