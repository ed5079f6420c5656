// The end of the chat: the prompts that have not started, and why they wait.

import { cancel } from "./actions.js";
import { h } from "../lib/dom.js";
import { counted, joined, moment } from "../lib/format.js";
import { button, longText } from "../lib/widgets.js";

/** `state` is what the gateway has of the session beside its log. `open` is the run that they wait behind. */
export function waitingEntries({ row, queued, delayed, stall }, started, open) {
  const behind = open && `behind run ${open.number}${open.status === "waiting" ? ", which is parked" : ""}`;
  const why = joined("Queued", behind ?? (stall ? "no worker takes it" : "waits for a free worker"));
  const prompts = (list, whyOf) =>
    list
      .filter((each) => !started.has(each.run))
      .map((each) => ({ ...each, type: "queued", key: each.run, why: whyOf(each) }));
  const note = (key, text) => text && { type: "stall", key, text };
  const unread = row.queued - queued.length;
  return [
    ...prompts(queued, (each) =>
      each.is_cancelled ? joined("Cancelled", "it ends when its turn comes") : why,
    ),
    note("unread", unread > 0 && `${counted(unread, "more prompt is", "more prompts are")} queued.`),
    note("stall", stall),
    ...prompts(delayed, (each) => `Delayed until ${moment(each.at)}`),
  ]
    .filter(Boolean)
    .map((each) => ({ ...each, stamp: each.why ?? each.text }));
}

export function queued({ run, text, attachments, why, is_cancelled }, { session }) {
  const drop = () => cancel(session, run, "The prompt");
  return h(
    "article.user.queued",
    { "aria-label": "Waiting prompt" },
    h(
      "div.bubble",
      {},
      text && longText("p.text", text),
      (attachments || !text) && h("p.muted", {}, attachments ? counted(attachments, "attachment") : "Resume"),
    ),
    h("footer", {}, why, !is_cancelled && button("Cancel", { look: "link", guarded: true, onclick: drop })),
  );
}

export const stall = ({ text }) => h("p.note", { "data-status": "waiting", role: "status" }, text);
