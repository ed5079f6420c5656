// Draws Markdown, which the gateway has parsed into `[tag, children, detail]`.
// Only the tags named here are made, no image is loaded, and a link shows where it leads.

import { copyButton } from "./copy.js";
import { h } from "./dom.js";
import { joined } from "./format.js";

const PLAIN_TAGS = new Set("p em strong s code ul li blockquote hr br thead tbody tr".split(" "));
const SCHEMES = new Set(["http:", "https:", "mailto:"]);

const textIn = (node) => (typeof node === "string" ? node : node[1].map(textIn).join(""));

/** Each block takes its direction from its own text. */
export function markdownBlock(block) {
  const node = element(block);
  node.dir ||= "auto";
  return node;
}

function element(node) {
  if (typeof node === "string") return node;
  const [tag, parts, detail = ""] = node;
  const children = parts.map(element);
  if (PLAIN_TAGS.has(tag)) return h(tag, {}, children);
  // The page's own headings stay above a model's.
  if (/^h[1-6]$/.test(tag))
    return h(`p.heading.${tag}`, { role: "heading", "aria-level": 2 + Number(tag[1]) }, children);
  if (tag === "ol") return h("ol", { start: detail || null }, children);
  if (tag === "th" || tag === "td") return h(tag, { "data-side": detail }, children);
  if (tag === "table") return h("div.grid", { tabindex: 0 }, h("table", {}, children));
  if (tag === "pre") return codeBlock(textIn(node), detail);
  if (tag === "a") return link(detail, textIn(node), children);
  if (tag === "img") return h("span.muted", {}, joined("An image, not loaded", textIn(node), detail));
  return h("p.text", {}, children);
}

function codeBlock(text, language) {
  const caption = h(
    "figcaption",
    {},
    h("span.gist", {}, language),
    copyButton("Copy the code", () => text),
  );
  return h("figure", { dir: "ltr" }, caption, h("pre", { tabindex: 0 }, text));
}

function link(target, label, children) {
  const url = URL.canParse(target) ? new URL(target) : null;
  if (!SCHEMES.has(url?.protocol)) return h("span", {}, children, h("span.muted", {}, ` (${target})`));
  const anchor = h(
    "a",
    { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" },
    children,
  );
  const where = url.host || url.pathname;
  return [url.href, where].includes(label) ? anchor : [anchor, h("bdi.muted", {}, ` (${where})`)];
}
