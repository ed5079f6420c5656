// Shows JSON with its long parts folded. A part is drawn only once it is opened.

import { h } from "./dom.js";
import { counted, number, oneLine, parse, pretty } from "./format.js";
import { button, code, disclosure, longText } from "./widgets.js";

const SHORT_CHARACTERS = 600;
const PAGE = 30;

const hasParts = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

/** It is whole up to `most` characters. The first test spares the indenting of what is large or deep. */
export function folded(value, most = SHORT_CHARACTERS) {
  const isLong = JSON.stringify(value).length > most || pretty(value).length > most;
  return hasParts(value) && isLong ? h("div.code.json", {}, parts(value)) : code(value);
}

/** Null unless the text is a JSON object or list. */
export function foldedIfJson(text) {
  try {
    return /^\s*[[{]/.test(text) ? folded(parse(text)) : null;
  } catch {
    return null;
  }
}

function parts(value, from = 0, names = Object.keys(value)) {
  const left = names.length - from - PAGE;
  const showMore = () => {
    const added = parts(value, from + PAGE, names).filter(Boolean);
    more.replaceWith(...added);
    Object.assign(added[0], { tabIndex: -1 }).focus({ preventScroll: true });
  };
  const more = left > 0 && button(`${number(left)} more`, { look: "link", onclick: showMore });
  const label = (name) => h("b", {}, `${Array.isArray(value) ? name : pretty(name)}: `);
  return [...names.slice(from, from + PAGE).map((name) => part(label(name), value[name])), more];
}

function part(label, value) {
  const size = hasParts(value) && Object.keys(value).length;
  if (!size) return h("div.leaf", {}, label, longText("span", pretty(value), SHORT_CHARACTERS));
  const gist = h(
    "span.muted",
    {},
    `${counted(size, Array.isArray(value) ? "item" : "field")}  ${oneLine(value, 120)}`,
  );
  return disclosure("details", [label, gist], () => parts(value));
}
