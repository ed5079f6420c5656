// What a person can do to a session, apart from prompts and decisions.

import { address } from "../lib/address.js";
import { open, post, sessionPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { oneLine, parse } from "../lib/format.js";
import { changed } from "../lib/polling.js";
import { button, confirm, dialog, form, sessionHref, toast } from "../lib/widgets.js";

const DOWNLOAD_MS = 600_000;

/** Where the inspector's own routes for a session are. */
export const dataPath = (session, ...rest) => sessionPath(session, ...rest).replace("v1/", "inspector/data/");

/** What a dialog is about. */
export const subject = (session, detail) =>
  h("p.subject", {}, detail && [h("b", {}, detail), " in "], h("b", {}, session));

// crypto.randomUUID is missing on plain HTTP.
export const randomHex = (bytes) =>
  Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (each) =>
    each.toString(16).padStart(2, "0"),
  ).join("");

/** A plain link could not carry the token. */
export async function download(session, { name, media_type }) {
  const signal = AbortSignal.timeout(DOWNLOAD_MS);
  const response = await open(sessionPath(session, "files", name), { signal });
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: media_type === "text/plain" ? `${name}.txt` : name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** `name` is what the page calls the run. */
export async function cancel(session, id, name) {
  const { run } = await post(sessionPath(session, "runs", id, "cancel"));
  toast(run ? `${name} was asked to end.` : `${name} had ended already.`);
  changed();
}

/** However often it is asked for `after` one run, it starts one. `agent` is for a session that has had none. */
export async function resume(session, after, agent) {
  await post(sessionPath(session, "resume"), agent ? { agent } : {}, {
    "Idempotency-Key": `inspector:resume:${after}`,
  });
  changed();
}

export const FORK_WARNING = "A fork's tools run afresh, so a payment can be made a second time.";

export async function forkAt(session, at) {
  const fork = (await post(sessionPath(session, "fork"), { at })).session;
  // Whoever has gone elsewhere meanwhile may be about to press something there.
  if (address().session === session) location.hash = sessionHref(fork);
  else toast(`The fork ${fork} was made.`);
  changed();
}

export function askToDelete(session) {
  async function remove() {
    await open(sessionPath(session), { method: "DELETE" });
    if (address().session === session) location.hash = "#/";
    changed();
  }
  const warning = h("p", {}, "Its log, its results and its children are removed for good. Its forks stay.");
  confirm("Delete this session?", "Delete for good", { about: [subject(session), warning], action: remove });
}

export function askToSignal(session, name) {
  const [data, key] = [h("textarea.code", { rows: 4, spellcheck: "false", autofocus: true }), randomHex(16)];
  async function send() {
    await post(sessionPath(session, "signals"), { name, data: valueIn(data.value), key });
    shown.close();
    changed();
  }
  const fields = form(
    send,
    subject(session, oneLine(name, 200)),
    h("label.field", {}, "Data, as JSON. It becomes the call's result, and may be left empty.", data),
    h("div.actions", {}, button("Send the signal", { look: "primary", type: "submit" })),
  );
  const shown = dialog("Send this signal?", fields);
}

function valueIn(text) {
  try {
    return parse(text.trim() || "null");
  } catch (error) {
    throw new Error(`The data is not JSON: ${error.message}. Put a plain text in double quotes.`);
  }
}

/** `verb` is `commit` or `discard`. */
export async function choose(session, branch, verb) {
  const { done } = await post(sessionPath(session, "branches", branch, verb));
  if (!done) toast("The choice is stored. No worker has acted on it yet.");
  changed();
}
