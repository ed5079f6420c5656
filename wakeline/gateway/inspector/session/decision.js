// The form with which a person decides a call that waits.

import { post, sessionPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { date, parse, pretty } from "../lib/format.js";
import { changed } from "../lib/polling.js";
import { badge, button, code, form, longText, sessionLink, toast } from "../lib/widgets.js";

const BY = "inspector";
const DONE = { approve: "Approved", deny: "Denied", answer: "Answered" };

/** Call the node's `settle()` once the call no longer waits. It keeps its size, so that nothing moves under the pointer. */
export function decisionForm(session, asked) {
  const node = h("div.decision", { tabindex: -1 });
  const isYesOrNo = asked.tool === "flow.approval";
  const question = (isYesOrNo || asked.kind === "question") && typeof asked.arguments.question === "string";
  const about = (shown = asked.arguments) => [
    question ? longText("p.text", shown.question) : code(shown),
    isYesOrNo
      ? "details" in asked.arguments && code(asked.arguments.details)
      : asked.reason && longText("p.text", asked.reason),
    asked.child && h("p.muted", {}, "It comes from ", sessionLink(asked.child, "a delegate"), "."),
  ];

  async function decide(verb, fields) {
    const { first } = await post(sessionPath(session, "calls", asked.call, verb), { by: BY, ...fields });
    if (!first) toast("This call had been decided before. Nothing has changed.");
    if (first)
      conclude(badge(DONE[verb].toLowerCase(), DONE[verb]), "A worker goes on from here.", fields?.arguments);
    else node.settle();
    changed();
  }

  function conclude(mark, text, edited) {
    const hadFocus = node.contains(document.activeElement);
    const { height } = node.getBoundingClientRect();
    if (height) node.style.height = `${height}px`;
    node.isSettled = true;
    node.classList.add("settled");
    fill(
      node,
      h("div.asked", {}, about(edited)),
      h("p.verdict", { title: text }, mark, h("span.gist", {}, text)),
    );
    if (hadFocus) node.focus({ preventScroll: true });
  }

  node.settle = () =>
    node.isSettled ||
    conclude(badge("idle", "No longer waits"), "It was decided elsewhere, or it has ended.");

  function ask(label, field, submitLabel, submit) {
    const actions = h(
      "div.actions",
      {},
      button(submitLabel, { look: "primary", type: "submit" }),
      button("Back", { onclick: back }),
    );
    fill(
      node,
      !field.matches(".code") && about(),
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
    ask(`Reason, for the ${isYesOrNo ? "log" : "model"}`, h("input", {}), "Deny the call", (reason) =>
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
            !isYesOrNo && button("Edit", { onclick: edit }),
          ]
        : button("Answer", { look: "primary", onclick: answer });
    const expiry = asked.until && h("span.muted", {}, `Expires ${date(asked.until)}`);
    return fill(
      node,
      about(),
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
