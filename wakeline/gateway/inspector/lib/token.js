// Asks for the gateway's token, and keeps it for this tab alone. It goes only into a header.

import { h } from "./dom.js";
import { button, dialog, form } from "./widgets.js";

const KEY = "wakeline.token";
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
      h("div.actions", {}, button("Unlock", { look: "primary", type: "submit" })),
    );
    const shown = dialog("This gateway needs its token", fields, { mustStay: () => asking });
  });
  return asking;
}

async function checked(token) {
  const ask = () => fetch("v1/workers", { headers: header(token) }).catch(() => null);
  const status = /^[!-~]+$/.test(token) ? (await ask())?.status : 401;
  if (!status) throw new Error("The gateway does not answer. Try again.");
  if (status === 401) throw new Error("That is not the token.");
  if (status === 403) throw new Error("That token is a limited one. The inspector needs the full token.");
  return token;
}
