// Draws the conversation.

import { FORK_WARNING, download, forkAt } from "./actions.js";
import { block, thinking } from "./blocks.js";
import { decisionForm } from "./decision.js";
import { h } from "../lib/dom.js";
import { clock, counted, duration, joined, moment, oneLine, pairs, tokens, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { showRequest } from "./request.js";
import { badge, button, code, disclosure, longText, sessionLink } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

const BRANCHES_NAMED = 8;
const WAKE_REASONS = {
  signal: "The signal came.",
  elapsed: "Its time came.",
  timeout: "No signal came in time.",
  steered: "A prompt ended it early.",
  withdrawn: "The run ended first, or gave it up.",
};
const DRAWERS = { user, queued, reply, call, signal, branches, choice, outcome, note, other };

/** `context` has the `session`, a `run(id)` that finds one, and a `showRun(id)`. */
export function transcriptList(context) {
  return windowed("div.transcript", {
    sticks: true,
    key: (item) => item,
    stamp: (item) => (item.kind === "choice" ? context.run(item.event.run).status : item.stamp),
    patch: (node, item) => item.isLive && appendTokens(node, item),
    draw: (item) => DRAWERS[item.kind](item, context),
  });
}

function user({ event }, { session }) {
  const origin = event.correction ? "Correction" : event.step && `Step ${event.step} of the plan`;
  const fork = button("Fork here", { look: "link", title: FORK_WARNING, onclick: () => forkAt(session, event.seq) });
  return h(
    "article.user",
    { "aria-label": "User" },
    h("div.bubble", {}, event.blocks.map(block)),
    h("footer", {}, joined(origin, clock(event.at)), fork),
  );
}

function queued({ text }) {
  return h(
    "article.user.queued",
    {},
    h("div.bubble", {}, longText("p.text", text)),
    h("footer", {}, "Queued"),
  );
}

function liveReply() {
  const thought = h(
    "details.thinking",
    { open: true, hidden: true },
    h("summary", {}, "Thinking"),
    h("div.body", {}, h("p.text", {}, new Text())),
  );
  return h("article.reply.live", { "aria-label": "Assistant" }, thought, h("p.text", {}, new Text()));
}

/** In place, so that a click or a selection outlasts the next token. */
function appendTokens(node, item) {
  const [thought, said] = [...node.querySelectorAll(".text")].map((each) => each.firstChild);
  thought.appendData(item.thinking.slice(thought.length));
  said.appendData(item.text.slice(said.length));
  node.firstChild.hidden = !item.thinking;
}

function reply(item, { session }) {
  if (item.isLive) return liveReply();
  const { blocks, model, usage, stop_reason } = item.event;
  const thoughts = blocks.filter((each) => each.type === "thinking");
  const said = blocks.filter((each) => each.type !== "thinking" && each.type !== "tool_use");
  const stop = stop_reason !== "stop" && stop_reason !== "tool_calls" && badge("unknown", words(stop_reason));
  const request =
    item.request && button("Request", { look: "link", onclick: () => showRequest(session, item.request) });
  return h(
    "article.reply",
    { "aria-label": "Assistant", hidden: !(thoughts.length || said.length || stop) },
    thoughts.length && thinking(thoughts.map((each) => each.text).join(""), item),
    said.map(block),
    stop_reason !== "tool_calls" && h("footer", {}, stop, joined(model, tokens(usage)), request),
  );
}

function call(item, { session }) {
  const { tool, step, asked, decided, result, blocked, child, wait, woken, progress, retry } = item;
  const status = item.isCancelled && item.status === "error" ? "cancelled" : item.status;
  const title = [icon(item.symbol ?? (child ? "child" : "tool")), h("b", {}, step ?? tool)];
  if (asked) {
    const decision = decisionForm(session, asked);
    return h("article.call.asks", {}, h("header", {}, title, h("span.gist", {}), badge("waiting")), decision);
  }
  const gist = h("span.gist", {}, pairs(item.arguments, 200));
  const spent = result?.record ? "recorded, not run again" : result?.duration_ms && duration(result.duration_ms);
  const took = spent && h("span.muted", {}, spent);
  const wake = item.isCancelled ? "The step was cancelled." : WAKE_REASONS[woken?.reason];
  const details = () => [
    h("h4", {}, "Arguments"),
    item.unparsed ? longText("pre.code", item.unparsed) : code(item.arguments),
    decided && [
      h("h4", {}, "Decision"),
      h("p.text", {}, joined(decided.decision, decided.by, decided.reason)),
    ],
    woken && [h("h4", {}, "Wait"), h("p.text", {}, joined(woken.name, wake))],
    retry && [h("h4", {}, `Attempt ${retry.attempt} failed`), longText("p.text", retry.message)],
    blocked && [h("h4", {}, `Blocked by ${blocked.hook}`), longText("p.text", blocked.reason)],
    result && [h("h4", {}, "Result"), kept(session, result), h("div.result", {}, result.content.map(block))],
    result?.worker && h("p.muted", {}, `${result.call} on worker ${result.worker}`),
    child && h("p", {}, sessionLink(child, "Open the delegate's session")),
  ];
  const card = disclosure("details.call", [title, gist, took, badge(status)], details, item);
  const origin = wait?.child && [" It comes from ", sessionLink(wait.child, "a delegate"), "."];
  const aside =
    (status === "waiting" && [waitText(wait), origin]) ||
    (status === "retrying" && `${oneLine(retry.message, 300)} Next attempt at ${clock(retry.retry_at)}.`) ||
    (status === "running" && progress && oneLine(progress.value, 300));
  return aside ? h("div", {}, card, h("p.aside", {}, aside)) : card;
}

function kept(session, { kept: files = [] }) {
  return files.map((file) => {
    const label = `Download the whole (${oneLine(file.media_type, 100)}, ${counted(file.size, "byte")})`;
    return h("p", {}, button(label, { look: "link", onclick: () => download(session, file) }));
  });
}

function waitText({ name, until }) {
  const what = name ? `Waits for the signal ${oneLine(name, 200)}` : "Sleeps";
  return `${what} until ${moment(until)}.`;
}

function signal(item) {
  const { name, data = null, sent } = item.event;
  const gist = h("span.gist", {}, joined(oneLine(name, 200), data !== null && oneLine(data, 200)));
  const line = [icon("mark"), h("b", {}, "Signal"), gist, h("span.muted", {}, clock(sent))];
  return disclosure("details.call", line, () => code({ name, data }), item);
}

function branches({ event }, { run, showRun }) {
  const all = [...(run(event.run)?.branches.values() ?? [])];
  const chips = all
    .slice(-BRANCHES_NAMED)
    .map(({ status, purpose }) => badge(status, `${purpose} ${status}`));
  return h(
    "button.branch-strip",
    { type: "button", onclick: () => showRun(event.run) },
    icon("branch"),
    chips,
  );
}

function choice({ event }, { run, showRun }) {
  const compare = button("Compare them", { look: "link", onclick: () => showRun(event.run) });
  const hidden = run(event.run).status !== "waiting";
  return h(
    "p.note.choice",
    { "data-status": "waiting", hidden },
    "The variants wait for your choice. ",
    compare,
  );
}

function outcome({ event }, { run, showRun }) {
  const status = event.type.slice("run_".length);
  const { number, ms } = run(event.run) ?? {};
  const label = joined(
    `Run ${number} ${status}`,
    event.kind && words(event.kind),
    event.reason,
    duration(ms ?? 0),
  );
  const open = button(label, { look: "link", onclick: () => showRun(event.run) });
  return h(
    "div.outcome",
    { "data-status": status },
    h("div.rule", {}, open),
    event.message && longText("p.note", event.message),
  );
}

function note({ status, text, session }) {
  return h("div.note", { "data-status": status }, longText("span", text), session && sessionLink(session));
}

function other(item) {
  return disclosure(
    "details.call",
    [icon("mark"), h("b", {}, item.event.type)],
    () => code(item.event),
    item,
  );
}
