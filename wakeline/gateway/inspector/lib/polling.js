// Reads again and again while the page is in view, and at once after the person has changed something.

import { isAway } from "./outage.js";

const LEAST_GAP_MS = 250;
const LONGEST_GAP_MS = 20_000;
const changes = new EventTarget();

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const changed = () => changes.dispatchEvent(new Event("change"));

/** Ends early on a change, when the tab is shown or hidden, and on `signal`. */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = () => {
      clearTimeout(timer);
      over.abort();
      resolve();
    };
    const timer = setTimeout(end, ms);
    changes.addEventListener("change", end, { signal: over.signal });
    document.addEventListener("visibilitychange", end, { signal: over.signal });
    signal?.addEventListener("abort", end, { signal: over.signal });
  });
}

/** `show` gets each result of `read`, and `fail` each error but an outage, which has its own banner. */
export async function poll({ read, show, fail, ms = 2000, signal }) {
  while (!signal?.aborted) {
    const began = performance.now();
    let [isStale, took] = [false, 0];
    const mark = () => (isStale = true);
    changes.addEventListener("change", mark);
    document.addEventListener("visibilitychange", mark);
    try {
      // Reads that hang would use up the browser's few connections.
      if (!document.hidden && !isAway()) await read().then((found) => signal?.aborted || show(found));
      took = performance.now() - began;
    } catch (error) {
      if (error.kind !== "unavailable" && !signal?.aborted) fail(error);
    }
    await sleep(LEAST_GAP_MS);
    changes.removeEventListener("change", mark);
    document.removeEventListener("visibilitychange", mark);
    // A read that costs the gateway much is repeated less often.
    if (!isStale) await pause(Math.min(Math.max(ms, took * 10), LONGEST_GAP_MS), signal);
  }
}
