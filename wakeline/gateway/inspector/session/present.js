// What no log has: the time by Redis's clock, and the choices among variants that wait for a worker.

import { dataPath } from "./actions.js";
import { get } from "../lib/api.js";
import { duration } from "../lib/format.js";

const FRESH_MS = 2000;

export function present(session, onRead) {
  let [offset, dueAt] = [null, 0];
  const server = {
    pending: {},
    /** Null until it is known. The browser's own clock may be off by hours. */
    now: () => offset && offset + performance.now(),
    took(row) {
      if (row.to !== null) return duration(row.duration_ms);
      return offset ? duration(Math.max(server.now() - row.from, 0)) : "";
    },
    readSoon: () => performance.now() >= dueAt && read(),
    expire: () => (dueAt = Math.min(dueAt, 0)),
  };

  async function read() {
    dueAt = Infinity;
    try {
      const { now_ms, pending } = await get(`${dataPath(session)}/present`);
      // An answer is always a little late. Times step back only if Redis's clock has.
      const measured = now_ms - performance.now();
      if (!offset || measured > offset || measured < offset - FRESH_MS) offset = measured;
      server.pending = pending;
      onRead();
    } catch {
      // An outage has its banner, and the next read may succeed.
    }
    dueAt = performance.now() + FRESH_MS;
  }

  return server;
}
