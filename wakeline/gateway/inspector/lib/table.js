// A table with a heading. At a phone's width each row is a card, with its columns' names.

import { h, reconcile } from "./dom.js";
import { isAimedAt } from "./guard.js";
import { withCode } from "./widgets.js";

/** `cells(row)` gives a row's cells, and `key(row)` its identity. A column with no name holds buttons. */
export function table({ title, whenEmpty, columns, key, cells, below }) {
  const [body, none] = [h("tbody", {}), h("p.muted", { hidden: true }, withCode(whenEmpty))];
  const names = columns.map((name) => h("th", { scope: "col", "aria-label": name ? null : "Actions" }, name));
  const frame = h("div.table", { hidden: true }, h("table", {}, h("thead", {}, h("tr", {}, names)), body));
  const cell = (content, place) => h("td", { "data-name": columns[place] }, h("div", {}, content));
  let shown = "[]";
  return {
    node: h("section", { "aria-label": title }, h("h2", {}, title), none, frame, below),
    /** Rows do not come or go while the pointer moves over them, unless the person `hasAsked` for that. */
    show(rows, hasAsked) {
      const keys = JSON.stringify(rows.map(key));
      if (keys !== shown && !hasAsked && isAimedAt(body)) return;
      [shown, none.hidden, frame.hidden] = [keys, rows.length > 0, !rows.length];
      reconcile(body, rows, { key, draw: (row) => h("tr", {}, cells(row).map(cell)) });
    },
  };
}

/** One line, with the whole text as its tooltip. */
export const clipped = (text, content = text) => text && h("span.clipped", { title: text }, content);
export const when = (at) =>
  at &&
  h(
    "span.stamp",
    {},
    new Date(at).toLocaleDateString([], { dateStyle: "medium" }),
    " ",
    aside(timeOfDay(at)),
  );
const timeOfDay = (at) => new Date(at).toLocaleTimeString([], { hourCycle: "h23" });
export const aside = (text) => text && h("small.muted", {}, text);
