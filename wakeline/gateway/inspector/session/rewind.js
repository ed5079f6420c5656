// The dialogs that go back in a session. Each shows the effects that stand before anything is stored.

import { dataPath, subject } from "./actions.js";
import { post } from "../lib/api.js";
import { textOf } from "./blocks.js";
import { h } from "../lib/dom.js";
import { counted, oneLine, pairs } from "../lib/format.js";
import { changed } from "../lib/polling.js";
import { badge, button, dialog, form } from "../lib/widgets.js";

const EFFECTS_SHOWN = 200;
const LATER_TURNS = "Later turns leave the conversation, and stay in the log.";

/** `run` is an id, and null means the last. */
export const askToRetry = (session, run, name = run ? `Run ${run}` : "The last prompt") =>
  ask(session, { run }, { title: "Answer this again?", name, verb: "Answer again", about: LATER_TURNS });

export const askToRewind = (session, at) =>
  ask(
    session,
    { at },
    { title: "Go back to this event?", name: `Event ${at}`, verb: "Rewind", about: LATER_TURNS },
  );

/** It has the options of the message's run. `agent` answers a message that had none, as in a fork. */
export function askToEdit(session, { seq, blocks }, agent) {
  const kept = blocks.filter((each) => each.type !== "text");
  const box = h(
    "textarea",
    { rows: 4, dir: "auto", required: !kept.length, autofocus: true },
    textOf(blocks),
  );
  const about = kept.length
    ? `It keeps its ${counted(kept.length, "attachment")}. ${LATER_TURNS}`
    : LATER_TURNS;
  const field = h("label.field", {}, "New text", box);
  const edited = () => ({ text: [box.value, ...kept].filter(Boolean) });
  const looks = { title: "Edit this message?", name: `Event ${seq}`, verb: "Send it", about, field, edited };
  return ask(session, { at: seq, agent, text: "…" }, looks);
}

async function ask(session, target, { title, name, verb, about, field, edited }) {
  const [path, place] = [dataPath(session, "rewind"), location.hash];
  const { end, effects } = await post(path, target);
  if (location.hash !== place) return;
  async function confirm() {
    await post(path, { ...target, ...edited?.(), end });
    shown.close();
    changed();
  }
  const actions = h("div.actions", {}, button(verb, { look: "primary", type: "submit" }));
  const shown = dialog(
    title,
    form(confirm, subject(session, name), standing(effects), field, h("p.muted", {}, about), actions),
  );
}

function standing(effects) {
  if (!effects.length) return h("p", {}, "No call with an effect was made from here on.");
  const line = ({ tool, outcome, arguments: given }) =>
    h(
      "li",
      {},
      badge(outcome, outcome === "ok" ? "stands" : "may stand"),
      h("code", {}, `${oneLine(tool, 100)}(${pairs(given, 300)})`),
    );
  const left = effects.length - EFFECTS_SHOWN;
  return [
    h(
      "p",
      {},
      "These calls are not undone. The same call again gets its recorded result, and a different one waits for your approval.",
    ),
    h(
      "ul.effects",
      { "aria-label": "Effects that stand" },
      effects.slice(0, EFFECTS_SHOWN).map(line),
      left > 0 && h("li", {}, `and ${counted(left, "more call")}`),
    ),
  ];
}
