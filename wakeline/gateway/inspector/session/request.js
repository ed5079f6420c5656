// The exact request of one model call, in a dialog.

import { subject } from "./actions.js";
import { get, sessionPath } from "../lib/api.js";
import { block } from "./blocks.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { code, dialog, disclosure, facts, longText } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

export async function showRequest(session, seq) {
  const content = h("div.request", {}, h("p.muted", {}, "Rebuilding it from the log…"));
  dialog(`The request at event ${seq}`, [subject(session), content], { wide: true });
  try {
    fill(content, parts(await get(sessionPath(session, "requests", seq))));
  } catch (error) {
    fill(content, h("p.problem", { role: "alert" }, error.message));
  }
}

function parts(asked) {
  const { model, agent, version, attempt, temperature, max_output_tokens, instructions, tools, messages } =
    asked;
  const list = windowed("div.messages", { key: (each) => each, stamp: () => 0, draw: message });
  list.show(messages);
  return [
    facts({
      Model: model,
      Agent: agent,
      Version: version,
      Attempt: attempt,
      Temperature: temperature,
      "Reasoning effort": asked.reasoning_effort,
      "Most output tokens": max_output_tokens,
    }),
    instructions && [h("h3", {}, "Instructions"), longText("pre.code", instructions)],
    tools.length && [h("h3", {}, counted(tools.length, "tool")), tools.map(tool)],
    h("h3", {}, counted(messages.length, "message")),
    list.node,
    disclosure("details.thinking", "As JSON", () => code(asked)),
  ];
}

function tool({ name, description, parameters }) {
  const body = () => [longText("p.text", description), code(parameters)];
  return disclosure("details.call", [h("b", {}, name), h("span.gist", {}, description)], body);
}

function message({ role, blocks }) {
  return h("div.message", {}, h("h4", {}, role), h("div", {}, blocks.map(block)));
}
