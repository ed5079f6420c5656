// The dialog that retries all the runs that the filters pick. The gateway says which of them may be.

import { href } from "../lib/address.js";
import { post, search } from "../lib/api.js";
import { fill, h, setText } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { changed, sleep } from "../lib/polling.js";
import { button, dialog, facts, problemLine, sessionLink, toast, withCode } from "../lib/widgets.js";

export const MAY_LACK = "Runs may be missing: `wakeline rebuild` is running, or must be run again.";
// A request has about half a second's work, so a stop comes that soon.
const batchSize = (rate) => Math.min(Math.ceil(rate / 2), 50);
const REASONS_SHOWN = 100;

/** `shown` has the filters as the person wrote them. */
export async function askToRetryAll(shown, filters) {
  const closing = new AbortController();
  const body = h("div.stack", {}, h("p.muted", { role: "status" }, "Counting…"));
  const node = dialog("Retry all matching runs?", h("div.stack", {}, facts(shown), body));
  node.addEventListener("close", () => closing.abort());
  const tell = (searched) => setText(body.firstChild, `Counting… ${counted(searched, "run")} looked at`);
  try {
    const choice = await search("inspector/data/runs/retryable", { filters }, tell, closing.signal);
    fill(body, counts(choice), choice.runs.length && retrying(choice, closing.signal));
  } catch (error) {
    fill(body, fill(problemLine(), error.message));
  }
}

function counts({ runs, passed, may_lack }) {
  const total = Object.values(passed).reduce((sum, count) => sum + count, runs.length);
  return [
    may_lack && h("p.finding", { "data-status": "warning" }, withCode(MAY_LACK)),
    h("p", {}, h("b", {}, `Of ${counted(total, "matching run")}, ${number(runs.length)} can be retried.`)),
    Object.entries(passed).map(([why, count]) => h("p.muted", {}, `Passed over: ${number(count)} ${why}.`)),
  ];
}

function retrying({ runs, rate: usualRate }, closed) {
  let [place, retried, isStopped] = [0, 0, true];
  const since = new Date(Date.now() - 1000).toISOString();
  const rate = h("input", { type: "number", min: 0.1, step: "any", required: true, value: usualRate });
  const bar = h("progress", { max: runs.length, value: 0, "aria-label": "Retries" });
  const [status, problem, reasons] = [h("p", { role: "status" }), problemLine(), h("ul.reasons", {})];
  const start = button(`Retry ${counted(runs.length, "run")}`, { look: "primary", onclick: go });
  const stop = button("Stop", {
    look: "danger",
    disabled: true,
    guarded: false,
    onclick: () => (isStopped = true),
  });
  const follow = h("a", { href: href("#/runs", { since }), hidden: true }, "Follow the new runs");
  const tally = () => `Retried ${number(retried)} of ${counted(runs.length, "run")}.`;

  async function go() {
    if (!rate.reportValidity()) return;
    setBusy(true);
    setText(problem, "");
    try {
      while (place < runs.length && !isStopped && !closed.aborted) await nextBatch(rate.valueAsNumber);
    } catch (error) {
      setText(problem, `${error.message} It is safe to go on: no run is retried twice.`);
    }
    setBusy(false);
    const isDone = place === runs.length;
    [start.hidden, stop.hidden, follow.hidden] = [isDone, isDone, !retried];
    setText(start, `Go on with ${counted(runs.length - place, "run")}`);
    setText(status, `${isDone ? "Done" : "Stopped"}. ${tally()}`);
    if (closed.aborted) toast(status.textContent);
    changed();
  }

  function setBusy(isBusy) {
    [isStopped, rate.disabled, stop.disabled] = [!isBusy, isBusy, !isBusy];
  }

  async function nextBatch(perSecond) {
    const [batch, began] = [runs.slice(place, place + batchSize(perSecond)), performance.now()];
    for (const { session, retried: run, reason } of await post("inspector/data/runs/retry", {
      runs: batch,
      rate: perSecond,
    })) {
      bar.value = ++place;
      if (!reason) retried++;
      else if (reasons.children.length < REASONS_SHOWN)
        reasons.append(h("li", {}, sessionLink(session, session, { run }), `: ${reason}`));
    }
    setText(status, tally());
    const due = began + (batch.length / perSecond) * 1000;
    while (place < runs.length && !isStopped && !closed.aborted && performance.now() < due) {
      await sleep(Math.min(due - performance.now(), 100));
    }
  }

  setText(status, "Nothing has been retried yet.");
  return [
    h(
      "p.muted",
      {},
      "The oldest goes first. A call that has had its effect does not run again unasked. Closing this stops it.",
    ),
    h("label.field", {}, "Retries a second", rate),
    bar,
    status,
    h("div.actions", {}, start, stop, follow),
    problem,
    reasons,
  ];
}
