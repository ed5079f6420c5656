// Follows server-sent events. EventSource could send the token only in the URL.

import { open, Refusal } from "./api.js";
import { parse } from "./format.js";
import { pause } from "./polling.js";

const RETRY_MS = 1000;
// The gateway sends a comment every 10 s.
const SILENCE_MS = 25_000;

/** `restart` is called if the log has lost the place, before all of it comes again. */
export async function follow(path, { see, restart, fail }, signal) {
  let cursor = "";
  while (!signal.aborted) {
    try {
      for await (const { id, data } of frames(path, cursor, signal)) {
        if (data.error) throw new Refusal(data.error);
        cursor = id;
        see(data);
      }
    } catch (error) {
      if (error.kind === "not_found" && cursor) {
        cursor = "";
        restart();
      } else if (error instanceof Refusal) fail(error);
    }
    await pause(RETRY_MS, signal);
  }
}

/** A hidden tab lets go, since a browser has only six connections to a host for all its tabs. */
async function* frames(path, cursor, signal) {
  if (document.hidden) return;
  const connection = new AbortController();
  const drop = () => connection.abort();
  signal.addEventListener("abort", drop, { signal: connection.signal });
  document.addEventListener("visibilitychange", drop, { signal: connection.signal });
  let watchdog = setTimeout(drop, SILENCE_MS);
  try {
    const headers = cursor ? { "Last-Event-ID": cursor } : {};
    const response = await open(path, { headers, signal: connection.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, id] = ["", cursor];
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = setTimeout(drop, SILENCE_MS);
      const lines = chunk.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) {
        if (line.startsWith("id: ")) id = line.slice(4);
        else if (line.startsWith("data: ")) yield { id, data: parse(line.slice(6)) };
      }
    }
  } finally {
    clearTimeout(watchdog);
    drop();
  }
}
