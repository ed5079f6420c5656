// Where in a run's width a time lies.

const LONG_WAIT = 0.1;
const ROOM_AHEAD_MS = 1500;
const WAITS = new Set(["person", "wait", "mark"]);

/** From a time, or null for now, to a share of the width. Long waits are drawn short, or nothing else would show. */
export function timeScale(run, rows, now) {
  const latest = rows.reduce((most, row) => Math.max(most, row.to ?? row.from), run.to ?? run.from);
  const isOpen = run.to === null || rows.some((row) => row.to === null);
  const end = isOpen ? Math.max(now, latest) : latest;
  const gaps = gapsIn(rows, run.from, end);
  const worked = gaps.reduce((rest, gap) => rest - (gap.to - gap.from), end - run.from);
  const long = Math.max(worked * LONG_WAIT, 1);
  const cuts = [{ from: run.from, to: run.from, before: 0, cut: 0 }];
  for (const { from, to } of gaps.filter((gap) => gap.to - gap.from > long)) {
    const cut = to - from - long * (1 + Math.log10((to - from) / long));
    cuts.push({ from, to, before: cuts.at(-1).before + cuts.at(-1).cut, cut });
  }

  function drawn(at) {
    let [low, high] = [0, cuts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (cuts[middle].from <= at) low = middle;
      else high = middle;
    }
    const { from, to, before, cut } = cuts[low];
    return at - run.from - before - (at >= to ? cut : (cut * (at - from)) / (to - from || 1));
  }

  const elapsed = Math.max(end - run.from, 1);
  const whole = Math.max(drawn(end), 1) * (run.to === null ? 1.03 + ROOM_AHEAD_MS / elapsed : 1);
  return (at) => Math.max(drawn(at ?? end) / whole, 0);
}

/** The stretches in which nothing worked. A delegate whose call has waited is taken to have waited throughout. */
function gapsIn(rows, start, end) {
  const waiting = new Set(rows.filter((row) => row.child && WAITS.has(row.kind)).map((row) => row.child));
  const works = (row) =>
    row.status === "retrying" || !(WAITS.has(row.kind) || row.status === "waiting" || waiting.has(row.child));
  const spans = rows
    .filter(works)
    .map((row) => (row.to === null ? [row.from, end] : [row.to - row.duration_ms, row.to]))
    .sort(([a], [b]) => a - b);
  const gaps = [];
  let reached = start;
  for (const [from, to] of [...spans, [end, end]]) {
    if (from > reached) gaps.push({ from: reached, to: from });
    reached = Math.max(reached, to);
  }
  return gaps;
}
