// A button that puts a text on the clipboard.

import { button } from "./widgets.js";

const SHOWN_MS = 1500;

/** `text` is a function, so that it may be long or still growing. */
export function copyButton(label, text) {
  async function copy() {
    await write(text());
    node.dataset.copied = "Copied";
    setTimeout(() => delete node.dataset.copied, SHOWN_MS);
  }
  const node = button(label, { look: "quiet.small", symbol: "copy", iconOnly: true, onclick: copy });
  return node;
}

/** A page that came over plain HTTP from another machine has no `navigator.clipboard`. */
function write(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const supply = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  };
  document.addEventListener("copy", supply);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  if (!isCopied) throw new Error("The browser does not let this page copy. Select the text instead.");
}
