// A model's reply. It is one element from its first token on, so that a reader keeps their place.

import { HIDDEN_THINKING, block, textOf } from "./blocks.js";
import { copyButton } from "../lib/copy.js";
import { fill, h, reconcile, setText } from "../lib/dom.js";
import { joined, tokens, words } from "../lib/format.js";
import { foldedIfJson } from "../lib/json-tree.js";
import { markdownBlock } from "../lib/markdown.js";
import { showRequest } from "./request.js";
import { badge, button } from "../lib/widgets.js";

const stamps = new WeakMap();
const stampOf = (part) => stamps.get(part) ?? stamps.set(part, JSON.stringify(part)).get(part);
const isLive = (entry) => entry.event.type !== "assistant_message";

export function reply(entry, { session }) {
  const thought = new Text();
  const thinking = h(
    "details.thinking",
    { open: (entry.isOpen ??= isLive(entry)), ontoggle: () => (entry.isOpen = thinking.open) },
    h("summary", {}, "Thinking"),
    h("div.body", {}, h("p.text", {}, thought)),
  );
  const [body, rest, footer] = [h("div.markdown", {}), h("span.rest", {}), h("footer", {})];
  const node = h("article.reply", { "aria-label": "Assistant" }, body, footer);
  const draw = ([part]) => (part[0] === "block" ? block(entry.event.blocks[part[2]]) : markdownBlock(part));
  let isFinal = false;

  function think(text) {
    if (text.startsWith(thought.data)) thought.appendData(text.slice(thought.length));
    else thought.data = text;
    if (text && !thinking.parentNode) node.prepend(thinking);
  }

  function finish({ blocks, model, usage, stop_reason }) {
    const thoughts = blocks.filter((each) => each.type === "thinking");
    think(thoughts.length ? thoughts.map((each) => each.text).join("") || HIDDEN_THINKING : "");
    const stop =
      stop_reason !== "stop" && stop_reason !== "tool_calls" && badge("unknown", words(stop_reason));
    const request =
      entry.request &&
      button("Request", { look: "link", onclick: () => showRequest(session, entry.request) });
    const copy = textOf(blocks) && copyButton("Copy the answer", () => textOf(blocks));
    if (stop_reason !== "tool_calls")
      fill(footer, copy, stop, h("span", {}, joined(model, tokens(usage))), request);
    // As Markdown, a typed output would lose its backslashes and stars.
    const json = !entry.blocks.some(([tag]) => tag === "block") && foldedIfJson(textOf(blocks));
    if (json) fill(body, json);
    node.hidden = !(thoughts.length || entry.blocks.length || stop);
    rest.remove();
    isFinal = true;
  }

  node.update = () => {
    if (isFinal) return;
    const parts = entry.blocks.map((part, place) => [part, place]);
    reconcile(body, parts, { key: ([, place]) => place, stamp: ([part]) => stampOf(part), draw });
    if (!isLive(entry)) return finish(entry.event);
    think(entry.thinking);
    setText(rest, entry.rest);
    const end = endOf(body, rest);
    if (end.lastChild !== rest) end.append(rest);
  };
  return node;
}

/** The innermost element in which the text ends. */
function endOf(node, rest) {
  const last = node.lastChild === rest ? rest.previousSibling : node.lastChild;
  return last instanceof Element && !last.matches("br, hr, a, span, bdi") ? endOf(last, rest) : node;
}
