// The frame of the page, and which view the address stands for.

import { address } from "./lib/address.js";
import { watchForOutages } from "./lib/outage.js";
import { changed } from "./lib/polling.js";
import { approvalsCount, approvalsView } from "./views/approvals.js";
import { fill, h, setText } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { newChatView } from "./views/new-chat.js";
import { poolView } from "./views/pool.js";
import { runsView } from "./views/runs.js";
import { schedulesView } from "./views/schedules.js";
import { sessionView } from "./session/session.js";
import { sessionList } from "./views/session-list.js";
import { themeButton } from "./lib/theme.js";
import { forgetToken, hasToken } from "./lib/token.js";
import { button } from "./lib/widgets.js";

const VIEWS = {
  "#/approvals": approvalsView,
  "#/runs": runsView,
  "#/schedules": schedulesView,
  "#/pool": poolView,
};
const SHORTCUTS = { "/": "input[type=search]", m: ".composer textarea" };

const link = (href, symbol, ...label) => h("a", { href }, icon(symbol), label);
const outage = h("div.outage", { role: "status" });
const main = h("main", { tabindex: -1 });
const lock = button("Forget the token", {
  look: "quiet",
  symbol: "lock",
  iconOnly: true,
  hidden: true,
  onclick: forgetToken,
});
const menu = button("Menu", {
  look: "quiet.menu",
  symbol: "menu",
  iconOnly: true,
  onclick: () => openMenu(!isMenuOpen()),
});
const sessions = sessionList();
const nav = h(
  "nav",
  { "aria-label": "Views" },
  link("#/", "plus", "New chat"),
  link("#/approvals", "approvals", "Approvals", approvalsCount()),
  link("#/runs", "runs", "Runs"),
  link("#/schedules", "clock", "Schedules"),
  link("#/pool", "pool", "Pool"),
);
let leaving = new AbortController();

const isMenuOpen = () => document.body.classList.contains("menu-open");

function openMenu(isOpen) {
  document.body.classList.toggle("menu-open", isOpen);
  menu.setAttribute("aria-expanded", isOpen);
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  const { path, session } = address();
  const view = VIEWS[path] ?? newChatView;
  const wasTyping = document.activeElement.closest(".composer");
  fill(main, session ? sessionView(session, leaving.signal) : view(leaving.signal));
  document.title = `${main.querySelector("h1").textContent} · Wakeline`;
  for (const each of nav.children) each.ariaCurrent = each.hash === path ? "page" : null;
  sessions.mark(session);
  openMenu(false);
  const box = (wasTyping || (!session && view === newChatView)) && main.querySelector(SHORTCUTS.m);
  (box || main).focus();
}

function onKey(event) {
  if (document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    openMenu(false);
    main.focus();
  } else if (Object.hasOwn(SHORTCUTS, event.key) && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    openMenu(event.key === "/");
    document.querySelector(SHORTCUTS[event.key])?.focus();
  }
}

watchForOutages((what) => {
  setText(outage, what && `${what} Trying again…`);
  lock.hidden = !hasToken();
}, changed);
fill(
  document.body,
  button("Skip to the content", { look: "primary.skip", onclick: () => main.focus() }),
  h(
    "header.brand",
    {},
    menu,
    h("img", { src: "inspector/icon.svg", alt: "" }),
    h("b", {}, "Wakeline"),
    lock,
    themeButton(),
  ),
  h("aside", { onclick: ({ target }) => target.closest("a") && openMenu(false) }, nav, sessions.node),
  h("div.stage", {}, main),
  outage,
);
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
route();
