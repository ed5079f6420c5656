// A long run at a glance: how many steps ended when, and which of them failed.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";

const COLUMNS = 60;
const FAILURES = new Set(["error", "failed", "unknown"]);

export const isFailure = (row) => FAILURES.has(row.status);

export function overview() {
  const columns = Array.from({ length: COLUMNS }, () => h("span", {}));
  const chart = h("div.overview", { role: "img" }, columns);
  const node = h(
    "figure",
    {},
    chart,
    h("figcaption", {}, "The whole run: steps by when they ended, failures in red"),
  );

  function show(rows, place) {
    const counts = columns.map(() => ({ all: 0, failed: 0 }));
    for (const row of rows) {
      const count = counts[Math.min(Math.floor(place(row.to) * COLUMNS), COLUMNS - 1)];
      count.all += 1;
      count.failed += isFailure(row);
    }
    const most = Math.max(...counts.map(({ all }) => all), 1);
    counts.forEach(({ all, failed }, at) => {
      columns[at].title = `${counted(all, "step")}, ${failed} failed`;
      columns[at].className = failed ? "failed" : all ? "some" : "";
      columns[at].style.setProperty("--all", all / most);
      columns[at].style.setProperty("--failed", failed / most);
    });
    chart.ariaLabel = `${counted(rows.length, "step")} over the time of the run`;
  }

  return { node, show };
}
