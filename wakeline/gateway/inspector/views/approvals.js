// The inbox: the calls of all sessions that wait for a person.

import { get } from "../lib/api.js";
import { decisionForm } from "../session/decision.js";
import { h, reconcile, setText } from "../lib/dom.js";
import { date, number, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { changed, poll } from "../lib/polling.js";
import { badge, button, empty, problemLine, sessionLink } from "../lib/widgets.js";

const PAGE = 50;

const isFull = (calls) => new Set(calls.map((each) => each.session)).size === PAGE;

export function approvalsCount() {
  const node = h("span.count", { "data-status": "waiting" });
  const show = (calls) =>
    setText(node, calls.length ? `${number(calls.length)}${isFull(calls) ? "+" : ""}` : "");
  poll({ read: () => get("v1/approvals", { limit: PAGE }), show, fail: () => setText(node, "?"), ms: 3000 });
  return node;
}

export function approvalsView(signal) {
  let [after, last] = [null, null];
  const turn = (to) => {
    after = to;
    changed();
  };
  const [list, problem] = [h("div.inbox", {}), problemLine()];
  const none = empty("Nothing waits", "A call that needs an approval or an answer will show here.");
  const first = button("First page", { hidden: true, onclick: () => turn(null) });
  const next = button("Next page", { hidden: true, onclick: () => turn(last) });
  none.hidden = true;

  function show(calls) {
    last = calls.at(-1)?.session;
    [none.hidden, first.hidden, next.hidden] = [calls.length > 0, !after, !isFull(calls)];
    setText(problem, "");
    reconcile(list, calls, { key: (each) => JSON.stringify([each.session, each.call]), draw: card });
  }

  poll({
    read: () => get("v1/approvals", { after, limit: PAGE }),
    show,
    fail: (error) => setText(problem, error.message),
    signal,
  });
  return h(
    "div.page",
    {},
    h("header.bar", {}, h("h1", {}, "Approvals")),
    h("div.scroller", {}, h("div.column", {}, problem, none, list, h("div.actions", {}, first, next))),
  );
}

function card(asked) {
  const where = h("span.gist", {}, sessionLink(asked.session), ` · ${date(asked.requested)}`);
  const title = h(
    "header",
    {},
    icon("tool"),
    h("b", {}, asked.tool),
    where,
    badge("waiting", words(asked.kind)),
  );
  return h("article.call.asks", {}, title, decisionForm(asked.session, asked));
}
