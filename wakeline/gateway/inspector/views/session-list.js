// The sessions in the side bar, the latest first, searched by prefix and status.

import { get } from "../lib/api.js";
import { h, reconcile, setText } from "../lib/dom.js";
import { ago, counted, date, joined } from "../lib/format.js";
import { isAimedAt } from "../lib/guard.js";
import { changed, poll } from "../lib/polling.js";
import { button, sessionHref } from "../lib/widgets.js";

const PAGE = 100;
// The gateway looks at 500 sessions a request.
const SEARCHES_A_PAGE = 20;
const STATUSES = ["running", "waiting", "queued", "succeeded", "failed", "cancelled", "idle", "damaged"];

export function sessionList() {
  let [rows, current, next, starts, shown] = [[], "", null, [null], null];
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
    list.scrollTop = 0;
    setText(note, "Searching…");
    changed();
  }

  /** Once the page is full it looks for one more, so that no empty page is offered. */
  async function read() {
    const [asked, sessions] = [starts, new Map()];
    let [after, isById] = [asked.at(-1), false];
    for (let round = 0; round < SEARCHES_A_PAGE && asked === starts; round++) {
      const limit = Math.max(PAGE - sessions.size, 1);
      const found = await get("inspector/data/latest", {
        prefix: prefix.value,
        status: status.value,
        after,
        limit,
      });
      if (sessions.size >= PAGE && found.sessions.length) break;
      for (const row of found.sessions) sessions.set(row.session, row);
      isById ||= found.is_by_id;
      if (!(after = found.after)) break;
    }
    return { asked, sessions: [...sessions.values()], after, isById };
  }

  function show({ asked, sessions, after, isById }) {
    if (asked !== starts || (asked === shown && isAimedAt(list))) return;
    const isWhole = starts.length === 1 && !after;
    [rows, next, shown] = [sessions, after, asked];
    [back.hidden, forth.hidden] = [isWhole, isWhole];
    [back.ariaDisabled, forth.ariaDisabled] = [starts.length === 1, !after];
    const none = after ? "None so far. See the next page" : "No sessions";
    const some = joined(counted(rows.length, "session"), isById ? "idle ones by id" : "latest first");
    setText(note, rows.length ? some : none);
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
    h("span.when", { title: date(updated) }, ago(updated)),
    h("span.about", {}, joined(status, failure_kind, agent)),
  );
}
