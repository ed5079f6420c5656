// What the page holds of a session: the frames of its feed, each put in its place. The gateway does the folding.

import { oneLine } from "../lib/format.js";

const unwritten = () => ({ blocks: [], rest: "", characters: 0, thinking: "" });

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
  /** The reply that is being written, and what this connection has brought of it. */
  #live = null;
  #streamed = null;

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
    if (is_live) this.#streamed = unwritten();
    this.#grow(text, thinking);
  }

  /** Each connection brings the tokens from their start. What is shown stays until they have caught up with it. */
  #grow(text, thinking = "") {
    const [live, streamed] = [this.#live, this.#streamed];
    streamed.thinking += thinking;
    if (streamed.thinking.length >= live.thinking.length) live.thinking = streamed.thinking;
    if (!text) return;
    if (text.blocks) streamed.blocks = streamed.blocks.slice(0, text.first).concat(text.blocks);
    streamed.rest = text.blocks ? "" : streamed.rest + text.rest;
    const { blocks, rest } = streamed;
    if (text.characters > live.characters) Object.assign(live, { blocks, rest, characters: text.characters });
  }

  event = (seq) => this.#bySeq.get(seq);

  /** Whether a rewind has taken this event out of the conversation. */
  isLeft = (seq) => this.#left.some(([first, last]) => first <= seq && seq <= last);

  /** The chat's entries, less those that a rewind has left. */
  get entries() {
    return [...this.#entries.values()].filter((each) => !this.isLeft(each.seq));
  }

  /** An entry stays the same object, so that what a person has opened in it stays open. */
  #put(entry) {
    const held = this.#entries.get(entry.key) ?? { stamp: 0 };
    Object.assign(held, entry, { stamp: held.stamp + 1, event: this.event(entry.seq) });
    this.#entries.set(entry.key, held);
    if (entry.type === "void") this.#entries.delete(entry.key);
    if (entry.type === "reply" && !entry.blocks)
      [this.#live, this.#streamed] = [Object.assign(held, unwritten()), unwritten()];
    else if (held === this.#live) this.#live = null;
  }
}
