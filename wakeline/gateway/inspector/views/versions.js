// Each agent's versions, side by side.

import { h, reconcile } from "../lib/dom.js";
import { counted, date, dollars, duration, number, words } from "../lib/format.js";
import { badge, disclosure, runsLink, sessionLink } from "../lib/widgets.js";

const percent = (share) => `${Number((share * 100).toPrecision(3))}%`;

export function versionsSection() {
  const [list, none] = [
    h("div.agents", {}),
    h("p.muted", { hidden: true }, "No worker has published an agent."),
  ];
  const opened = new Map();
  return {
    node: h("section", { "aria-label": "Agents" }, h("h2", {}, "Agents"), none, list),
    /** `recent` sums up the latest runs, by version. */
    show(versions, recent) {
      const rows = versions.map((each) => ({ ...each, stranded_seconds: 0, recent: recent[each.version] }));
      const agents = [...new Set(rows.map((each) => each.agent))];
      none.hidden = agents.length > 0;
      for (const agent of agents) if (!opened.has(agent)) opened.set(agent, {});
      reconcile(
        list,
        agents.map((agent) => rows.filter((each) => each.agent === agent)),
        {
          key: ([{ agent }]) => agent,
          draw: (own) => agentPart(own, opened.get(own[0].agent)),
        },
      );
    },
  };
}

/** The version before the newest always shows, since a deploy is judged against it. */
function agentPart(versions, memory) {
  const { agent } = versions[0];
  const isCurrent = (each, place) => place < 2 || each.share || each.rollout || each.status !== "idle";
  const earlier = versions.filter((each, place) => !isCurrent(each, place));
  const isSet = versions.some((each) => each.rollout);
  const cards = (some) => h("div.versions", {}, some.map(card));
  return h(
    "div.agent",
    {},
    h(
      "p",
      { title: agent },
      h("b", {}, runsLink(agent, { agent })),
      isSet && h("span.muted", {}, " · a rollout is set"),
    ),
    cards(versions.filter(isCurrent)),
    earlier.length &&
      disclosure("details", counted(earlier.length, "earlier version"), () => cards(earlier), memory),
  );
}

function card(row) {
  const { agent, version, runs, failures, recent } = row;
  const link = (label, filters) => runsLink(label, { agent, version, ...filters });
  const part = (count, of, filters) =>
    count ? link(`${number(count)} (${percent(count / of)})`, filters) : "0";
  const failed = Object.entries(recent?.failures ?? {});
  const stranded = row.stranded_session_ids.map((session) => [" ", sessionLink(session)]);
  const always = {
    Model: row.model ?? "–",
    Published: date(row.published) || "–",
    Workers: number(row.workers),
    "Runs ended": link(number(runs)),
    Failed: part(failures, runs, { status: "failed" }),
  };
  const lately = recent && {
    Failed: part(
      failed.reduce((sum, [, count]) => sum + count, 0),
      recent.runs,
      { status: "failed" },
    ),
    "With a tool's error": part(recent.tool_errors, recent.runs, { outcome: "error" }),
    "Median time": duration(recent.median_ms),
    "Tokens a run": number(Math.round(recent.tokens)),
    "Cost a run": recent.usd === null ? "unknown" : dollars(recent.usd),
    ...Object.fromEntries(
      failed.map(([failure, count]) => [`Failed: ${words(failure)}`, link(number(count), { failure })]),
    ),
  };
  return h(
    "article.tile.version",
    { "aria-label": `Version ${version ?? "any"} of ${agent}` },
    h(
      "header",
      {},
      h("code", {}, version ?? "any version"),
      h("span.gist", {}, row.newest && "newest"),
      badge(row.status),
    ),
    h(
      "p",
      {},
      h("b", {}, percent(row.share)),
      h("span.muted", {}, row.rollout ? " of sessions, as set" : " of sessions"),
    ),
    h("div.gauge", { "--used": row.share }),
    figures(always),
    lately && [h("h3", {}, `Its last ${counted(recent.runs, "run")}`), figures(lately)],
    row.stranded_sessions &&
      h("p.problem", {}, `No worker will take ${counted(row.stranded_sessions, "session")}:`, stranded),
  );
}

function figures(byName) {
  return h(
    "dl.figures",
    {},
    Object.entries(byName).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}
