// One session: its transcript, and beside it the timeline of a run or the log.

import { FORK_WARNING, askToDelete, cancel, forkAt, resume } from "./actions.js";
import { get } from "../lib/api.js";
import { composer } from "./composer.js";
import { h, oncePerFrame, setText } from "../lib/dom.js";
import { eventList } from "./event-list.js";
import { Runs } from "./fold-runs.js";
import { Transcript } from "./fold-transcript.js";
import { counted, joined, number } from "../lib/format.js";
import { changed, poll } from "../lib/polling.js";
import { follow } from "../lib/stream.js";
import { timeline } from "./timeline.js";
import { transcriptList } from "./transcript.js";
import { button, problemLine } from "../lib/widgets.js";

const TABS = ["Chat", "Timeline", "Events"];
const MOVES_THE_LISTS = /^(run|approval|wait)_/;

const emptyLog = () => ({ events: [], transcript: new Transcript(), runs: new Runs(), prompts: new Set() });

export function sessionView(session, signal) {
  let [log, row, queued, isLoaded] = [emptyLog(), null, [], false];
  const redraw = oncePerFrame(draw);
  const chat = transcriptList({ session, run: (id) => log.runs.byId.get(id), showRun });
  const steps = timeline(session, redraw);
  const events = eventList(session);
  const box = composer(session, onSent, signal);
  const problem = problemLine();
  const status = h("span.badge", { role: "status" });
  const about = h("span.muted.about", {});
  const stop = button("Cancel run", {
    look: "danger",
    symbol: "stop",
    hidden: true,
    onclick: () => cancel(session),
  });
  const again = button("Resume", { hidden: true, onclick: () => resume(session) });
  const fork = button("Fork", { symbol: "branch", title: FORK_WARNING, onclick: () => forkAt(session) });
  const remove = button("Delete", { symbol: "bin", iconOnly: true, onclick: () => askToDelete(session) });
  const tabs = TABS.map((name) =>
    button(name, { look: "tab", "data-tab": name, onclick: () => showTab(name) }),
  );
  const node = h(
    "div.session",
    {},
    h(
      "header.bar",
      {},
      h("div.title", {}, h("h1", { title: session }, session), status, about),
      h("div.actions", {}, stop, again, fork, remove),
    ),
    h("section.chat", { "aria-label": "Chat" }, problem, chat.node, box.node),
    h("div.tabs", {}, tabs),
    h("section.steps", { "aria-label": "Timeline" }, steps.node),
    h("section.log", { "aria-label": "Events" }, events.node),
  );

  function showTab(name) {
    node.dataset.tab = name;
    for (const tab of tabs) tab.ariaPressed = tab.dataset.tab === name;
    redraw();
  }

  function showRun(id) {
    showTab("Timeline");
    steps.pick(log.runs.byId.get(id));
  }

  function onSent({ run, text }) {
    queued.push({ kind: "queued", run, text, stamp: 0 });
    chat.toEnd();
    steps.pick(null);
  }

  function see(item) {
    log.transcript.see(item);
    if (item.seq) {
      log.events.push(item);
      log.runs.see(item);
      log.prompts.add(item.prompt ?? item.run);
      if (isLoaded && MOVES_THE_LISTS.test(item.type)) changed();
    }
    setText(problem, "");
    redraw();
  }

  function restart() {
    log = emptyLog();
    steps.pick(null);
  }

  function draw() {
    const [seq, run] = [log.events.at(-1)?.seq ?? 0, log.runs.list.at(-1)];
    if (!row) return;
    // The log ends in a commit, which the stream leaves out.
    isLoaded ||= seq >= row.events - 1 || Boolean(problem.textContent);
    if (!isLoaded) return setText(about, `Reading event ${number(seq)} of ${number(row.events)}`);
    queued = queued.filter((each) => !log.prompts.has(each.run));
    const isActive = run?.status === "running" || run?.status === "waiting";
    status.dataset.status =
      row.status === "damaged" || (row.queued && !isActive) ? row.status : (run?.status ?? "idle");
    setText(status, status.dataset.status);
    const total = Math.max(row.events, seq);
    setText(about, joined(row.agent, counted(total, "event"), row.queued && `${number(row.queued)} queued`));
    stop.hidden = !isActive;
    again.hidden =
      isActive ||
      row.queued > 0 ||
      !(run ? run.status !== "succeeded" : log.transcript.items.at(-1)?.kind === "user");
    box.prefer(row.agent);
    chat.show(log.transcript.items.concat(queued));
    if (node.dataset.tab === "Events") events.show(log.events);
    else steps.show(log.runs.list);
  }

  function fail(error) {
    setText(problem, error.message);
    redraw();
  }

  function showRow([first]) {
    if (first?.session === session) row = first;
    redraw();
  }

  showTab("Chat");
  poll({ read: () => get("v1/sessions", { prefix: session, limit: 1 }), show: showRow, fail, signal });
  follow(session, { see, restart, fail }, signal);
  return node;
}
