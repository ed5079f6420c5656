// The runs of all sessions, chosen by the filters in the address.

import { address, href, remember } from "../lib/address.js";
import { get, search } from "../lib/api.js";
import { fill, h, setText } from "../lib/dom.js";
import { counted, duration, number, tokens, words } from "../lib/format.js";
import { poll } from "../lib/polling.js";
import { aside, clipped, table, when } from "../lib/table.js";
import { badge, button, page, problemLine, sessionLink, withCode } from "../lib/widgets.js";
import { askToRetry } from "../session/rewind.js";
import { askToRetryAll, MAY_LACK } from "./retry-all.js";

const FILTERS = {
  agent: "Agent",
  version: "Version",
  status: "Status",
  failure: "Failure",
  tool: "Tool",
  outcome: "Outcome of a call",
  since: "Since",
  until: "Until",
  tenant: "Tenant",
  session: "Session",
  prefix: "Session starts with",
};
const CHOSEN = ["status", "failure", "outcome"];
const TIMES = { since: "2h, 7d or a date", until: "2030-01-31 09:00" };
const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?$/i;
// A search that takes longer is repeated only when the person asks.
const SLOW_MS = 2000;
const TOOLS_NAMED = 4;

export function runsView(signal) {
  let searching = new AbortController();
  const fields = Object.keys(FILTERS).map((name) => field(name, address().query[name] ?? ""));
  const [problem, summary] = [problemLine(), h("span.muted.about", {})];
  const warning = h("p.finding", { "data-status": "warning", hidden: true }, withCode(MAY_LACK));
  const pages = h("div.pager", {});
  const runs = table({
    title: "Matching runs",
    whenEmpty: "No run meets these filters. A prompt that has not started is not listed.",
    columns: ["Started", "Session", "Agent", "Status", "Took", "Tools", ""],
    key: (row) => row.run,
    cells,
    below: pages,
  });
  const filters = h(
    "form.filters",
    { role: "search", "aria-label": "Filters", onchange: apply, onsubmit: apply },
    fields,
    h(
      "div.actions",
      {},
      button("Search", { type: "submit", guarded: false }),
      button("Clear", { look: "quiet", onclick: clear }),
    ),
  );
  const retryAll = button("Retry all…", {
    symbol: "retry",
    onclick: () => askToRetryAll(chosen(), forGateway(chosen())),
  });

  function chosen() {
    const { query } = address();
    return Object.fromEntries(
      Object.entries(query).filter(([name, value]) => Object.hasOwn(FILTERS, name) && value),
    );
  }

  function clear() {
    for (const name of Object.keys(FILTERS)) filters.elements[name].value = "";
    apply();
  }

  function apply(event) {
    event?.preventDefault();
    // A field that loses the focus on leaving the view tells of its change only then.
    if (signal.aborted) return;
    remember({ ...Object.fromEntries(new FormData(filters)), after: null });
    start();
  }

  function start() {
    searching.abort();
    const own = (searching = new AbortController());
    const body = { filters: forGateway(chosen()), after: address().query.after };
    let [isFirst, began] = [true, 0];
    const tell = (searched) =>
      isFirst && setText(summary, `Searching… ${counted(searched, "run")} looked at`);
    const read = () => {
      began = performance.now();
      return search("inspector/data/runs/search", body, tell, own.signal);
    };
    const show = (found) => {
      draw(found, isFirst);
      if (performance.now() - began > SLOW_MS && Object.keys(body.filters).length) own.abort();
      isFirst = false;
    };
    setText(summary, "Searching…");
    runs.node.ariaBusy = true;
    poll({ read, show, fail, ms: 3000, signal: own.signal });
  }

  function draw({ runs: rows, has_more, may_lack }, isFirst) {
    const { after } = address().query;
    runs.show(rows, isFirst);
    [runs.node.hidden, runs.node.ariaBusy, warning.hidden] = [false, null, !may_lack];
    setText(problem, "");
    setText(
      summary,
      `${has_more && !after ? "The newest " : ""}${counted(rows.length, "run")}${after ? " on this page" : ""}`,
    );
    const older = has_more && runsHref({ ...chosen(), after: rows.at(-1).cursor });
    const links = [
      after && h("a", { href: runsHref(chosen()) }, "Newest"),
      older && h("a", { href: older }, "Older"),
    ];
    if (isFirst || !pages.matches(":focus-within, :hover")) fill(pages, links);
  }

  function fail(error) {
    runs.node.hidden = true;
    setText(problem, error.message);
    setText(summary, "");
  }

  signal.addEventListener("abort", () => searching.abort());
  poll({ read: readChoices, show: (found) => offer(filters, found), fail: () => {}, ms: 20_000, signal });
  start();
  return page("Runs", [filters, warning, problem, runs.node], { summary, actions: retryAll, wide: true });
}

const runsHref = (filters) => href("#/runs", filters);

function field(name, value) {
  const control = CHOSEN.includes(name)
    ? h(
        "select",
        { name },
        h("option", { value: "" }, "any"),
        value && h("option", { value, selected: true }, words(value)),
      )
    : h("input", { name, value, placeholder: TIMES[name], autocomplete: "off", spellcheck: "false" });
  control.ariaLabel = FILTERS[name];
  return h("label.field", {}, FILTERS[name], control);
}

async function readChoices() {
  const [choices, versions] = [await get("inspector/data/runs/choices"), await get("v1/agents")];
  const all = (name) => [...new Set(versions.map((each) => each[name]).filter(Boolean))];
  return { ...choices, agent: all("agent"), version: all("version") };
}

function offer(form, choices) {
  for (const [name, values] of Object.entries(choices)) {
    const control = form.elements[name];
    if (!control.options && !control.list) {
      control.after(h("datalist", { id: `known-${name}` }));
      control.setAttribute("list", `known-${name}`);
    }
    const list = control.list ?? control;
    const has = new Set([...list.options].map((each) => each.value));
    for (const value of values) {
      if (!has.has(value)) list.append(h("option", { value }, control.list ? value : words(value)));
    }
  }
}

/** A time with no zone is the person's, who may be far from the gateway. */
function forGateway(filters) {
  const zoned = (name, value) => {
    const [, day, time = "00:00"] = (name in TIMES && value.trim().match(LOCAL_TIME)) || [];
    const east = day ? -new Date(`${day}T${time}`).getTimezoneOffset() : NaN;
    if (Number.isNaN(east)) return value;
    const offset = [Math.abs(east) / 60, Math.abs(east) % 60].map((each) =>
      String(Math.floor(each)).padStart(2, "0"),
    );
    return `${day}T${time}${east < 0 ? "-" : "+"}${offset.join(":")}`;
  };
  return Object.fromEntries(Object.entries(filters).map(([name, value]) => [name, zoned(name, value)]));
}

function cells(row) {
  const { session, run, parent, started, ended } = row;
  const retry = () => askToRetry(session, run);
  return [
    when(started),
    [
      clipped(session, sessionLink(session, session, { run })),
      aside(parent ? clipped(parent, ["delegate of ", sessionLink(parent)]) : clipped(row.tenant)),
    ],
    [clipped(row.agent), aside(row.version)],
    [badge(row.status), aside(words(row.failure_kind ?? ""))],
    [ended && duration(Date.parse(ended) - Date.parse(started)), aside(tokens(row.usage))],
    toolBadges(row.tools),
    ended && !parent && button("Retry…", { "aria-label": `Retry ${run} of ${session}`, onclick: retry }),
  ];
}

/** The calls that did not end well come first. */
function toolBadges(tools) {
  const all = Object.entries(tools)
    .flatMap(([tool, outcomes]) =>
      Object.entries(outcomes).map(([outcome, count]) => ({ tool, outcome, count })),
    )
    .sort((a, b) => (a.outcome === "ok") - (b.outcome === "ok"));
  const label = ({ tool, outcome, count }) => `${count > 1 ? `${number(count)} ` : ""}${outcome}: ${tool}`;
  const rest = all.length > TOOLS_NAMED && aside(`${number(all.length - TOOLS_NAMED)} more`);
  const named = all.slice(0, TOOLS_NAMED).map((each) => badge(each.outcome, label(each)));
  return all.length && h("div.badges", { title: all.map(label).join("\n") }, named, rest);
}
