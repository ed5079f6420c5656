// Folds a session's events into runs, each with its steps in time and its branches.

import { joined, words } from "../lib/format.js";

const UNDRAWN = new Set(["user_message", "run_resolved", "guards_checked", "repair_kept", "wait_forwarded"]);
const OUTCOMES = new Set(["run_succeeded", "run_failed", "run_cancelled"]);
const UNPARKS = new Set(["approval_decided", "branch_committed", "wait_ended", "workflow_cancelled"]);
const WAKE_STATUS = { timeout: "unknown", withdrawn: "cancelled" };
export const STEP_SYMBOLS = { run: "child", approval: "person", sleep: "clock", wait_for: "clock" };
const MOVES = new Set(
  ["scheduled", "completed", "committed", "discarded", "failed", "cancelled"].map((each) => `branch_${each}`),
);

/** The steps of a run or of a branch. One that has no `end` is in progress. */
class Track {
  steps = [];
  stamp = 0;
  #open = new Map();

  see(event) {
    const { call, tool, type } = event;
    if (this.#open.get(call)?.kind) this.#seeStep(this.#open.get(call), event);
    else if (type === "step_scheduled") {
      const { step: label, kind } = event;
      this.begin(call, event, { symbol: STEP_SYMBOLS[kind] ?? "tool", label, kind, status: "queued" });
    } else if (type === "workflow_cancelled") this.mark(event, event.reason, "unknown", "of the workflow");
    else if (type === "reasoning_started") {
      const note = event.adopted_from
        ? `from ${event.adopted_from}`
        : event.attempt > 1 && `attempt ${event.attempt}`;
      this.end("queue", event, "ok");
      this.begin("model", event, { symbol: "model", label: event.model, note, request: event.seq });
    } else if (type === "reasoning_deferred") {
      this.end("model", event, "idle", "deferred");
      this.begin("queue", event, {
        symbol: "model",
        label: "in queue",
        status: "waiting",
        note: words(event.reason),
      });
    } else if (type === "assistant_message") this.end("model", event, "ok");
    else if (type === "reasoning_failed") this.end("model", event, "failed", words(event.kind));
    else if (type === "tool_started") this.begin(call, event, { symbol: "tool", label: tool });
    else if (type === "tool_retrying") this.end(call, event, "failed", `attempt ${event.attempt}`);
    else if (type === "child_started") this.#delegate(event);
    else if (type === "child_ended") this.end(call, event, event.status);
    else if (type === "tool_executed") this.end(call, event, event.outcome);
    else if (type === "tool_blocked") this.mark(event, tool, "blocked", `blocked by ${event.hook}`);
    else if (type === "approval_requested") {
      this.begin(`ask ${call}`, event, {
        symbol: "person",
        label: tool,
        status: "waiting",
        note: words(event.kind),
      });
    } else if (type === "approval_decided") this.end(`ask ${call}`, event, "decided", event.decision);
    else if (type === "wait_started") {
      this.end(call, event, "ok");
      const note = event.name ? `signal ${event.name}` : "sleep";
      this.begin(`wait ${call}`, event, { symbol: "clock", label: tool, status: "waiting", note });
    } else if (type === "wait_ended") {
      const note = event.reason !== "signal" && event.reason;
      this.end(`wait ${call}`, event, WAKE_STATUS[event.reason] ?? "ok", note);
    } else if (type === "signal_received") this.mark(event, "signal", "idle", event.name);
    else if (type === "run_taken_over") this.mark(event, "taken over", "unknown", "worker lost");
    else if (type === "handed_off") this.mark(event, "handed off", "idle", `to ${event.agent}`);
    else if (type === "state_changed") this.mark(event, "state changed", "idle", `to ${event.state}`);
    else if (type === "hook_acted") this.mark(event, event.hook, "idle", event.action);
    else if (!UNDRAWN.has(type)) this.mark(event, words(type), "idle");
  }

  /** A workflow's step is one row, from when it is asked for to its result. */
  #seeStep(step, event) {
    const { call, type } = event;
    if (type === "tool_started") step.status = "running";
    else if (type === "child_started") step.child = event.child;
    else if (type === "wait_started" || type === "approval_requested") step.status = "waiting";
    else if (type === "tool_retrying") {
      Object.assign(step, { status: "retrying", note: `attempt ${event.attempt + 1}` });
    } else if (type === "wait_ended" && event.reason === "timeout") step.note = "timed out";
    else if (type === "step_cancelled") step.isCancelled = true;
    else if (type === "tool_blocked") this.end(call, event, event.hook === "approval" ? "denied" : "blocked");
    else if (type === "tool_executed") {
      this.end(call, event, step.isCancelled && event.outcome === "error" ? "cancelled" : event.outcome);
    }
  }

  #delegate(event) {
    if (!this.#open.has(event.call)) this.begin(event.call, event, {});
    Object.assign(this.#open.get(event.call), { symbol: "child", label: event.agent, child: event.child });
  }

  /** Only a step that was lost with its worker begins a second time. */
  begin(key, event, fields) {
    this.end(key, event, "unknown", "lost");
    const step = { seq: event.seq, start: Date.parse(event.at), status: "running", ...fields };
    this.steps.push(step);
    this.#open.set(key, step);
  }

  end(key, event, status, note) {
    const step = this.#open.get(key);
    if (step) Object.assign(step, { end: Date.parse(event.at), status, note: joined(step.note, note) });
    this.#open.delete(key);
  }

  endAll(event, status) {
    for (const key of [...this.#open.keys()]) this.end(key, event, status);
  }

  mark(event, label, status, note) {
    const at = Date.parse(event.at);
    this.steps.push({
      seq: event.seq,
      start: at,
      end: at,
      symbol: "mark",
      label,
      status,
      note,
      isMark: true,
    });
  }
}

class Branch extends Track {
  constructor(event) {
    super();
    const { branch: id, session, purpose, optimization, priority } = event;
    Object.assign(this, { id, session, purpose, optimization, priority });
    this.row = { seq: event.seq, start: Date.parse(event.at), symbol: "branch", label: `${id} ${purpose}` };
  }

  see(event) {
    this.stamp += 1;
    if (!MOVES.has(event.type)) return super.see(event);
    const status = event.type.slice("branch_".length);
    Object.assign(this, {
      status,
      reason: event.reason ?? event.kind,
      usage: event.usage,
      savedMs: event.saved_ms,
    });
    Object.assign(this.row, { status, note: status });
    if (status === "scheduled") return;
    this.row.end ??= Date.parse(event.at);
    this.endAll(event, status === "committed" ? "ok" : "cancelled");
  }
}

class Run extends Track {
  branches = new Map();
  /** The stretches in which it was parked: for a person, a time or a signal. */
  waits = [];
  status = "running";

  constructor(event, number) {
    super();
    const start = Date.parse(event.at);
    Object.assign(this, {
      id: event.run,
      number,
      agent: event.agent,
      parent: event.parent,
      start,
      last: start,
    });
    Object.assign(this, { version: event.version, at: event.at });
    Object.assign(this, { tenant: event.tenant, priority: event.priority });
  }

  see(event) {
    const [wait, at] = [this.waits.at(-1), Date.parse(event.at)];
    // A signal that no call takes leaves the run parked.
    if (wait && !wait.end && event.type !== "signal_received") wait.end = at;
    [this.last, this.stamp] = [Math.max(at, this.last), this.stamp + 1];
    if (event.branch) this.#seeBranch(event);
    else if (event.type === "run_waiting") {
      this.status = "waiting";
      this.waits.push({ start: at });
    } else if (OUTCOMES.has(event.type)) {
      Object.assign(this, {
        status: event.type.slice("run_".length),
        usage: event.usage,
        ms: at - this.start,
      });
      this.endAll(event, "cancelled");
    } else super.see(event);
    if (this.status === "waiting" && UNPARKS.has(event.type)) this.status = "running";
  }

  #seeBranch(event) {
    if (!this.branches.has(event.branch)) {
      this.branches.set(event.branch, new Branch(event));
      this.steps.push(this.branches.get(event.branch).row);
    }
    this.branches.get(event.branch).see(event);
  }
}

export class Runs {
  list = [];
  byId = new Map();

  see(event) {
    if (event.type !== "run_started") return this.byId.get(event.run)?.see(event);
    this.list.push(new Run(event, this.list.length + 1));
    this.byId.set(event.run, this.list.at(-1));
  }
}
