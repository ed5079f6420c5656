// The inbox: the calls of all sessions that wait for a person.
// A card never leaves or moves by itself: new ones come at the end, and decided ones stay until they are cleared.

import { get, sessionPath } from "../lib/api.js";
import { decisionForm } from "../session/decision.js";
import { h, setText } from "../lib/dom.js";
import { counted, date, number, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { changed, poll } from "../lib/polling.js";
import { firstSessions } from "../lib/paging.js";
import { badge, button, empty, page, problemLine, sessionLink } from "../lib/widgets.js";

const PAGE = 50;

const keyOf = ({ session, run, call, kind, requested }) =>
  JSON.stringify([session, run, call, kind, requested]);

export function approvalsCount() {
  const node = h("span.count", { "data-status": "waiting" });
  const show = ({ rows, hasMore }) =>
    setText(node, rows.length ? number(rows.length) + (hasMore ? "+" : "") : "");
  poll({ read: () => firstSessions("v1/approvals", PAGE), show, fail: () => setText(node, "?"), ms: 3000 });
  return node;
}

export function approvalsView(signal) {
  let wanted = PAGE;
  const cards = new Map();
  const [list, problem, summary] = [h("div.inbox", {}), problemLine(), h("span.muted.about", {})];
  const none = empty("Nothing waits", "A call that needs an approval or an answer will show here.");
  const more = button("Show more", { hidden: true, onclick: showMore });
  const clear = button("Clear the decided", { hidden: true, onclick: clearDecided });
  none.hidden = true;

  function showMore() {
    wanted += PAGE;
    changed();
  }

  function clearDecided() {
    for (const [key, { node, decision }] of cards) {
      if (decision.isSettled && cards.delete(key)) node.remove();
    }
    clear.hidden = true;
    changed();
  }

  /** A call that newer ones have pushed past the end of what was read still waits. */
  async function read() {
    const { rows, hasMore } = await firstSessions("v1/approvals", wanted);
    const listed = new Set(rows.map(keyOf));
    const missing = [...cards].filter(([key, { decision }]) => !listed.has(key) && !decision.isSettled);
    const unsure = hasMore ? [...new Set(missing.map(([, { asked }]) => asked.session))] : [];
    const pushedOut = await Promise.all(unsure.map(approvalsOf));
    return { calls: [...rows, ...pushedOut.flat()], hasMore };
  }

  function show({ calls, hasMore }) {
    const waiting = new Map(calls.map((asked) => [keyOf(asked), asked]));
    for (const [key, { decision }] of cards) if (!waiting.has(key)) decision.settle();
    for (const [key, asked] of waiting) {
      if (!cards.has(key)) list.append(cards.set(key, card(asked)).get(key).node);
    }
    const count = `${hasMore ? "Over " : ""}${counted(waiting.size, "call waits", "calls wait")}`;
    setText(summary, waiting.size ? count : "");
    [none.hidden, more.hidden, clear.hidden] = [waiting.size > 0, !hasMore, cards.size === waiting.size];
    setText(problem, "");
  }

  poll({ read, show, fail: (error) => setText(problem, error.message), signal });
  return page("Approvals", [list, problem, none, h("div.actions", {}, more)], { summary, actions: clear });
}

function approvalsOf(session) {
  return get(sessionPath(session, "approvals")).catch((error) => {
    if (error.kind === "not_found") return [];
    throw error;
  });
}

function card(asked) {
  const link = sessionLink(asked.session, asked.session, { run: asked.run });
  const where = h(
    "span.where",
    {},
    h("span.gist", { title: asked.session }, link),
    h("span.muted", {}, date(asked.requested)),
  );
  const title = h(
    "header",
    {},
    icon("tool"),
    h("b", {}, asked.tool),
    where,
    badge("waiting", words(asked.kind)),
  );
  const decision = decisionForm(asked.session, asked);
  return { asked, decision, node: h("article.call.asks", {}, title, decision) };
}
