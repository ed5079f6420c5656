// Calls the gateway. Paths are relative, so a proxy may put it under a prefix.

import { parse } from "./format.js";
import { askForToken, authorization } from "./token.js";

const PATIENCE_MS = 30_000;
const AWAY = "The gateway does not answer.";
const REDIS_AWAY = "Redis is away, or refuses the gateway.";
const ARCHIVE_AWAY = "The archive is away, or refuses the gateway.";
let tellOutage = () => {};

export class Refusal extends Error {
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

/** After each call, `listener` gets what is away, or an empty text. */
export function onOutage(listener) {
  tellOutage = listener;
}

export function sessionPath(session, ...rest) {
  // A browser drops these from a path, which would then name another route.
  if (session === "." || session === "..") {
    throw new Refusal({ kind: "invalid_request", message: "No URL can hold this id. Use the command line." });
  }
  return ["v1/sessions", ...[session, ...rest].map(encodeURIComponent)].join("/");
}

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
    });
    const problem = response?.ok ? null : await problemIn(response);
    tellOutage(problem?.kind === "unavailable" ? problem.message : "");
    if (!problem) return response;
    if (response?.status !== 401) throw new Refusal(problem);
    if (sent.Authorization === authorization().Authorization) await askForToken();
  }
}

/** An answer of another shape is that of a proxy with no gateway behind it. */
async function problemIn(response) {
  const body = await response?.json().catch(() => null);
  if (body?.error?.kind === "unavailable") {
    const isArchive = body.error.message?.startsWith("The archive");
    return { kind: "unavailable", message: isArchive ? ARCHIVE_AWAY : REDIS_AWAY };
  }
  if (body?.error?.kind) return body.error;
  if (!response || response.status >= 500) return { kind: "unavailable", message: AWAY };
  return { kind: "invalid_request", message: `A proxy answered with the status ${response.status}.` };
}

export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const response = await open(given.length ? `${path}?${new URLSearchParams(given)}` : path);
  return parse(await response.text());
}

export async function post(path, body = {}, headers = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json", ...headers } };
  return (await open(path, { ...options, body: JSON.stringify(body) })).json();
}
