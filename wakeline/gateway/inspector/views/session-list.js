// The sessions in the side bar, searched by prefix and status.

import { get } from "../lib/api.js";
import { h, reconcile, setText } from "../lib/dom.js";
import { ago, counted, joined } from "../lib/format.js";
import { changed, poll } from "../lib/polling.js";
import { button, sessionHref } from "../lib/widgets.js";

const PAGE = 100;
// The gateway looks at 500 sessions a request.
const SEARCHES_A_PAGE = 20;
const STATUSES = ["running", "waiting", "queued", "succeeded", "failed", "cancelled", "idle", "damaged"];

export function sessionList() {
  let [rows, current, next, starts] = [[], "", null, [null]];
  const search = () => turn([null]);
  const prefix = h("input", {
    type: "search",
    placeholder: "Id starts with",
    "aria-label": "Session id prefix",
    oninput: search,
  });
  const options = STATUSES.map((each) => h("option", {}, each));
  const status = h(
    "select",
    { "aria-label": "Status", onchange: search },
    h("option", { value: "" }, "any status"),
    options,
  );
  const list = h("div.session-rows", {});
  const note = h("span", {});
  const pager = (label, symbol, to) =>
    button(label, { look: "quiet", symbol, iconOnly: true, hidden: true, onclick: () => turn(to()) });
  const back = pager("Previous sessions", "previous", () => starts.slice(0, -1));
  const forth = pager("Next sessions", "next", () => (next ? [...starts, next] : starts));

  function turn(to) {
    [starts, next] = [to.length ? to : [null], null];
    setText(note, "Searching…");
    changed();
  }

  async function read() {
    const asked = starts;
    const query = { prefix: prefix.value, after: asked.at(-1), limit: PAGE };
    if (!status.value) {
      const sessions = await get("v1/sessions", query);
      return { asked, sessions, after: sessions.length === PAGE ? sessions.at(-1).session : null };
    }
    const sessions = [];
    for (let round = 0; round < SEARCHES_A_PAGE && sessions.length < PAGE && asked === starts; round++) {
      const found = await get("v1/search", { ...query, status: status.value, limit: PAGE - sessions.length });
      sessions.push(...found.sessions);
      if (!(query.after = found.after)) break;
    }
    return { asked, sessions, after: query.after };
  }

  function show({ asked, sessions, after }) {
    if (asked !== starts) return;
    const isWhole = starts.length === 1 && !after;
    const latest = (row) => (row.updated ? Date.parse(row.updated) : Date.now());
    [rows, next] = [isWhole ? sessions.sort((a, b) => latest(b) - latest(a)) : sessions, after];
    [back.hidden, forth.hidden] = [isWhole, isWhole];
    [back.ariaDisabled, forth.ariaDisabled] = [starts.length === 1, !after];
    const none = after ? "None so far. See the next page" : "No sessions";
    setText(
      note,
      rows.length ? joined(counted(rows.length, "session"), isWhole ? "latest first" : "by id") : none,
    );
    draw();
  }

  function draw() {
    const stamp = (row) => joined(row.status, row.agent, ago(row.updated), row.failure_kind);
    reconcile(list, rows, { key: (row) => row.session, stamp, draw: sessionRow });
    const stop = Math.max(
      rows.findIndex((row) => row.session === current),
      0,
    );
    rows.forEach((row, place) => {
      list.children[place].ariaCurrent = row.session === current ? "page" : null;
      list.children[place].tabIndex = place === stop ? 0 : -1;
    });
  }

  /** The list is one stop for Tab, and the arrows move within it. */
  function onkeydown(event) {
    const stops = [prefix, ...list.children];
    const place = stops.indexOf(event.target);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (place < 0 || !step) return;
    event.preventDefault();
    stops[place + step]?.focus();
  }

  const fail = (error) => {
    rows = [];
    draw();
    setText(note, error.message);
  };
  poll({ read, show, fail, ms: 3000 });
  return {
    node: h(
      "section.sessions",
      { "aria-label": "Sessions", onkeydown },
      h("div.search", { role: "search" }, prefix, status),
      list,
      h("footer", {}, note, back, forth),
    ),
    mark(session) {
      current = session;
      draw();
    },
  };
}

function sessionRow({ session, status, agent, failure_kind, updated }) {
  return h(
    "a",
    { href: sessionHref(session), "data-status": status, title: session },
    h("span.dot", {}),
    h("span.id", {}, session),
    h("span.when", {}, ago(updated)),
    h("span.about", {}, joined(status, failure_kind, agent)),
  );
}
