// One session: its chat, and beside it the timeline of a run or the log.

import { FORK_WARNING, askToDelete, cancel, dataPath, forkAt, resume } from "./actions.js";
import { address, remember } from "../lib/address.js";
import { get } from "../lib/api.js";
import { composer } from "./composer.js";
import { fill, h, reconcile, setText } from "../lib/dom.js";
import { eventList } from "./event-list.js";
import { counted, joined, number } from "../lib/format.js";
import { Log } from "./log.js";
import { changed, poll } from "../lib/polling.js";
import { waitingEntries } from "./queue.js";
import { follow } from "../lib/stream.js";
import { timeline } from "./timeline.js";
import { transcriptList } from "./transcript.js";
import { button, empty, problemLine } from "../lib/widgets.js";

const TABS = ["Chat", "Timeline", "Events"];
const MOVES_THE_LISTS = /^(run|approval|wait)_/;
const TURNS = new Set(["user_message", "run_succeeded", "run_failed", "run_cancelled"]);
const REST_PER_DRAW = 5;

/** Draws once a frame at most, and less often if that is slow, so that a busy run leaves the page quick. */
function paced(draw) {
  let [isDue, restsUntil] = [false, 0];
  const timed = () => {
    const began = performance.now();
    isDue = false;
    draw();
    restsUntil = performance.now() + Math.min((performance.now() - began) * REST_PER_DRAW, 500);
  };
  return () => {
    if (!isDue) setTimeout(() => requestAnimationFrame(timed), restsUntil - performance.now());
    isDue = true;
  };
}

/** Whether the conversation, as rewinds and forks have left it, ends with no answer. */
function isCutShort(entries) {
  const isTurn = ({ type, event }) => type === "reply" || type === "call" || TURNS.has(event.type);
  const { type, event } = entries.findLast(isTurn) ?? {};
  return type === "call" || (type === "said" && event.type !== "run_succeeded");
}

export function sessionView(session, signal) {
  let path;
  try {
    path = dataPath(session);
  } catch (error) {
    return h(
      "div.page",
      {},
      h("header.bar", {}, h("h1", {}, session)),
      empty("This session cannot be shown", error.message),
    );
  }
  let log, steps, chat, last, toReveal;
  let [state, justSent, isGone] = [null, [], false];
  const redraw = paced(draw);
  const box = composer(session, onSent, signal, () => read().then(showState));
  const [problem, gone] = [problemLine(), problemLine()];
  const [status, about] = [h("span.badge", { role: "status" }), h("span.muted.about", {})];
  const runActions = h("div.actions", {});
  const fork = button("Fork", { symbol: "branch", title: FORK_WARNING, onclick: () => forkAt(session) });
  const remove = button("Delete", { symbol: "bin", iconOnly: true, onclick: () => askToDelete(session) });
  const actions = h("div.actions", {}, runActions, fork, remove);
  const tabs = TABS.map((name) =>
    button(name, { look: "tab", "data-tab": name, onclick: () => showTab(name) }),
  );
  const chatPane = h("div.chat-log", {});
  const stepsPane = h("section.steps", { "aria-label": "Timeline", onclick: pinRun });
  const events = eventList(session);
  const node = h(
    "div.session",
    {},
    h("header.bar", {}, h("div.title", {}, h("h1", { title: session }, session), status, about), actions),
    h("section.chat", { "aria-label": "Chat" }, gone, problem, chatPane, box.node),
    h("div.tabs", {}, tabs),
    stepsPane,
    h("section.log", { "aria-label": "Events" }, events.node),
  );

  const agent = () => state.row.agent ?? box.agent();
  /** With no worker up, a decision is stored and not yet in the log. */
  const isDecided = ({ seq, call }) => seq <= state.row.events && !state.undecided.includes(call);

  function start() {
    [log, last, toReveal] = [new Log(), null, address().query.run];
    steps = timeline(session, { isLeft: log.isLeft, redraw, onPick: (run) => remember({ run }) });
    steps.pick(toReveal ?? null);
    chat = transcriptList({ session, log, runs: steps.runs, agent, isDecided, showRun });
    fill(stepsPane, steps.node);
    fill(chatPane, chat.node);
    changed();
  }

  function showTab(name) {
    node.dataset.tab = name;
    for (const tab of tabs) tab.ariaPressed = tab.dataset.tab === name;
    remember({ tab: name === "Chat" ? null : name });
    redraw();
  }

  function showRun(run) {
    steps.pick(run);
    remember({ run });
    showTab(run ? "Timeline" : node.dataset.tab);
  }

  /** Back must lead to the run that was on the screen, although a later one may have begun by then. */
  function pinRun({ target }) {
    if (target.closest("a") && !address().query.run) remember({ run: last?.id });
  }

  function onSent(sent) {
    justSent.push(sent);
    chat.toEnd();
    showRun(null);
  }

  function see(frame) {
    log.see(frame);
    for (const row of frame.rows ?? []) {
      steps.see(row);
      if (row.type === "run") last = row;
    }
    if (log.isLoaded && frame.events?.some((each) => MOVES_THE_LISTS.test(each.type))) changed();
    setText(problem, "");
    redraw();
  }

  function draw() {
    actions.hidden = isGone || !state;
    if (isGone) return showStatus("failed", "not found", "");
    if (!state) return;
    const [{ row }, seq] = [state, log.events.at(-1)?.seq ?? 0];
    if (!log.isLoaded && !problem.textContent)
      return setText(about, `Reading event ${number(seq)} of ${number(row.events)}`);
    const open = last?.status === "running" || last?.status === "waiting" ? last : null;
    const now = row.status === "damaged" || (row.queued && !open) ? row.status : (last?.status ?? "idle");
    showStatus(
      now,
      now,
      joined(
        row.agent,
        counted(Math.max(row.events, seq), "event"),
        row.queued && `${number(row.queued)} queued`,
      ),
    );
    const entries = log.entries;
    const action = open ?? (isCutShort(entries) && !row.queued && { id: null });
    reconcile(runActions, action ? [action] : [], {
      key: (each) => each.id,
      stamp: () => 0,
      draw: runAction,
    });
    node.toggleAttribute("data-cannot-go-back", Boolean(open || row.queued || last?.parent));
    const queued = [
      ...state.queued,
      ...justSent.filter(({ run }) => !state.queued.some((each) => each.run === run)),
    ];
    chat.show([...entries, ...waitingEntries({ ...state, queued }, log.started, open)]);
    if (toReveal && toReveal !== last?.id)
      chat.reveal(entries.findLast((each) => each.event.run === toReveal));
    toReveal = null;
    if (node.dataset.tab === "Events") events.show(log.events);
    else steps.show();
  }

  function showStatus(tone, label, details) {
    status.dataset.status = tone;
    setText(status, label);
    setText(about, details);
  }

  function runAction({ id, number }) {
    if (!id)
      return button("Resume", {
        onclick: () => resume(session, last?.id ?? "start", state.row.agent ? null : box.agent()),
      });
    return button(`Cancel run ${number}`, {
      look: "danger",
      symbol: "stop",
      onclick: () => cancel(session, id, `Run ${number}`),
    });
  }

  /** A prompt to a session that is gone would make a new one. */
  async function read() {
    const known = [...justSent];
    try {
      const found = await get(path);
      justSent = justSent.filter((each) => !known.includes(each));
      return found;
    } catch (error) {
      if (error.kind !== "not_found") throw error;
      setText(
        gone,
        state
          ? "This session has been deleted."
          : "There is no session with this id. It may have been deleted.",
      );
      isGone = true;
      redraw();
      throw Object.assign(error, {
        message: "Nothing was sent, since the session is gone. Start a new chat.",
      });
    }
  }

  function showState(found) {
    [state, isGone] = [found, false];
    setText(gone, "");
    box.prefer(state.row.agent);
    redraw();
  }

  /** An outage has its own banner, but that does not say why this chat is empty. */
  function fail({ kind, message }) {
    if (kind === "not_found" || (kind === "unavailable" && log.isLoaded)) return;
    setText(problem, message);
    redraw();
  }

  start();
  showTab(TABS.find((name) => name === address().query.tab) ?? "Chat");
  poll({ read, show: showState, fail, signal });
  follow(`${path}/feed`, { see, restart: start, fail }, signal);
  return node;
}
