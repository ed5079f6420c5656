// A run's branches, side by side.

import { choose } from "./actions.js";
import { h, setText } from "../lib/dom.js";
import { clock, counted, dollars, duration, joined, number, pairs, words } from "../lib/format.js";
import { isFailure } from "./overview.js";
import { showRequest } from "./request.js";
import { badge, button, facts, longText } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

const STEPS_NAMED = 6;
const FAILURES_TOLD = 3;
const STORED_MS = 200;
const ROUTERS = new Set(["transition", "skill", "reasoning"]);

export function branchCards(session, server) {
  const cards = windowed("div.branches", {
    size: 24,
    key: ({ branch }) => branch.id,
    stamp: ({ branch, steps, pending, isDecided }) =>
      JSON.stringify([
        branch.status,
        branch.to,
        branch.usage,
        steps.map((each) => each.status),
        pending,
        isDecided,
      ]),
    draw: (each) => card(each, session, server),
    patch: (node, { branch }) => setText(node.querySelector(".facts dd"), server.took(branch)),
  });

  function show(run) {
    const branches = [...run.branches.values()];
    const steps = Map.groupBy(branches.length ? run.rows.values() : [], (row) => row.branch);
    const pending = (branch) => isUndecided(branch) && server.pending[branch.id];
    const isDecided = branches.some((each) => pending(each) === "commit");
    cards.show(
      branches.map((branch) => ({
        branch,
        steps: steps.get(branch.id) ?? [],
        pending: pending(branch),
        isDecided,
      })),
    );
  }

  return { ...cards, show };
}

const isUndecided = ({ purpose, status }) =>
  purpose === "variant" && ["scheduled", "completed"].includes(status);

function card({ branch, steps, pending, isDecided }, session, server) {
  const { id, purpose, status, reason, variant, result, stopped_at, message, usage } = branch;
  const said = ROUTERS.has(purpose) && result != null ? `Picked ${result || "nothing"}` : result;
  const about = usage.estimated ? "~" : "";
  const tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
  const failed = steps.filter(isFailure);

  function chooser(label, verb, look) {
    function onclick() {
      // With no worker the answer takes seconds, and the choice is pending long before.
      setTimeout(server.expire, STORED_MS);
      return choose(session, id, verb).finally(server.expire);
    }
    return button(label, { look, "aria-label": `${label} ${id}`, disabled: isDecided, onclick });
  }

  return h(
    "article.branch",
    {
      "data-status": status,
      "aria-label": `Branch ${id}`,
      title: joined(words(branch.optimization), `${branch.priority} priority`),
    },
    h("header", {}, h("b", {}, purpose), h("span.muted", {}, id), badge(status)),
    facts({
      Time: "–",
      Tokens: tokens ? about + number(tokens) : null,
      Cost: usage.usd == null ? null : about + dollars(usage.usd),
      Saved: branch.saved_ms ? duration(branch.saved_ms) : null,
    }),
    variant && longText("p.text.variant", settingsOf(variant)),
    said && longText("p.text.said", said),
    stopped_at && h("p.muted", {}, `Wants ${stopped_at} next.`),
    message && h("p.text.why", {}, message),
    failed.length && h("p", {}, badge("failed", counted(failed.length, "failed step"))),
    failed
      .filter((step) => step.message && !message.includes(step.message))
      .slice(-FAILURES_TOLD)
      .map((step) => h("p.text.why", { "data-status": step.status }, `${step.label}: ${step.message}`)),
    h(
      "footer",
      {},
      reason && h("span", {}, words(reason)),
      steps.slice(-STEPS_NAMED).map((step) => stepName(step, session)),
    ),
    pending &&
      h("p.pending", { role: "status" }, badge("waiting", `${pending} pending`), " It waits for a worker."),
    isUndecided(branch) &&
      !pending &&
      h(
        "div.actions",
        {},
        status === "completed" && chooser("Commit", "commit", "primary"),
        chooser("Discard", "discard", "danger"),
      ),
  );
}

function settingsOf(variant) {
  if (Object.keys(variant).join() === "instructions") return variant.instructions;
  return pairs(variant, Infinity) || "The agent's own settings";
}

function stepName({ kind, label, seq, status, until }, session) {
  if (kind === "model") return button("Request", { look: "link", onclick: () => showRequest(session, seq) });
  return status === "retrying" ? h("span", {}, `Next try at ${clock(until)}`) : h("code", {}, label);
}
