// The form with which a person decides a call that waits.

import { post, sessionPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { date, joined, parse, pretty, revealed } from "../lib/format.js";
import { folded } from "../lib/json-tree.js";
import { changed } from "../lib/polling.js";
import { LONG_TEXT, badge, button, form, longText, sessionLink, toast } from "../lib/widgets.js";

const BY = "inspector";
const DONE = {
  approve: "Approved",
  deny: "Denied",
  answer: "Answered",
  expired: "Expired",
  withdrawn: "Cancelled",
};

const isYesOrNo = (asked) => asked.tool === "flow.approval";
const verdict = (decision) => badge(DONE[decision]?.toLowerCase(), DONE[decision] ?? decision);

/** What a person decides on. Long arguments are folded one by one, so that none can push another out of sight. */
function about(asked, shown = asked.arguments) {
  const isQuestion = (isYesOrNo(asked) || asked.kind === "question") && typeof shown.question === "string";
  return [
    isQuestion ? longText("p.text", revealed(shown.question)) : folded(shown, LONG_TEXT),
    isYesOrNo(asked)
      ? "details" in shown && folded(shown.details, LONG_TEXT)
      : asked.reason && longText("p.text", revealed(asked.reason)),
    asked.child && h("p.muted", {}, "It comes from ", sessionLink(asked.child, "a delegate"), "."),
  ];
}

const settled = (asked, edited, mark, text) => [
  h("div.asked", {}, about(asked, edited ?? undefined)),
  h("p.verdict", { title: text }, mark, h("span.gist", {}, text)),
];

/** What a logged decision was. It fills the room that the form had, for as long as the chat holds that. */
export const recap = (asked, { decision, by, reason, arguments: edited }) =>
  h("div.recap", {}, settled(asked, edited, verdict(decision), joined(by && `by ${by}`, reason)));

/** Call the node's `settle()` once the call no longer waits. It keeps its size, so that nothing moves under the pointer. */
export function decisionForm(session, asked) {
  const node = h("div.decision", { tabindex: -1 });

  async function decide(verb, fields) {
    const { first } = await post(sessionPath(session, "calls", asked.call, verb), { by: BY, ...fields });
    if (!first) toast("This call had been decided before. Nothing has changed.");
    if (first) conclude(verdict(verb), "A worker goes on from here.", fields?.arguments);
    else node.settle();
    changed();
  }

  function conclude(mark, text, edited) {
    const hadFocus = node.contains(document.activeElement);
    const { height } = node.getBoundingClientRect();
    if (height) node.style.height = `${height}px`;
    node.isSettled = true;
    node.classList.add("settled");
    fill(node, settled(asked, edited, mark, text));
    if (hadFocus) node.focus({ preventScroll: true });
  }

  node.settle = () =>
    node.isSettled || conclude(badge("idle", "No longer waits"), "It has been decided, or it has ended.");

  function ask(label, field, submitLabel, submit) {
    const actions = h(
      "div.actions",
      {},
      button(submitLabel, { look: "primary", type: "submit" }),
      button("Back", { onclick: back }),
    );
    fill(
      node,
      !field.matches(".code") && about(asked),
      form(() => submit(field.value), h("label.field", {}, label, field), actions),
    );
    field.focus();
  }

  const edit = () =>
    ask(
      "Arguments",
      h("textarea.code", { rows: 6, spellcheck: "false" }, pretty(asked.arguments)),
      "Approve with these",
      (text) => decide("approve", { arguments: objectIn(text) }),
    );
  const deny = () =>
    ask(`Reason, for the ${isYesOrNo(asked) ? "log" : "model"}`, h("input", {}), "Deny the call", (reason) =>
      decide("deny", { reason: reason || null }),
    );
  const answer = () =>
    ask("Answer", h("input", { required: true }), "Send the answer", (result) =>
      decide("answer", { result }),
    );

  function offer() {
    const choices =
      asked.kind === "approval"
        ? [
            button("Approve", { look: "primary", symbol: "check", onclick: () => decide("approve") }),
            !isYesOrNo(asked) && button("Edit", { onclick: edit }),
          ]
        : button("Answer", { look: "primary", onclick: answer });
    const expiry = asked.until && h("span.muted", {}, `Expires ${date(asked.until)}`);
    return fill(
      node,
      about(asked),
      h("div.actions", {}, choices, button("Deny", { look: "danger", onclick: deny }), expiry),
    );
  }

  function back() {
    offer().focus();
  }

  return offer();
}

function objectIn(text) {
  try {
    const value = parse(text);
    if (value && Object.getPrototypeOf(value) === Object.prototype) return value;
  } catch (error) {
    throw new Error(`The arguments are not JSON: ${error.message}`);
  }
  throw new Error("The arguments must be a JSON object.");
}
