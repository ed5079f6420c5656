// Calls the gateway. Paths are relative, so a proxy may put it under a prefix.

import { href } from "./address.js";
import { parse } from "./format.js";
import { AWAY, isAway, noteRead, plainly, problemIn } from "./outage.js";
import { askForToken, authorization } from "./token.js";

const PATIENCE_MS = 30_000;
const TOO_SLOW = {
  kind: "slow",
  message: `The gateway is up, but this has taken over ${PATIENCE_MS / 1000} s.`,
};

export class Refusal extends Error {
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

/** An id, as a part of a path. */
export function segment(id) {
  // A browser drops these from a path, which would then name another route.
  if (id === "." || id === "..") {
    throw new Refusal({ kind: "invalid_request", message: "No URL can hold this id. Use the command line." });
  }
  return encodeURIComponent(id);
}

export const sessionPath = (session, ...rest) =>
  ["v1/sessions", ...[session, ...rest].map(segment)].join("/");

/** A response that is no error. It waits for a person to give a token, if one is needed. */
export async function open(path, { headers, signal, ...options } = {}) {
  for (;;) {
    const sent = authorization();
    const response = await fetch(path, {
      ...options,
      headers: { ...headers, ...sent },
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
    }).catch((error) => {
      if (signal?.aborted) throw error;
      if (error.name === "TimeoutError" && !isAway()) throw new Refusal(TOO_SLOW);
    });
    const problem = response?.ok ? null : await problemIn(response);
    // Only reads are tried again, as the banner says.
    if (!options.method) noteRead(problem?.kind === "unavailable" ? problem.message : "");
    if (!problem) return response;
    if (response?.status !== 401) throw new Refusal(problem);
    if (sent.Authorization === authorization().Authorization) await askForToken();
  }
}

export async function get(path, query = {}) {
  return parse(await (await open(href(path, query))).text());
}

const posting = (body, headers) => ({
  method: "POST",
  headers: { "Content-Type": "application/json", ...headers },
  body: JSON.stringify(body),
});

export async function post(path, body = {}, headers = {}) {
  return (await open(path, posting(body, headers))).json();
}

/** The result of a search that may take any time. `tell` gets how much has been searched so far. */
export async function search(path, body, tell, signal) {
  const response = await open(path, { ...posting(body), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => reader.read().catch(() => ({ done: true }));
  let rest = "";
  for (let chunk = await next(); !chunk.done; chunk = await next()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      const { searched, result, error } = JSON.parse(line.slice(6));
      if (error) throw new Refusal(plainly(error));
      if (result) return result;
      tell(searched);
    }
  }
  throw new Refusal({ kind: "unavailable", message: AWAY });
}
