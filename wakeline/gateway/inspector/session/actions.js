// What a person can do to a session, apart from prompts and decisions.

import { open, post, sessionPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { changed } from "../lib/polling.js";
import { button, dialog, form, sessionHref, toast } from "../lib/widgets.js";

const DOWNLOAD_MS = 600_000;

/** A plain link could not carry the token. */
export async function download(session, { name, media_type }) {
  const signal = AbortSignal.timeout(DOWNLOAD_MS);
  const response = await open(sessionPath(session, "files", name), { signal });
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: media_type === "text/plain" ? `${name}.txt` : name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

export async function cancel(session) {
  const { run } = await post(sessionPath(session, "cancel"));
  toast(run ? "The run was asked to end." : "No run is in progress.");
  changed();
}

export async function resume(session) {
  await post(sessionPath(session, "resume"));
  changed();
}

export const FORK_WARNING = "A fork's tools run afresh, so a payment can be made a second time.";

export async function forkAt(session, at) {
  location.hash = sessionHref((await post(sessionPath(session, "fork"), { at })).session);
  changed();
}

export function askToDelete(session) {
  async function remove() {
    await open(sessionPath(session), { method: "DELETE" });
    shown.close();
    location.hash = "#/";
    changed();
  }
  const warning = h("p", {}, "Its log, its results and its children are removed for good. Its forks stay.");
  const confirm = button("Delete for good", { look: "danger", type: "submit" });
  const shown = dialog("Delete this session?", form(remove, warning, h("div.actions", {}, confirm)));
}

/** `verb` is `commit` or `discard`. */
export async function choose(session, branch, verb) {
  const { done } = await post(sessionPath(session, "branches", branch, verb));
  if (!done) toast("The choice is stored. No worker has acted on it yet.");
  changed();
}
