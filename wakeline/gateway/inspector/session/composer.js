// The box in which a person writes a prompt.

import { randomHex, subject } from "./actions.js";
import { get, post, sessionPath } from "../lib/api.js";
import { attachments } from "./attachments.js";
import { h, reconcile } from "../lib/dom.js";
import { changed, poll } from "../lib/polling.js";
import { button, dialog, form, toast } from "../lib/widgets.js";

const drafts = new Map();
let lastAgent = "";

/**
 * With no `session`, the prompt starts one. `onSent` gets the `session`, `run` and `text`.
 * `beforeSend` may refuse, or `prefer` an agent.
 */
export function composer(session, onSent, signal, beforeSend) {
  let [names, preferred, isChosen, attempt] = [[], "", false, {}];
  const target = session || `chat-${randomHex(4)}`;
  if (!drafts.has(session)) drafts.set(session, { text: "", files: [] });
  const draft = drafts.get(session);
  const files = attachments(draft.files);
  const agent = h("select", { "aria-label": "Agent", onchange: () => (isChosen = true) });
  const box = h(
    "textarea",
    {
      rows: 1,
      placeholder: "Write a message",
      "aria-label": "Message",
      onkeydown,
      dir: "auto",
      oninput: () => (draft.text = box.value),
    },
    draft.text,
  );

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    node.requestSubmit();
  }

  /** A prompt that is sent again after a failure keeps its key, since the first may have been stored. */
  async function send(route, fields) {
    const [text, attached] = [box.value, [...draft.files]];
    const blocks = await files.blocks(attached);
    await beforeSend?.();
    if (!agent.value) await get("v1/agents").then(showAgents);
    if (!agent.value)
      throw new Error("No worker has published an agent. Start one with `wakeline worker APP`.");
    const body = { agent: agent.value, text: [text, ...blocks].filter(Boolean), ...fields };
    if (attempt.body !== JSON.stringify(body)) attempt = { body: JSON.stringify(body), key: randomHex(16) };
    const sent = await post(sessionPath(target, route), body, { "Idempotency-Key": attempt.key });
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    draft.text = box.value;
    files.remove(attached);
    [attempt, lastAgent] = [{}, body.agent];
    onSent({ ...sent, text, attachments: blocks.length });
    changed();
  }

  function askForVariants() {
    if (!box.value.trim()) {
      box.focus();
      throw new Error("Write the message first. Each variant then answers it.");
    }
    const lines = h("textarea", {
      rows: 4,
      required: true,
      autofocus: true,
      placeholder: "Be brief.\nApologise first.",
    });
    const submit = async () => {
      const variants = lines.value.split("\n").filter((line) => line.trim());
      await send("variants", { variants: variants.map((instructions) => ({ instructions })) });
      shown.close();
    };
    const fields = form(
      submit,
      session && subject(session),
      h("p.muted", {}, "The message is answered once for each variant. You then commit one."),
      h("label.field", {}, "Instructions, one variant a line", lines),
      h("div.actions", {}, button("Try them", { look: "primary", type: "submit" })),
    );
    const shown = dialog("Try variants", fields);
  }

  function showAgents(versions) {
    const servedFirst = versions.filter((each) => each.newest).sort((a, b) => !a.workers - !b.workers);
    names = servedFirst.map((each) => each.agent);
    drawAgents();
  }

  function drawAgents() {
    const all = [...new Set([...names, preferred].filter(Boolean))];
    const value = isChosen ? agent.value : [preferred, lastAgent, all[0]].find((each) => all.includes(each));
    reconcile(agent, all, { key: String, draw: (name) => h("option", { value: name }, name) });
    if (agent.value !== value) agent.value = value;
  }

  const node = form(
    () => (box.value.trim() || draft.files.length) && send("prompts"),
    h(
      "div.box",
      {},
      files.list,
      box,
      files.picker,
      agent,
      button("Variants", { look: "quiet", symbol: "branch", onclick: askForVariants }),
      button("Send", { look: "primary", symbol: "send", iconOnly: true, type: "submit" }),
    ),
  );
  node.className = "composer";
  files.takeFrom(node);
  poll({
    read: () => get("v1/agents"),
    show: showAgents,
    fail: (error) => toast(error.message),
    ms: 10_000,
    signal,
  });
  return {
    node,
    agent: () => agent.value,
    prefer(name) {
      if (!name || name === preferred) return;
      preferred = name;
      drawAgents();
    },
  };
}
