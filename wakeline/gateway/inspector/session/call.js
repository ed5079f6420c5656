// The card of a tool's call or a workflow's step.

import { askToSignal, download } from "./actions.js";
import { resultBlock, textOf } from "./blocks.js";
import { copyButton } from "../lib/copy.js";
import { decisionForm, recap } from "./decision.js";
import { h, setText } from "../lib/dom.js";
import { clock, counted, duration, joined, moment, oneLine, pairs } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { folded } from "../lib/json-tree.js";
import { badge, button, disclosure, longText, sessionLink } from "../lib/widgets.js";

const STEP_SYMBOLS = { run: "child", approval: "person", sleep: "clock", wait_for: "clock" };
const WAKE_REASONS = {
  signal: "The signal came.",
  elapsed: "Its time came.",
  timeout: "No signal came in time.",
  steered: "A prompt ended it early.",
  withdrawn: "The run ended first, or gave it up.",
};

export function call(entry, { session, log, isDecided }) {
  const seen = Object.fromEntries(Object.entries(entry.events).map(([type, seq]) => [type, log.event(seq)]));
  const { step_scheduled: step, tool_executed: result, approval_requested: asked, wait_started: wait } = seen;
  const symbol = STEP_SYMBOLS[step?.kind] ?? (seen.child_started ? "child" : "tool");
  const title = [icon(symbol), h("b", { title: step?.step ?? entry.tool }, step?.step ?? entry.tool)];
  if (entry.status === "waiting" && asked && !(wait?.seq > asked.seq)) {
    const header = h("header", {}, title, h("span.gist", {}), badge("waiting"));
    const decision = decisionForm(session, asked);
    entry.hadForm = true;
    const update = () => isDecided(asked) && decision.settle();
    return Object.assign(h("article.call.asks", {}, header, decision), { update });
  }
  const spent = result?.record
    ? "recorded, not run again"
    : result?.duration_ms && duration(result.duration_ms);
  const line = [
    title,
    h("span.gist", {}, pairs(entry.arguments, 200)),
    spent && h("span.muted", {}, spent),
    badge(entry.status),
  ];
  const card = disclosure("details.call", line, () => details(session, entry, seen), entry);
  const { tool_retrying: retry, approval_decided: decided } = seen;
  const aside =
    (entry.status === "waiting" && waitLine(session, wait)) ||
    (entry.status === "retrying" &&
      `${oneLine(retry.message, 300)} Next attempt at ${clock(retry.retry_at)}.`);
  const node = h(
    "div.call-row",
    {},
    card,
    aside && h("p.aside", {}, aside),
    entry.hadForm && decided && recap(asked, decided),
  );
  if (entry.status === "running") node.update = progressBelow(card, () => log.progress.get(entry.call));
  return node;
}

function progressBelow(card, latest) {
  const aside = h("p.aside", {});
  return () => {
    if (!latest()) return;
    if (!aside.parentNode) card.after(aside);
    setText(aside, latest());
  };
}

function waitLine(session, { name, until, child }) {
  const what = name ? `Waits for the signal ${oneLine(name, 200)}` : "Sleeps";
  return [
    `${what} until ${moment(until)}. `,
    child && ["It comes from ", sessionLink(child, "a delegate"), ". "],
    name && button("Send the signal", { look: "link", onclick: () => askToSignal(session, name) }),
  ];
}

function details(session, entry, seen) {
  const { approval_decided: decided, wait_ended: woken, tool_retrying: retry, tool_blocked: blocked } = seen;
  const { tool_executed: result, child_started: started } = seen;
  const heading = (text, copied) =>
    h("h4", {}, text, copied && copyButton(`Copy the ${text.toLowerCase()}`, copied));
  const wake = seen.step_cancelled ? "The step was cancelled." : WAKE_REASONS[woken?.reason];
  return [
    heading("Arguments", () => entry.unparsed ?? JSON.stringify(entry.arguments, null, 2)),
    entry.unparsed ? longText("pre.code", entry.unparsed) : folded(entry.arguments),
    decided && [heading("Decision"), h("p.text", {}, joined(decided.decision, decided.by, decided.reason))],
    woken && [heading("Wait"), h("p.text", {}, joined(woken.name, wake))],
    retry && [heading(`Attempt ${retry.attempt} failed`), longText("p.text", retry.message)],
    blocked && [heading(`Blocked by ${blocked.hook}`), longText("p.text", blocked.reason)],
    result && [
      heading("Result", () => textOf(result.content)),
      kept(session, result),
      h("div.result", {}, result.content.map(resultBlock)),
    ],
    result?.worker && h("p.muted", {}, `${result.call} on worker ${result.worker}`),
    started && h("p", {}, sessionLink(started.child, "Open the delegate's session")),
  ];
}

function kept(session, { kept: files = [] }) {
  return files.map((file) => {
    const label = `Download the whole (${oneLine(file.media_type, 100)}, ${counted(file.size, "byte")})`;
    return h("p", {}, button(label, { look: "link", onclick: () => download(session, file) }));
  });
}
