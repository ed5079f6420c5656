// The small parts that all views share.

import { href } from "./address.js";
import { fill, h, setText } from "./dom.js";
import { counted, pretty, words } from "./format.js";
import { guard } from "./guard.js";
import { icon } from "./icons.js";

export const LONG_TEXT = 8000;
const TOAST_MS = 8000;
const GUARDED_LOOKS = ["plain", "primary", "danger"];

export const sessionHref = (session, query) => href(`#/session/${encodeURIComponent(session)}`, query);
export const sessionLink = (session, label = session, query = {}) =>
  h("a", { href: sessionHref(session, query) }, label);
export const runsLink = (label, filters) => h("a", { href: href("#/runs", filters) }, label);
export const badge = (status, label = words(status)) => h("span.badge", { "data-status": status }, label);
export const empty = (title, advice) => h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));
/** For the product's own sentences, which put names in backticks. */
export const withCode = (text) =>
  text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));
export const problemLine = () => h("p.problem", { role: "alert" });
export const code = (value) => longText("pre.code", pretty(value));

/**
 * An `onclick` that fails says why in a toast. With `iconOnly`, the label is the button's name and tooltip.
 * A button with a frame and a label is `guarded` by default. Ask for it on any other that changes something at once.
 */
export function button(label, { look = "plain", symbol, iconOnly, onclick, guarded, ...attributes } = {}) {
  const named = iconOnly ? { "aria-label": label, title: label } : {};
  const all = { type: "button", ...named, ...attributes, onclick: onclick && oneAtATime(onclick, toast) };
  const node = h(
    `button.${look}${iconOnly ? ".square" : ""}`,
    all,
    symbol && icon(symbol),
    !iconOnly && label,
  );
  return (guarded ?? (GUARDED_LOOKS.includes(look) && !iconOnly)) ? guard(node) : node;
}

export function page(title, content, { summary, actions, wide } = {}) {
  return h(
    "div.page",
    {},
    h("header.bar", {}, h("div.title", {}, h("h1", {}, title), summary), h("div.actions", {}, actions)),
    h("div.scroller", {}, h(wide ? "div.column.wide" : "div.column", {}, content)),
  );
}

/** A `submit` that fails says why under the fields, which keep what was typed. */
export function form(submit, ...fields) {
  const problem = problemLine();
  const attempt = () => {
    setText(problem, "");
    return submit();
  };
  return h(
    "form",
    { onsubmit: oneAtATime(attempt, (message) => setText(problem, message)) },
    fields,
    problem,
  );
}

/** `disabled` would cost the element its focus. */
function oneAtATime(action, tell) {
  return async (event) => {
    event.preventDefault();
    const node = event.currentTarget;
    if (node.hasAttribute("aria-busy")) return;
    node.setAttribute("aria-busy", "true");
    try {
      await action();
    } catch (error) {
      tell(error.message);
    } finally {
      node.removeAttribute("aria-busy");
    }
  };
}

export function toast(message) {
  document.querySelector(".toast")?.remove();
  const node = h("div.toast", { role: "alert", popover: "manual" }, message);
  const host = document.querySelector("dialog[open]");
  const showIn = (parent) => parent.appendChild(node).showPopover();
  showIn(host ?? document.body);
  // What lies outside an open dialog is not read aloud, but the toast must outlast the dialog.
  host?.addEventListener("close", () => node.parentNode === host && showIn(document.body));
  setTimeout(() => node.remove(), TOAST_MS);
}

/** It closes when the address changes, since its subject is then off the screen, unless it `mustStay`. */
export function dialog(title, content, { wide, mustStay } = {}) {
  const close =
    !mustStay &&
    button("Close", { look: "quiet", symbol: "close", iconOnly: true, onclick: () => node.close() });
  const node = h(
    wide ? "dialog.wide" : "dialog",
    { "aria-label": title, onclose: () => (mustStay?.() ? node.showModal() : node.remove()) },
    h("header", {}, h("h2", {}, title), close),
    h("div.content", {}, content),
  );
  document.body.append(node);
  node.showModal();
  if (!mustStay) {
    const leave = () => node.close();
    addEventListener("hashchange", leave);
    node.addEventListener("close", () => removeEventListener("hashchange", leave));
  }
  return node;
}

/** Asks before `action` is done. The `title` or `about` names its subject. */
export function confirm(title, label, { about, look = "danger", action }) {
  const submit = async () => {
    await action();
    shown.close();
  };
  const shown = dialog(
    title,
    form(submit, about, h("div.actions", {}, button(label, { look, type: "submit" }))),
  );
}

/** A long text shows its start, and the rest when asked. */
export function longText(tag, text, most = LONG_TEXT) {
  if (text.length <= most) return h(tag, {}, text);
  const showAll = () => fill(node, text).focus({ preventScroll: true });
  const more = button(`Show all ${counted(text.length, "character")}`, { look: "link", onclick: showAll });
  const node = h(tag, { tabindex: -1 }, `${text.slice(0, most)}… `, more);
  return node;
}

/** The body is drawn only while it is open. `memory.isOpen` outlasts the element. */
export function disclosure(tag, summary, drawBody, memory = {}) {
  const body = h("div.body", {}, memory.isOpen && drawBody());
  const toggle = (event) => {
    event.preventDefault();
    node.open = memory.isOpen = !node.open;
    fill(body, node.open && drawBody());
  };
  const node = h(tag, { open: memory.isOpen }, h("summary", { onclick: toggle }, summary), body);
  return node;
}

export function facts(object) {
  const known = Object.entries(object).filter(([, value]) => value != null && value !== "");
  return h(
    "dl.facts",
    {},
    known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, String(value)))),
  );
}
