// What the pool depends on: Redis's memory, the archive, and the webhooks' receivers.

import { post, segment } from "../lib/api.js";
import { h, reconcile } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { changed } from "../lib/polling.js";
import { aside, clipped, table, when } from "../lib/table.js";
import { badge, button, facts, toast, withCode } from "../lib/widgets.js";

function size(bytes) {
  const [unit, power] = bytes >= 2 ** 30 ? ["GiB", 30] : ["MiB", 20];
  return `${(bytes / 2 ** power).toFixed(1)} ${unit}`;
}

function panel(title, draw) {
  const body = h("div", {}, h("p.muted", {}, "Reading…"));
  let isRead = false;
  return {
    node: h("section", { "aria-label": title }, h("h2", {}, title), body),
    show(state) {
      if (!isRead) body.replaceChildren();
      isRead = true;
      reconcile(body, [state], { key: () => title, draw: () => h("div.tile.stack", {}, draw(state)) });
    },
  };
}

const finding = ({ status, message, advice }) =>
  h(
    "p.finding",
    { "data-status": status },
    withCode(message),
    advice && h("span.muted", {}, " ", withCode(advice)),
  );

export const memoryPanel = () =>
  panel("Memory", (memory) => {
    if (!memory) return h("p.muted", {}, "This server does not tell how much memory it uses.");
    const { used, limit, reserve, findings } = memory;
    const shares = { "--used": Math.min(used / limit, 1), "--reserve": reserve / limit };
    return [
      facts({
        Used: size(used),
        [reserve ? "Limit" : "The machine's"]: limit ? size(limit) : null,
        Reserve: reserve ? `the last ${size(reserve)}` : "none",
      }),
      limit && h("div.gauge", { "data-status": findings[0].status, ...shares }),
      findings.map(finding),
    ];
  });

export const archivePanel = () =>
  panel("Archive", (archive) => {
    if (!archive) {
      return h(
        "p.muted",
        {},
        "None is set: all history stays in Redis, and long results are cut. WAKELINE_ARCHIVE sets one.",
      );
    }
    const { url, sessions, archived, is_estimate, findings } = archive;
    const isAway = findings[0].status === "broken";
    return [
      h("p", {}, isAway ? badge("broken", "away") : badge("ok", "up"), " ", h("code", {}, url)),
      facts({
        Sessions: number(sessions),
        "With history in the archive": (is_estimate ? "about " : "") + number(archived),
      }),
      findings.map(finding),
    ];
  });

export function resendButton(label, name, path) {
  async function resend() {
    const { resent } = await post(`${path()}/resend`);
    toast(`${counted(resent, "result")} will be posted again. Each stays listed until it is delivered.`);
    changed();
  }
  return button(label, { "aria-label": `${label} ${name}`, onclick: resend });
}

export const webhookTable = () =>
  table({
    title: "Failing webhooks",
    whenEmpty: "No webhook has a post that has failed.",
    columns: ["Webhook", "Being retried", "Failing since", "Given up", "Last reason", ""],
    key: (row) => row.name,
    cells: ({ name, retrying, has_more, attempts, since, dead, reason }) => [
      h("b", {}, clipped(name)),
      [number(retrying) + (has_more ? "+" : ""), aside(attempts && `up to ${counted(attempts, "attempt")}`)],
      when(since),
      dead ? badge("failed", number(dead)) : "0",
      h("p.reason", {}, reason ? withCode(reason) : h("span.muted", {}, "The workers' logs have it.")),
      dead && resendButton("Resend all", `of ${name}`, () => `v1/webhooks/${segment(name)}`),
    ],
  });
