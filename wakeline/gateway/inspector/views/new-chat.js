// The first view: a prompt starts a session.

import { composer } from "../session/composer.js";
import { h } from "../lib/dom.js";
import { sessionHref } from "../lib/widgets.js";

export function newChatView(signal) {
  const open = ({ session }) => (location.hash = sessionHref(session));
  const key = (name, meaning) => h("span", {}, h("kbd", {}, name), meaning);
  return h(
    "div.welcome",
    {},
    h("h1", {}, "Talk to an agent"),
    h("p.muted", {}, "Each model call, tool and branch shows up beside the answer, as it is logged."),
    composer("", open, signal).node,
    h(
      "p.keys",
      {},
      key("Enter", "send"),
      key("/", "find a session"),
      key("m", "message box"),
      key("Esc", "leave a field"),
    ),
  );
}
