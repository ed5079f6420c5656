// Knows what is away. A pulse of its own tells a hang from a read that is only slow.

import { authorization } from "./token.js";

export const AWAY = "The gateway does not answer.";
const PULSE_GAP_MS = 1000;
// The gateway gives Redis 2 s.
const PULSE_MS = 3500;
const SHORTENED = {
  "Redis is away": "Redis is away, or refuses the gateway.",
  "The archive": "The archive is away, or refuses the gateway.",
};
let [ofPulse, ofRead, tell] = ["", "", () => {}];

export const isAway = () => Boolean(ofPulse);

/** A read has ended. `what` is away, or is empty. */
export function noteRead(what) {
  ofRead = what;
  tell(ofPulse || ofRead);
}

/** An answer of another shape is that of a proxy with no gateway behind it. */
export async function problemIn(response) {
  const body = await response?.json().catch(() => null);
  if (body?.error?.kind) return plainly(body.error);
  if (!response || response.status >= 500) return { kind: "unavailable", message: AWAY };
  return { kind: "invalid_request", message: `A proxy answered with the status ${response.status}.` };
}

export function plainly({ kind, message = "" }) {
  const start = kind === "unavailable" && Object.keys(SHORTENED).find((each) => message.startsWith(each));
  return { kind, message: start ? SHORTENED[start] : message };
}

/** `listener` gets what is away, or an empty text. `onReturn` is called when an outage ends. */
export async function watchForOutages(listener, onReturn) {
  tell = listener;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PULSE_GAP_MS));
    if (document.hidden) continue;
    const options = { headers: authorization(), signal: AbortSignal.timeout(PULSE_MS) };
    const response = await fetch("inspector/data/pulse", options).catch(() => null);
    const problem = response?.ok ? null : await problemIn(response);
    const wasAway = isAway();
    ofPulse = problem?.kind === "unavailable" ? problem.message : "";
    if (wasAway && !isAway()) {
      ofRead = "";
      onReturn();
    }
    tell(ofPulse || ofRead);
  }
}
