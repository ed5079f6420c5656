// The blocks of a message. A URL in one is shown as text: it is neither fetched nor made a link.

import { h } from "../lib/dom.js";
import { joined, pairs } from "../lib/format.js";
import { foldedIfJson } from "../lib/json-tree.js";
import { badge, code, disclosure, longText } from "../lib/widgets.js";

const PICTURES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"]);

export const HIDDEN_THINKING = "The provider hides it.";

export const textOf = (blocks) => blocks.map((each) => (each.type === "text" ? each.text : "")).join("");

export const resultBlock = (given) => (given.type === "text" && foldedIfJson(given.text)) || block(given);

export function block(given) {
  switch (given.type) {
    case "text":
      return longText("p.text", given.text);
    case "thinking":
      return disclosure("details.thinking", "Thinking", () =>
        longText("p.text", given.text || HIDDEN_THINKING),
      );
    case "image":
      return given.data && PICTURES.has(given.media_type)
        ? h("img.picture", {
            src: `data:${given.media_type};base64,${given.data}`,
            alt: "An image in the message",
          })
        : longText("p.text.muted", joined("An image, not loaded", given.media_type, given.url));
    case "file": {
      const bytes = given.data && Math.floor((given.data.replace(/=+$/, "").length * 3) / 4);
      const where = bytes ? `${bytes.toLocaleString("en")} bytes` : given.url;
      return longText("p.text.muted", joined("A file", given.name, given.media_type, where));
    }
    case "tool_use":
      return longText(
        "pre.code",
        `${given.tool}(${given.unparsed ?? pairs(given.arguments ?? {}, Infinity)})`,
      );
    case "tool_result":
      return h("div.result", {}, badge(given.outcome ?? "ok"), given.content.map(resultBlock));
    default:
      return disclosure("details.thinking", joined(given.type, given.name), () => code(given));
  }
}
