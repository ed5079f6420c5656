// What the page holds of a session: the frames of its feed, each put in its place. The gateway does the folding.

import { oneLine } from "../lib/format.js";

export class Log {
  events = [];
  isLoaded = false;
  /** The prompts that have left the queue. */
  started = new Set();
  /** The latest progress of each call. */
  progress = new Map();
  lastWait = 0;
  #bySeq = new Map();
  #entries = new Map();
  #left = [];
  #live = null;

  see({ events = [], entries = [], rows = [], is_live, text, thinking, progress }) {
    for (const event of events) {
      this.events.push(event);
      this.#bySeq.set(event.seq, event);
      this.started.add(event.prompt ?? event.run);
      if (event.type === "run_waiting") this.lastWait = event.seq;
      if (event.type === "tool_started") this.progress.delete(event.call);
    }
    for (const entry of entries) this.#put(entry);
    for (const row of rows) this.#left = row.left ?? this.#left;
    if (progress) this.progress.set(progress.call, oneLine(progress.value, 300));
    this.isLoaded ||= Boolean(is_live);
    if (!this.#live) return;
    // After each connection, the tokens come from their start.
    if (is_live) this.#live.thinking = "";
    if (thinking) this.#live.thinking += thinking;
    if (text?.blocks) this.#live.blocks.splice(text.first, Infinity, ...text.blocks);
    if (text) this.#live.rest = text.blocks ? "" : this.#live.rest + text.rest;
  }

  event = (seq) => this.#bySeq.get(seq);

  /** The chat's entries, less those that a rewind has left. */
  get entries() {
    const isLeft = ({ seq }) => this.#left.some(([first, last]) => first <= seq && seq <= last);
    return [...this.#entries.values()].filter((each) => !isLeft(each));
  }

  /** An entry stays the same object, so that what a person has opened in it stays open. */
  #put(entry) {
    const held = this.#entries.get(entry.key) ?? { stamp: 0 };
    Object.assign(held, entry, { stamp: held.stamp + 1, event: this.event(entry.seq) });
    this.#entries.set(entry.key, held);
    if (entry.type === "void") this.#entries.delete(entry.key);
    if (entry.type === "reply" && !entry.blocks) this.#live = Object.assign(held, { blocks: [], thinking: "", rest: "" });
    else if (held === this.#live) this.#live = null;
  }
}
