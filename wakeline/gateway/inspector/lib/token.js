// Asks for the gateway's token, and keeps it for this tab alone. It goes only into a header.

import { h } from "./dom.js";
import { button, dialog, form } from "./widgets.js";

const KEY = "wakeline.token";
const CHECK_MS = 4500;
const REFUSALS = {
  401: "That is not the token.",
  403: "That token is a limited one. The inspector needs the full token.",
};
const UNCHECKED = "The token could not be checked: the gateway or Redis does not answer. Try again.";
const header = (token) => (token ? { Authorization: `Bearer ${token}` } : {});
let asking = null;

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const authorization = () => header(sessionStorage.getItem(KEY));

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

export function askForToken() {
  asking ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, autocomplete: "off", autofocus: true });
    const unlock = async () => {
      sessionStorage.setItem(KEY, await checked(input.value.trim()));
      asking = null;
      shown.close();
      resolve();
    };
    const fields = form(
      unlock,
      h("p.muted", {}, "It is the value of ", h("code", {}, "WAKELINE_TOKEN"), ". Only this tab keeps it."),
      h("label.field", {}, "Token", input),
      h("div.actions", {}, button("Unlock", { look: "primary", type: "submit", guarded: false })),
    );
    const shown = dialog("This gateway needs its token", fields, { mustStay: () => asking });
  });
  return asking;
}

/** Only the gateway's own yes counts, and not what a proxy answers in its place. */
async function checked(token) {
  if (!/^[!-~]+$/.test(token)) throw new Error(REFUSALS[401]);
  const options = { headers: header(token), signal: AbortSignal.timeout(CHECK_MS) };
  const response = await fetch("v1/workers", options).catch(() => null);
  if (response?.ok && Array.isArray(await response.json().catch(() => null))) return token;
  throw new Error(REFUSALS[response?.status] ?? UNCHECKED);
}
