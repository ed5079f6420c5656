// Draws the conversation.

import { FORK_WARNING, forkAt } from "./actions.js";
import { block, textOf } from "./blocks.js";
import { call } from "./call.js";
import { copyButton } from "../lib/copy.js";
import { h } from "../lib/dom.js";
import { clock, counted, duration, joined, oneLine } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { folded } from "../lib/json-tree.js";
import { NOTES } from "./notes.js";
import { queued, stall } from "./queue.js";
import { reply } from "./reply.js";
import { askToEdit, askToRetry } from "./rewind.js";
import { causeOf } from "./timeline.js";
import { badge, button, disclosure, longText, sessionLink } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

const BRANCHES_NAMED = 8;
const WAITS_NAMED = 5;
const DRAWERS = { said, reply, call, branches, queued, stall };
const BY_EVENT = {
  user_message: user,
  signal_received: signal,
  run_waiting: parked,
  run_succeeded: outcome,
  run_failed: outcome,
  run_cancelled: outcome,
};

/** `context` has the `session`, its `log`, its `runs` by id, its `agent()`, `isDecided(asked)` and `showRun(id)`. */
export function transcriptList(context) {
  const stamp = (entry) => {
    if (entry.type === "branches") return chips(entry, context).join();
    return entry.type === "reply" ? 0 : entry.stamp;
  };
  const showCall = (id) => list.reveal(context.log.entries.findLast((each) => each.call === id));
  const list = windowed("div.transcript", {
    sticks: true,
    key: (entry) => entry.key,
    stamp,
    patch: (node) => node.update?.(),
    draw: (entry) => DRAWERS[entry.type](entry, { ...context, showCall }),
  });
  return list;
}

function said(entry, context) {
  const { type } = entry.event;
  if (Object.hasOwn(BY_EVENT, type)) return BY_EVENT[type](entry, context);
  if (!Object.hasOwn(NOTES, type)) {
    return disclosure("details.call", [icon("mark"), h("b", {}, type)], () => folded(entry.event), entry);
  }
  const [status, text, session] = NOTES[type](entry.event, entry.text);
  return h("div.note", { "data-status": status }, longText("span", text), session && sessionLink(session));
}

function user({ event }, { session, agent }) {
  const origin = event.correction ? "Correction" : event.step && "From the plan";
  const edit = () => askToEdit(session, event, agent());
  return h(
    "article.user",
    { "aria-label": "User" },
    h("div.bubble", {}, event.blocks.map(block)),
    h(
      "footer",
      {},
      !origin &&
        button("Edit", {
          look: "link",
          "aria-label": "Edit the prompt",
          "data-goes-back": true,
          onclick: edit,
        }),
      button("Fork here", {
        look: "link",
        guarded: true,
        title: FORK_WARNING,
        onclick: () => forkAt(session, event.seq),
      }),
      copyButton("Copy the prompt", () => textOf(event.blocks)),
      joined(origin, clock(event.at)),
    ),
  );
}

function signal(entry) {
  const { name, data = null, sent } = entry.event;
  const gist = h("span.gist", {}, joined(oneLine(name, 200), data !== null && oneLine(data, 200)));
  const line = [icon("mark"), h("b", {}, "Signal"), gist, h("span.muted", {}, clock(sent))];
  return disclosure("details.call", line, () => folded({ name, data }), entry);
}

const chips = ({ event }, { runs }) =>
  [...(runs.get(event.run)?.branches.values() ?? [])]
    .slice(-BRANCHES_NAMED)
    .map((each) => [each.status, each.purpose]);

function branches(entry, context) {
  return h(
    "button.branch-strip",
    { type: "button", onclick: () => context.showRun(entry.event.run) },
    icon("branch"),
    chips(entry, context).map(([status, purpose]) => badge(status, `${purpose} ${status}`)),
  );
}

/** Only a run's latest wait is told, and only while it lasts. */
function parked({ event }, { log, runs, showRun, showCall }) {
  const named = ({ kind, id, tool, name }) => {
    const what = {
      approval: `your approval of ${tool}`,
      sleep: `the end of a sleep in ${tool}`,
      signal: `the signal ${name}`,
    };
    return button(oneLine(what[kind] ?? `an answer to ${tool}`, 120), {
      look: "link",
      onclick: () => showCall(id),
    });
  };
  const calls = event.waiting_for.filter((each) => each.kind !== "branch");
  const more = calls.length - WAITS_NAMED;
  const text = calls.length
    ? [
        "The run is parked, and holds no worker. It waits for ",
        calls.slice(0, WAITS_NAMED).map((each, place) => [place > 0 && ", ", named(each)]),
        more > 0 ? ` and ${counted(more, "more call")}.` : ".",
      ]
    : [
        "The variants wait for your choice. ",
        button("Compare them", { look: "link", onclick: () => showRun(event.run) }),
      ];
  const node = h("p.note.parked", { "data-status": "waiting" }, text);
  node.update = () => (node.hidden = runs.get(event.run)?.status !== "waiting" || log.lastWait !== event.seq);
  return node;
}

function outcome({ event }, { session, runs, showRun }) {
  const run = runs.get(event.run) ?? {};
  const { number, status, duration_ms } = run;
  const label = joined(`Run ${number} ${status}`, causeOf(run), duration(duration_ms ?? 0));
  const again = button(status === "succeeded" ? "Regenerate" : "Retry", {
    look: "link",
    symbol: "retry",
    "data-goes-back": true,
    onclick: () => askToRetry(session, event.run, `Run ${number}`),
  });
  return h(
    "div.outcome",
    { "data-status": status },
    h("div.rule", {}, button(label, { look: "link", onclick: () => showRun(event.run) }), again),
    event.message && longText("p.note", event.message),
  );
}
