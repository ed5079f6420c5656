// One run in time: a bar for each step, and below them its branches.

import { branchCards } from "./branches.js";
import { fill, h, reconcile, setText } from "../lib/dom.js";
import { clock, duration, joined, number, tokens } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { showRequest } from "./request.js";
import { badge, button, empty, facts, sessionHref, sessionLink } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

const LONGEST_WAIT = 0.15;
const ROOM_AHEAD = 1.12;
const PAGE = 100;

/** It follows the latest run, until another is picked. */
export function timeline(session, redraw) {
  let [runs, picked, shown] = [[], null, null];
  const current = () => picked ?? runs.at(-1);
  const go = (to) => runs[to - 1] && pick(runs[to - 1]);
  const arrow = (label, symbol, step) =>
    button(label, { look: "quiet", symbol, iconOnly: true, onclick: () => go(current().number + step) });
  const [back, forth] = [arrow("Previous run", "previous", -1), arrow("Next run", "next", 1)];
  const input = h("input", {
    type: "number",
    min: 1,
    "aria-label": "Run number",
    onchange: () => go(input.valueAsNumber),
  });
  const [total, summary] = [h("span.muted", {}), h("div", {})];
  const rows = windowed("div.waterfall", {
    key: (step) => step,
    stamp: (step) => joined(step.status, step.note, step.end, step.child),
    draw: (step) => stepRow(step, session),
    size: PAGE,
    onDraw: () => placeBars(shown, [...rows.node.querySelectorAll(".step")]),
  });
  const hint = "Find steps by name or status";
  const search = h("input", { type: "search", placeholder: hint, "aria-label": hint, oninput: redraw });
  const cards = branchCards(redraw);
  const branches = h("div", {}, h("h3", {}, "Branches"), cards.node);
  const none = empty("No run yet", "Its model calls, tools and branches will show here.");
  const body = h(
    "div.run",
    { hidden: true },
    h("div.picker", {}, h("h2", {}, "Run"), input, total, back, forth),
    summary,
    search,
    rows.node,
    branches,
  );
  const node = h("div.scroller", { tabindex: -1 }, none, body);

  function pick(run) {
    picked = run === runs.at(-1) ? null : run;
    redraw();
  }

  function show(all) {
    runs = all;
    const run = current();
    [none.hidden, body.hidden] = [Boolean(run), !run];
    if (!run) return;
    if (run !== shown) {
      [shown, input.value, search.value] = [run, run.number, ""];
      rows.toEnd();
      cards.toEnd();
    }
    setText(total, `of ${number(runs.length)}`);
    [back.ariaDisabled, forth.ariaDisabled] = [run.number === 1, run.number === runs.length];
    reconcile(summary, [run], { key: (each) => each, stamp: (each) => each.status, draw: runSummary });
    search.hidden = run.steps.length <= PAGE;
    const fits = ({ label, status }) => joined(label, status).includes(search.value);
    rows.show(search.value ? run.steps.filter(fits) : run.steps);
    branches.hidden = !run.branches.size;
    cards.show([...run.branches.values()]);
  }

  return { node, show, pick };
}

function runSummary(run) {
  const about = {
    Agent: run.agent,
    Version: run.version,
    Tenant: run.tenant,
    Priority: run.priority || null,
    Started: clock(run.at),
    Took: run.ms && duration(run.ms),
    Used: tokens(run.usage),
  };
  const parent = run.parent && h("p", {}, "A delegate of ", sessionLink(run.parent.session));
  return h("div.summary", {}, badge(run.status), facts(about), parent);
}

/** From a time to its share of the width. A stretch of waiting is drawn short, or nothing else would show. */
function scaleOf(run) {
  const waits = run.waits.filter((each) => each.end);
  const waited = (until, longest) =>
    waits.reduce((sum, { start, end }) => sum + Math.max(Math.min(until, end) - start - longest, 0), 0);
  const longest = Math.max((run.last - run.start - waited(Infinity, 0)) * LONGEST_WAIT, 1);
  const drawn = (at) => at - run.start - waited(at, longest);
  const whole = Math.max(drawn(run.last), 1) * (run.ms === undefined ? ROOM_AHEAD : 1);
  return (at) => (at === undefined ? 1 : drawn(at) / whole);
}

const stepOf = new WeakMap();

/** In a long run, the rows that are shown fill the width. */
function placeBars(run, rows) {
  const place = scaleOf(run);
  const spans = rows.map((row) => [place(stepOf.get(row).start), place(stepOf.get(row).end)]);
  const [from, to] = run.steps.length > PAGE ? [Math.min(...spans.flat()), Math.max(...spans.flat())] : [0, 1];
  rows.forEach((row, at) => {
    const [start, end] = spans[at].map((each) => (each - from) / (to - from || 1));
    row.style.setProperty("--from", start);
    row.style.setProperty("--to", end);
  });
}

function stepRow(step, session) {
  const { symbol, label, note, status, request, child, isMark, start, end } = step;
  const about = {
    "data-status": status,
    "data-symbol": symbol,
    title: joined(label, status, note !== status && note),
  };
  const open = () => showRequest(session, request);
  let row = h("div.step", about);
  if (request)
    row = h("button.step", {
      ...about,
      type: "button",
      onclick: open,
      "aria-description": "Shows the request",
    });
  if (child) row = h("a.step", { ...about, href: sessionHref(child) });
  stepOf.set(row, step);
  const told = !["ok", "succeeded", "running"].includes(status) && !isMark && status;
  return fill(
    row,
    h(
      "span.label",
      {},
      icon(symbol),
      h("span", {}, label, " ", h("small", {}, step.kind ? joined(note, told) : note || told)),
    ),
    h("span.track", {}, h(isMark ? "span.point" : end ? "span.span" : "span.span.open", {})),
    h("span.took", {}, end && !isMark && duration(end - start)),
  );
}
