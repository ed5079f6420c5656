// The pool: its backlog, agents, workers, what it depends on, its usage and its dead entries.

import { get } from "../lib/api.js";
import { h, reconcile, setText } from "../lib/dom.js";
import { counted, dollars, duration, number } from "../lib/format.js";
import { changed, poll } from "../lib/polling.js";
import { clipped, table, when } from "../lib/table.js";
import { badge, button, code, disclosure, page, problemLine, runsLink } from "../lib/widgets.js";
import { archivePanel, memoryPanel, resendButton, webhookTable } from "./health.js";
import { versionsSection } from "./versions.js";

const DEAD_PAGE = 20;
const SLOW_SECONDS = 30;
const DAY_MS = 24 * 3600 * 1000;

const seconds = (value) => duration(value * 1000);

export function poolView(signal) {
  let [versions, recent] = [null, {}];
  const tiles = h("div.tiles", {});
  const [agents, memory, archive, webhooks] = [
    versionsSection(),
    memoryPanel(),
    archivePanel(),
    webhookTable(),
  ];
  const dead = deadEntries();
  const backlog = table({
    title: "Backlog",
    whenEmpty: "No session waits for a worker.",
    columns: ["Agent", "Sessions", "Longest wait"],
    key: (row) => row.agent,
    cells: (row) => [h("b", {}, clipped(row.agent)), number(row.sessions), seconds(row.age_seconds)],
  });
  const workers = table({
    title: "Workers",
    whenEmpty: "None is up. Start one with `wakeline worker APP`.",
    columns: ["Worker", "Host", "Serves", "Status"],
    key: (row) => row.worker,
    cells: (row) => [
      h("code", {}, clipped(row.worker)),
      clipped(row.host),
      h("p.reason", {}, row.serves),
      row.draining ? badge("waiting", "draining") : badge("ok", "up"),
    ],
  });
  const usage = table({
    title: "Usage in the last week",
    whenEmpty: "No model call has ended.",
    columns: ["Day (UTC)", "Agent", "Model", "Calls", "Tokens in", "Tokens out", "Cost"],
    key: (row) => JSON.stringify([row.day, row.agent, row.model]),
    cells: usageCells,
  });

  // One after another, since a browser has only six connections to a host.
  async function readWork() {
    const since = new Date(Date.now() - 6 * DAY_MS).toISOString().slice(0, 10);
    return [
      await get("v1/backlog"),
      await get("v1/agents"),
      await get("v1/workers"),
      await get("v1/usage", { since }),
    ];
  }

  function showWork([waiting, published, present, used]) {
    versions = published;
    const served = (worker) =>
      [
        ...new Set(versions.filter((each) => each.worker_ids.includes(worker)).map((each) => each.agent)),
      ].join(", ");
    reconcile(tiles, figures(waiting, present), { key: (each) => each.name, draw: tile });
    backlog.show(waiting.agents);
    agents.show(versions, recent);
    workers.show(
      present.map(({ worker, host, draining }) => ({ worker, host, draining, serves: served(worker) })),
    );
    usage.show(used.reverse());
  }

  function showHealth(found) {
    recent = found.recent;
    memory.show(found.memory);
    archive.show(found.archive);
    if (versions) agents.show(versions, recent);
  }

  const problems = [
    [readWork, showWork, 3000],
    [() => get("inspector/data/pool"), showHealth, 15_000],
    [() => get("inspector/data/webhooks"), webhooks.show, 5000],
    [dead.read, dead.show, 3000],
  ].map(([read, draw, ms]) => {
    const problem = problemLine();
    const show = (found) => {
      draw(found);
      setText(problem, "");
    };
    poll({ read, show, fail: (error) => setText(problem, error.message), ms, signal });
    return problem;
  });
  const pair = h("div.pair", {}, memory.node, archive.node);
  const sections = [pair, backlog.node, agents.node, workers.node, webhooks.node, usage.node, dead.node];
  return page("Pool", [problems, tiles, sections], { wide: true });
}

function deadEntries() {
  let [after, last, shown] = [null, null, null];
  const turn = (to) => {
    after = to;
    changed();
  };
  const newest = button("Newest", { hidden: true, onclick: () => turn(null) });
  const older = button("Older", { hidden: true, onclick: () => turn(last) });
  const entries = table({
    title: "Dead entries",
    whenEmpty: "No prompt was refused, and no webhook has given a result up.",
    columns: ["When", "Kind", "Reason", ""],
    key: (row) => row.id,
    cells: ({ id, at, kind, reason, prompt, fields }) => [
      when(at),
      badge("failed", kind),
      disclosure("details.reason", reason || id, () => code({ id, prompt, fields })),
      kind === "webhook" && resendButton("Resend", id, () => `v1/dead/${id}`),
    ],
    below: h("div.actions", {}, newest, older),
  });
  return {
    node: entries.node,
    read: async () => [after, await get("v1/dead", { after, limit: DEAD_PAGE + 1 })],
    show([asked, rows]) {
      if (asked !== after) return;
      if (after && !rows.length) return turn(null);
      entries.show(rows.slice(0, DEAD_PAGE), asked !== shown);
      [shown, last, newest.hidden, older.hidden] = [
        asked,
        rows[DEAD_PAGE - 1]?.id,
        !after,
        rows.length <= DEAD_PAGE,
      ];
    },
  };
}

function figures({ agents, prompts_unread, prompts_unread_age_seconds, dead_entries }, workers) {
  const due = agents.reduce((sum, each) => sum + each.sessions, 0);
  const longest = Math.max(0, ...agents.map((each) => each.age_seconds));
  const waits = (name, value, age) => ({
    name,
    value,
    note: value ? `for up to ${seconds(age)}` : "none waits",
    isBad: age >= SLOW_SECONDS,
  });
  const hosts = new Set(workers.map((each) => each.host)).size;
  return [
    { name: "Workers", value: workers.length, note: `on ${counted(hosts, "host")}`, isBad: !workers.length },
    waits("Sessions due", due, longest),
    waits("Unread prompts", prompts_unread, prompts_unread_age_seconds),
    { name: "Dead entries", value: dead_entries, note: "refused or undelivered", isBad: dead_entries > 0 },
  ];
}

function tile({ name, value, note, isBad }) {
  return h(
    "div.tile",
    { "data-status": isBad && "failed" },
    h("span", {}, name),
    h("b", {}, number(value)),
    h("span.muted", {}, note),
  );
}

function usageCells(row) {
  const about = row.estimated_calls ? "~" : "";
  const costs = [row.usd !== null && about + dollars(row.usd), row.unpriced_calls && "unknown"];
  const since = `${row.day}T00:00Z`;
  const until = new Date(Date.parse(since) + DAY_MS).toISOString().replace(":00.000", "");
  return [
    row.day,
    h("b", {}, clipped(row.agent, runsLink(row.agent, { agent: row.agent, since, until }))),
    clipped(row.model),
    number(row.calls),
    about + number(row.input_tokens),
    about + number(row.output_tokens),
    costs.filter(Boolean).join(" + "),
  ];
}
