// The dialogs that go back in a session. Each shows the effects that stand before anything is stored.

import { dataPath, randomHex, subject } from "./actions.js";
import { post, sessionPath } from "../lib/api.js";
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
  ask(session, { at }, { title: "Go back to this event?", name: `Event ${at}`, verb: "Rewind", about: LATER_TURNS });

/** A message that began a run is sent again with that run's options. Any other goes to `agent`, as a new prompt. */
export function askToEdit(session, { seq, run, prompt, blocks }, agent) {
  const kept = blocks.filter((each) => each.type !== "text");
  const box = h("textarea", { rows: 4, dir: "auto", required: !kept.length, autofocus: true }, textOf(blocks));
  const text = () => [box.value, ...kept].filter(Boolean);
  const about = kept.length ? `It keeps its ${counted(kept.length, "attachment")}. ${LATER_TURNS}` : LATER_TURNS;
  const looks = { title: "Edit this message?", name: `Event ${seq}`, verb: "Send it", about, field: h("label.field", {}, "New text", box) };
  if (run && !prompt) return ask(session, { run }, { ...looks, more: () => ({ text: text() }) });
  const key = { "Idempotency-Key": randomHex(16) };
  const afterwards = () => post(sessionPath(session, "prompts"), { agent, text: text() }, key);
  return ask(session, { at: seq - 1 }, { ...looks, afterwards });
}

async function ask(session, target, { title, name, verb, about, field, more, afterwards }) {
  const [path, place] = [dataPath(session, "rewind"), location.hash];
  const { end, effects } = await post(path, target);
  if (location.hash !== place) return;
  let isRewound = false;
  async function confirm() {
    if (!isRewound) await post(path, { ...target, ...more?.(), end });
    isRewound = true;
    await afterwards?.();
    shown.close();
    changed();
  }
  const actions = h("div.actions", {}, button(verb, { look: "primary", type: "submit" }));
  const shown = dialog(title, form(confirm, subject(session, name), standing(effects), field, h("p.muted", {}, about), actions));
}

function standing(effects) {
  if (!effects.length) return h("p", {}, "No call with an effect was made from here on.");
  const line = ({ tool, outcome, arguments: given }) =>
    h("li", {}, badge(outcome, outcome === "ok" ? "stands" : "may stand"), h("code", {}, `${oneLine(tool, 100)}(${pairs(given, 300)})`));
  const left = effects.length - EFFECTS_SHOWN;
  return [
    h("p", {}, "These calls are not undone. The same call again gets its recorded result, and a different one waits for your approval."),
    h("ul.effects", { "aria-label": "Effects that stand" }, effects.slice(0, EFFECTS_SHOWN).map(line), left > 0 && h("li", {}, `and ${counted(left, "more call")}`)),
  ];
}
