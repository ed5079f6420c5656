// A run's branches, side by side.

import { choose } from "./actions.js";
import { get, sessionPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, joined, pairs, tokens, words } from "../lib/format.js";
import { sleep } from "../lib/polling.js";
import { showRequest } from "./request.js";
import { badge, button, longText } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

const RETRY_MS = 2000;
const STEPS_NAMED = 6;
const ROUTERS = new Set(["transition", "skill", "reasoning"]);

export function branchCards(redraw) {
  const draw = (branch) => {
    readTexts(branch, redraw);
    return card(branch);
  };
  return windowed("div.branches", {
    size: 24,
    key: (branch) => branch,
    stamp: (branch) => branch.stamp,
    draw,
  });
}

/** The stream has no text of a branch, so that is read once for each status. */
async function readTexts(branch, redraw) {
  const { status } = branch;
  if (branch.readAt === status) return;
  branch.readAt = status;
  const before = Number(branch.id.slice(1)) - 1;
  try {
    const [found] = await get(sessionPath(branch.session, "branches"), {
      after: before ? `b${before}` : null,
      limit: 1,
    });
    if (branch.readAt === status) branch.texts = found;
  } catch {
    await sleep(RETRY_MS);
    branch.readAt = null;
  }
  branch.stamp += 1;
  redraw();
}

function card(branch) {
  const { id, session, purpose, status, reason, row, steps } = branch;
  const { variant, result, stopped_at } = branch.texts ?? {};
  const said =
    ROUTERS.has(purpose) && result != null ? (result ? `Picked ${result}` : "Picked nothing") : result;
  const chooser = (label, verb, look) =>
    button(label, { look, "aria-label": `${label} ${id}`, onclick: () => choose(session, id, verb) });
  const isOpen = purpose === "variant" && (status === "scheduled" || status === "completed");
  const saved = branch.savedMs && `saved ${duration(branch.savedMs)}`;
  return h(
    "article.branch",
    {
      "data-status": status,
      "aria-label": `Branch ${id}`,
      title: joined(words(branch.optimization), `${branch.priority} priority`),
    },
    h("header", {}, h("b", {}, purpose), h("span.muted", {}, id), badge(status)),
    variant &&
      longText(
        "p.text.variant",
        Object.keys(variant).join() === "instructions" ? variant.instructions : pairs(variant, Infinity),
      ),
    said && longText("p.text.said", said),
    stopped_at && h("p.muted", {}, `Wants ${stopped_at} next.`),
    h(
      "footer",
      {},
      joined(reason && words(reason), row.end && duration(row.end - row.start), saved, tokens(branch.usage)),
      steps.slice(-STEPS_NAMED).map((step) => stepName(step, session)),
    ),
    isOpen &&
      h(
        "div.actions",
        {},
        status === "completed" && chooser("Commit", "commit", "primary"),
        chooser("Discard", "discard", "danger"),
      ),
  );
}

function stepName({ label, request }, session) {
  return request
    ? button("Request", { look: "link", onclick: () => showRequest(session, request) })
    : h("code", {}, label);
}
