// The pool: its backlog, agents, workers, usage and dead entries.

import { get } from "../lib/api.js";
import { h, reconcile, setText } from "../lib/dom.js";
import { counted, date, dollars, duration, number } from "../lib/format.js";
import { changed, poll } from "../lib/polling.js";
import { badge, button, code, disclosure, problemLine, sessionLink } from "../lib/widgets.js";

const DEAD_PAGE = 20;
const SLOW_SECONDS = 30;
const SIX_DAYS_MS = 6 * 24 * 3600 * 1000;

const seconds = (value) => duration(value * 1000);
const percent = (share) => `${Number((share * 100).toPrecision(3))}%`;

export function poolView(signal) {
  let [after, last] = [null, null];
  const turn = (to) => {
    after = to;
    changed();
  };
  const [problem, tiles] = [problemLine(), h("div.tiles", {})];
  const backlog = table(
    "Backlog",
    "No session waits for a worker.",
    ["Agent", "Sessions", "Longest wait"],
    (row) => [h("b", {}, row.agent), number(row.sessions), seconds(row.age_seconds)],
  );
  const agents = table(
    "Agents",
    "No worker has published an agent.",
    ["Agent", "Version", "Model", "Share", "Runs", "Failed", "Workers", "Published", "Status"],
    agentCells,
  );
  const workers = table(
    "Workers",
    "None is up. Start one with `wakeline worker APP`.",
    ["Worker", "Host", "Serves", "Status"],
    (row) => [
      h("code", {}, row.worker),
      row.host,
      row.serves,
      row.draining ? badge("waiting", "draining") : badge("ok", "up"),
    ],
  );
  const usage = table(
    "Usage in the last week",
    "No model call has ended.",
    ["Day (UTC)", "Agent", "Model", "Calls", "Tokens in", "Tokens out", "Cost"],
    usageCells,
  );
  const dead = table(
    "Dead entries",
    "No entry of the prompts stream was refused.",
    ["When", "Kind", "Reason"],
    (row) => [
      date(row.at),
      badge("failed", row.kind),
      disclosure("details.reason", row.reason || row.id, () =>
        code({ id: row.id, prompt: row.prompt, fields: row.fields }),
      ),
    ],
  );
  const newest = button("Newest", { hidden: true, onclick: () => turn(null) });
  const older = button("Older", { hidden: true, onclick: () => turn(last) });

  function show([waiting, versions, present, used, refused]) {
    const served = (worker) =>
      new Set(versions.filter((each) => each.worker_ids.includes(worker)).map((each) => each.agent));
    reconcile(tiles, figures(waiting, present), { key: (each) => each.name, draw: tile });
    backlog.show(waiting.agents);
    agents.show(versions);
    workers.show(
      present.map(({ worker, host, draining }) => ({
        worker,
        host,
        draining,
        serves: [...served(worker)].join(", "),
      })),
    );
    usage.show(used.reverse());
    dead.show(refused);
    [last, newest.hidden, older.hidden] = [refused.at(-1)?.id, !after, refused.length < DEAD_PAGE];
    setText(problem, "");
  }

  const read = () =>
    Promise.all([
      get("v1/backlog"),
      get("v1/agents"),
      get("v1/workers"),
      get("v1/usage", { since: new Date(Date.now() - SIX_DAYS_MS).toISOString().slice(0, 10) }),
      get("v1/dead", { after, limit: DEAD_PAGE }),
    ]);
  poll({ read, show, fail: (error) => setText(problem, error.message), ms: 3000, signal });
  const sections = [backlog, agents, workers, usage, dead].map((each) => each.node);
  return h(
    "div.page",
    {},
    h("header.bar", {}, h("h1", {}, "Pool")),
    h(
      "div.scroller",
      {},
      h("div.column.wide", {}, problem, tiles, sections, h("div.actions", {}, newest, older)),
    ),
  );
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

function agentCells(row) {
  const stranded = row.stranded_session_ids.map((session) => [" ", sessionLink(session)]);
  const waiting = row.stranded_sessions && h("p", {}, `${counted(row.stranded_sessions, "session")}:`, stranded);
  return [
    h("b", {}, row.agent),
    [h("code", {}, row.version ?? "any"), row.newest && h("span.muted", {}, " newest")],
    row.model,
    [row.share || row.rollout ? percent(row.share) : "–", row.rollout && h("span.muted", {}, " set")],
    number(row.runs),
    row.failures ? badge("failed", `${number(row.failures)} (${percent(row.failures / row.runs)})`) : "0",
    number(row.workers),
    date(row.published),
    [badge(row.status), waiting],
  ];
}

function usageCells(row) {
  const about = row.estimated_calls ? "~" : "";
  const costs = [row.usd !== null && about + dollars(row.usd), row.unpriced_calls && "unknown"];
  return [
    row.day,
    h("b", {}, row.agent),
    row.model,
    number(row.calls),
    about + number(row.input_tokens),
    about + number(row.output_tokens),
    costs.filter(Boolean).join(" + "),
  ];
}

function table(title, whenEmpty, columns, cells) {
  const [body, none] = [h("tbody", {}), h("p.muted", { hidden: true }, whenEmpty)];
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  const frame = h("div.table", { hidden: true }, h("table", {}, head, body));
  const draw = (row) =>
    h(
      "tr",
      {},
      cells(row).map((cell) => h("td", {}, cell)),
    );
  const key = (row) => row.id ?? row.worker ?? JSON.stringify([row.agent, row.version, row.day, row.model]);
  return {
    node: h("section", { "aria-label": title }, h("h2", {}, title), none, frame),
    show(rows) {
      [none.hidden, frame.hidden] = [rows.length > 0, !rows.length];
      reconcile(body, rows, { key, draw });
    },
  };
}
