// One run in time, from the rows of `projections/timeline.py`: its summary, its steps and its branches.

import { branchCards } from "./branches.js";
import { h, reconcile, setText } from "../lib/dom.js";
import { clock, joined, number, tokens, words } from "../lib/format.js";
import { present } from "./present.js";
import { stepList } from "./steps.js";
import { badge, button, empty, facts, longText, sessionLink } from "../lib/widgets.js";

const [TICK_MS, PARKED_TICK_MS] = [200, 1000];
const REST_PER_DRAW = 8;
const LEFT = "Left by a rewind: the conversation goes on without this run. Its effects stand.";
const PARTLY_LEFT =
  "Partly left by a rewind: the conversation goes on without this run's end. Its effects stand.";

/** It follows the latest run, until another is picked. */
export function timeline(session, { isLeft, redraw, onPick }) {
  const [runs, inOrder] = [new Map(), []];
  let [picked, shown, isStale, timer, restsUntil] = [null, null, false, null, 0];
  const server = present(session, refresh);
  const current = () => runs.get(picked) ?? inOrder.at(-1);
  const arrow = (label, symbol, step) =>
    button(label, { look: "quiet", symbol, iconOnly: true, onclick: () => go(current().number + step) });
  const [back, forth] = [arrow("Previous run", "previous", -1), arrow("Next run", "next", 1)];
  const input = h("input", {
    type: "number",
    min: 1,
    "aria-label": "Run number",
    onchange: () => go(input.valueAsNumber),
  });
  const [total, status, summary] = [h("span.muted", {}), badge("running"), h("div", {})];
  const steps = stepList(session, server, isLeft, refresh);
  const cards = branchCards(session, server);
  const branches = h("div", {}, h("h3", {}, "Branches"), cards.node);
  const none = empty("No run yet", "Its model calls, tools and branches will show here.");
  const picker = h("div.picker", {}, h("h2", {}, "Run"), input, total, status, back, forth);
  const body = h("div.run", { hidden: true }, picker, summary, steps.node, branches);
  const node = h("div.scroller", { tabindex: -1 }, none, body);

  function see(row) {
    if (row.left) isStale = true;
    if (row.type === "run" && !runs.has(row.id)) {
      runs.set(row.id, { branches: new Map(), rows: new Map() });
      inOrder.push(runs.get(row.id));
    }
    const run = runs.get(row.run ?? row.id);
    if (!run) return;
    const from = Date.parse(row.started);
    const isOpen = row.type === "step" ? !row.ended : (row.is_open ?? row.duration_ms === null);
    Object.assign(row, {
      from,
      to: isOpen ? null : row.ended ? Date.parse(row.ended) : from + row.duration_ms,
    });
    if (row.type === "run") Object.assign(run, row);
    else run.rows.set(row.key, row);
    if (row.type === "branch") run.branches.set(row.id, row);
    isStale ||= run === shown;
  }

  function refresh() {
    [isStale, restsUntil] = [true, 0];
    redraw();
  }

  function go(to) {
    const run = inOrder[to - 1];
    if (!run) return (input.value = current().number);
    picked = run === inOrder.at(-1) ? null : run.id;
    onPick(picked);
    refresh();
  }

  function show() {
    const run = current();
    [none.hidden, body.hidden] = [Boolean(run), !run];
    if (!run) return;
    setText(total, `of ${number(inOrder.length)}`);
    [back.ariaDisabled, forth.ariaDisabled] = [run.number === 1, run.number === inOrder.length];
    if (run !== shown) {
      [shown, input.value, isStale, restsUntil] = [run, run.number, true, 0];
      steps.reset();
      cards.toEnd();
    }
    const began = performance.now();
    if (isStale && began >= restsUntil) {
      isStale = draw(run);
      // A run of many thousand steps is drawn less often, so that the page stays quick.
      restsUntil = performance.now() + (isStale ? (performance.now() - began) * REST_PER_DRAW : 0);
    }
    const pause = run.status === "waiting" ? PARKED_TICK_MS : TICK_MS;
    if (isStale) timer ??= setTimeout(() => requestAnimationFrame(tick), pause);
  }

  function tick() {
    timer = null;
    if (node.offsetParent) show();
  }

  /** True if something is open, and so grows. */
  function draw(run) {
    const fate = isLeft(run.seq) ? LEFT : isLeft(run.last_seq) && PARTLY_LEFT;
    status.dataset.status = run.status;
    setText(status, run.status);
    reconcile(summary, [run], {
      key: (each) => each,
      stamp: () => joined(run.status, run.version, tokens(run.usage), clock(run.started), fate),
      draw: () => runSummary(run, fate),
      patch: (drawn) => setText(drawn.querySelector(".elapsed"), server.took(run)),
    });
    steps.show(run);
    branches.hidden = !run.branches.size;
    cards.show(run);
    const isOpen = run.to === null || [...run.branches.values()].some((each) => each.is_open);
    if (isOpen) server.readSoon();
    return isOpen;
  }

  function pick(id) {
    picked = id;
    redraw();
  }

  return { node, see, show, pick, runs };
}

/** A plain cancel says no more than its status. */
export const causeOf = ({ reason }) => (reason && reason !== "cancel" ? words(reason) : null);

function runSummary(run, fate) {
  const about = facts({
    Agent: run.agent,
    Version: run.version,
    Tenant: run.tenant,
    Priority: run.priority || null,
    Started: clock(run.started),
    Used: tokens(run.usage),
    Cause: causeOf(run),
  });
  about.append(h("div", {}, h("dt", {}, run.to === null ? "So far" : "Took"), h("dd.elapsed", {})));
  const parent = run.parent && sessionLink(run.parent, run.parent, { run: run.parent_run });
  return h(
    "div.summary",
    { "data-status": run.status },
    about,
    run.message && longText("p.text.why", run.message),
    fate && h("p.rewound", {}, fate),
    parent && h("p", {}, "A delegate of ", parent),
  );
}
