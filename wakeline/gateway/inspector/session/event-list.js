// The log as it is, an event a line, whatever its type.

import { FORK_WARNING, forkAt } from "./actions.js";
import { h } from "../lib/dom.js";
import { clock, pairs } from "../lib/format.js";
import { showRequest } from "./request.js";
import { askToRewind } from "./rewind.js";
import { button, code, disclosure } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

export function eventList(session) {
  const draw = (event) => {
    const { seq, type, at, branch, session: _, run: __, ...rest } = event;
    const line = [
      h("span.seq", {}, String(seq)),
      h("b", {}, type),
      branch && h("span.badge", {}, branch),
      h(
        "span.gist",
        {},
        pairs(Object.fromEntries(Object.entries(rest).filter(([, value]) => value?.length !== 0)), 120),
      ),
      h("span.muted", {}, clock(at)),
    ];
    return disclosure("details.event", line, () => details(session, event));
  };
  return windowed("div.events", { sticks: true, key: (event) => event, stamp: (event) => event.seq, draw });
}

function details(session, event) {
  const { seq, type } = event;
  const request =
    type === "reasoning_started" && button("Request", { onclick: () => showRequest(session, seq) });
  const rewind = button("Rewind to here", { onclick: () => askToRewind(session, seq) });
  const fork = button("Fork here", { title: FORK_WARNING, onclick: () => forkAt(session, seq) });
  return [code(event), h("div.actions", {}, request, rewind, fork)];
}
