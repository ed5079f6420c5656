// Folds a session's stream into the items of its transcript.
// An item's `stamp` grows with each change but a token.

import { STEP_SYMBOLS } from "./fold-runs.js";
import { clock, pairs, words } from "../lib/format.js";

const NOTES = {
  context_compacted: (event) => [
    "idle",
    `The model now gets a summary in the place of ${event.message_count} older messages.\n${event.summary}`,
  ],
  handed_off: (event) => ["idle", `${event.previous} handed the run to ${event.agent}.`],
  hook_acted: (event) => [
    "idle",
    `The hook ${event.hook} ${event.action}: ${event.description}` +
      (event.worker ? ` (${event.call ?? event.run} on worker ${event.worker})` : ""),
  ],
  image_withheld: () => [
    "unknown",
    "The provider refused an image or a file, so requests have a note in its place.",
  ],
  plan_made: (event) => [
    "idle",
    ["Plan:", ...event.steps.map((step, at) => `${at + 1}. ${step}`)].join("\n"),
  ],
  repair_tried: (event) => ["unknown", `The request is sent again ${repairText(event.repair)}.`],
  run_taken_over: () => ["unknown", "The worker was lost, and another took the run over."],
  session_forked: (event) => [
    "unknown",
    `Tools run afresh here, so a payment can be made a second time. Forked at event ${event.source_seq} of `,
    event.source,
  ],
  session_rewound: ({ to, retried, records = [] }) => [
    "idle",
    [
      `The conversation went back to event ${to}${retried ? `, to retry ${retried}` : ""}.`,
      ...records
        .filter((each) => each.outcome !== "error")
        .map(
          ({ tool, outcome, arguments: given }) =>
            `${outcome === "ok" ? "This stands" : "This may stand"}: ${tool} ${pairs(given, 200)}`,
        ),
    ].join("\n"),
  ],
  state_changed: (event) => ["idle", `The state moved from ${event.previous} to ${event.state}.`],
  tool_reported_late: (event) => ["unknown", `${event.tool} reported its outcome late: ${event.outcome}.`],
  workflow_cancelled: (event) => [
    "unknown",
    `The workflow is told of the ${event.reason}, and may undo its steps.`,
  ],
};
// The timeline has these.
const UNSAID = new Set([
  "run_started",
  "run_resolved",
  "guards_checked",
  "remote_task",
  "remote_cancelled",
  "child_ended",
  "record_checked",
  "record_requested",
  "repair_kept",
  "wait_forwarded",
]);

function repairText({ settings = {}, native, images, messages, summary }) {
  const without = [
    ...Object.keys(settings),
    native && "earlier thinking",
    images && `${images.length} of its images or files`,
    messages && "the turns that failed",
  ].filter(Boolean);
  return [without.length && `without ${without.join(" and ")}`, summary && "with a summary of older messages"]
    .filter(Boolean)
    .join(", and ");
}

function whatFollows({ fallback, retry_at, retry_until }) {
  if (fallback) return ` ${fallback} is asked instead.`;
  if (!retry_at) return "";
  const until = retry_until ? `; the run keeps trying until ${clock(retry_until)}` : "";
  return ` It is tried again at ${clock(retry_at)}${until}.`;
}

export class Transcript {
  items = [];
  #calls = new Map();
  #branches = new Map();
  #reply = null;
  #left = [];
  #seq = 0;

  see(event) {
    this.#seq = event.seq ?? this.#seq;
    if (event.branch) this.#seeBranch(event);
    else if (Object.hasOwn(NOTES, event.type)) this.#note(event, ...NOTES[event.type](event));
    else if (!UNSAID.has(event.type)) this.#seeOwn(event);
    if (event.type === "session_rewound") this.#rewind();
  }

  /** Keeps the items that lead to the last. The others may come back, after a rewind to one of them. */
  #rewind() {
    const seqOf = (item) => item.event?.seq ?? item.seq;
    const all = [...this.#left, ...this.items].sort((one, other) => seqOf(one) - seqOf(other));
    [this.items, this.#left] = [[], []];
    let last = Infinity;
    for (const item of all.reverse()) {
      const stands = seqOf(item) <= last;
      (stands ? this.items : this.#left).push(item);
      if (stands && item.event?.type === "session_rewound") last = item.event.to;
    }
    this.items.reverse();
    this.#left.reverse();
  }

  #seeOwn(event) {
    switch (event.type) {
      case "user_message":
        return this.#add("user", event);
      case "reasoning_started":
        this.#void();
        return Object.assign(this.#openReply(), { request: event.seq });
      case "delta":
        return (this.#openReply()[event.kind] += event.text);
      case "reset":
        return this.#void();
      case "reasoning_deferred":
        this.#void();
        return this.#note(
          event,
          "idle",
          `A model call joined the queue for ${event.account} (${words(event.reason)}), with ${event.ahead ?? 0} ahead.`,
        );
      case "reasoning_failed": {
        this.#void();
        return this.#note(
          event,
          "unknown",
          `A model call failed (${words(event.kind)}). ${event.message.replace(/\.?$/, ".")}${whatFollows(event)}`,
        );
      }
      case "assistant_message":
        this.#change(this.#openReply(), { event, isLive: false, text: "", thinking: "" });
        this.#reply = null;
        for (const use of event.blocks)
          if (use.type === "tool_use") this.#calls.set(use.call, this.#newCall(use));
        return;
      case "step_scheduled":
        return this.#changeCall(event, { step: event.step, symbol: STEP_SYMBOLS[event.kind] });
      case "step_cancelled":
        return this.#changeCall(event, { isCancelled: true });
      case "tool_started":
        return this.#changeCall(event, { status: "running", progress: null });
      case "tool_retrying":
        return this.#changeCall(event, { status: "retrying", progress: null, retry: event });
      case "progress":
        return this.#changeCall(event, { progress: event });
      case "wait_started":
        return this.#changeCall(event, { status: "waiting", wait: event });
      case "wait_ended": {
        // A delegate's call gets its result in the delegate's session, so this stays its status here.
        const status = { signal: "signalled", timeout: "timed out" }[event.reason] ?? event.reason;
        return this.#changeCall(event, { status, woken: event });
      }
      case "signal_received":
        return this.#add("signal", event);
      case "child_started":
        return this.#changeCall(event, { status: "running", child: event.child });
      case "approval_requested":
        return this.#changeCall(event, { status: "waiting", asked: event, decided: null });
      case "approval_decided": {
        const edited = event.arguments ? { arguments: event.arguments } : {};
        const status = { approve: "approved", deny: "denied", answer: "answered" }[event.decision];
        return this.#changeCall(event, {
          status: status ?? event.decision,
          asked: null,
          decided: event,
          ...edited,
        });
      }
      case "tool_executed":
        return this.#changeCall(event, { status: event.outcome, result: event, asked: null });
      case "tool_blocked":
        return this.#changeCall(event, {
          status: event.hook === "approval" ? "denied" : "blocked",
          blocked: event,
        });
      case "run_waiting":
        return event.waiting_for.some((each) => each.kind === "branch") && this.#add("choice", event);
      case "run_succeeded":
      case "run_failed":
      case "run_cancelled":
        this.#void();
        return this.#add("outcome", event);
      default:
        return this.#add("other", event);
    }
  }

  /** A run's branches share one item, which stands above the reply that they lead to. */
  #seeBranch(event) {
    if (!this.#branches.has(event.run)) this.#branches.set(event.run, this.#add("branches", event));
    this.#change(this.#branches.get(event.run), {});
  }

  #add(kind, event, fields) {
    const item = { kind, event, seq: this.#seq, stamp: 0, ...fields };
    this.items.push(item);
    return item;
  }

  #note(event, status, text, session) {
    this.#add("note", event, { status, text, session });
  }

  #change(item, fields) {
    Object.assign(item, fields, { stamp: item.stamp + 1 });
  }

  #openReply() {
    return (this.#reply ??= this.#add("reply", null, { isLive: true, text: "", thinking: "" }));
  }

  #void() {
    if (this.#reply) this.items.splice(this.items.lastIndexOf(this.#reply), 1);
    this.#reply = null;
  }

  #newCall({ tool, arguments: given = {}, unparsed }) {
    return this.#add("call", null, { tool, arguments: given, unparsed, status: "pending" });
  }

  /** A delegate's call that waits is in no reply of this session. */
  #changeCall(event, fields) {
    if (!this.#calls.has(event.call)) this.#calls.set(event.call, this.#newCall(event));
    this.#change(this.#calls.get(event.call), fields);
  }
}
