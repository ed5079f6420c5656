// A run's steps, each with a bar. A workflow's are grouped, and a long run's can be searched.

import { fill, h, reconcile, setText } from "../lib/dom.js";
import { clock, counted, duration, joined, moment, number, tokens } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { overview } from "./overview.js";
import { showRequest } from "./request.js";
import { timeScale } from "./time-scale.js";
import { badge, button, sessionHref } from "../lib/widgets.js";
import { windowed } from "../lib/windowed.js";

const [PAGE, GROUP_PAGE] = [100, 20];
const LONG_RUN = 40;
const SMALL_GROUP = 10;
const UNSAID = new Set(["ok", "running", "noted", "interrupted", "waited"]);

export function stepList(session, server, isLeft, redraw) {
  let [status, place] = [null, null];
  const [drawn, opened] = [new WeakMap(), new Map()];
  const hint = "Find steps by name, status or error";
  const search = h("input", { type: "search", placeholder: hint, "aria-label": hint, oninput: narrow });
  const [chart, filters] = [
    overview(),
    h("div.statuses", { role: "group", "aria-label": "Steps by status" }),
  ];
  const finder = h("div.finder", {}, chart.node, filters, search);
  const all = list("div.waterfall", PAGE);
  const nothing = h("p.muted", { hidden: true }, "No step fits.");

  function narrow() {
    all.toEnd();
    redraw();
  }

  /** A list that has more than one page fits the bars that it shows to its width. */
  function list(tag, size) {
    let [lines, onPage] = [[], []];
    const pages = windowed(tag, {
      size,
      key: (line) => line.key,
      stamp: (line) => (line.rows ? 0 : line),
      draw: (line) => (line.rows ? groupNode(line) : stepNode(line, session)),
      patch(node, line) {
        onPage.push([node.firstChild, line]);
        if (line.rows) drawn.get(node)(line);
        else tell(node, line);
      },
      onDraw() {
        const spans = onPage.map(([, line]) => [place(line.from), place(line.to)]);
        const [from, to] =
          lines.length > size ? [Math.min(...spans.flat()), Math.max(...spans.flat())] : [0, 1];
        onPage.splice(0).forEach(([node], at) => {
          const [start, end] = spans[at].map((each) => (each - from) / (to - from || 1));
          node.style.setProperty("--from", start);
          node.style.setProperty("--to", end);
        });
      },
    });
    return { ...pages, show: (given) => pages.show((lines = given)) };
  }

  /** Writes what changes while the row does not. */
  function tell(node, row) {
    node.classList.toggle("left", isLeft(row.seq));
    setText(node.querySelector(".took"), row.kind === "mark" ? "" : server.took(row));
    if (!row.until) return;
    const rest = server.now() && Date.parse(row.until) - server.now();
    const when = `${row.status === "retrying" ? "Next try at" : "Until"} ${clock(row.until)}`;
    setText(node.querySelector(".until"), rest > 0 ? `${when}, in ${duration(rest)}` : when);
  }

  function groupNode({ key, rows }) {
    if (!opened.has(key)) opened.set(key, rows.length <= SMALL_GROUP);
    const [size, counts, took] = [h("small", {}), h("span.statuses", {}), h("span.took", {})];
    const members = list("div.members", GROUP_PAGE);
    const toggle = () => opened.set(key, !opened.get(key)) && redraw();
    const label = h("span.label", {}, icon("next"), h("span", {}, key, " ", size));
    const track = h("span.track", {}, h("span.span", {}));
    const head = h("button.step.group", { type: "button", onclick: toggle }, label, track, took, counts);
    const node = h("div", {}, head, members.node);
    drawn.set(node, (group) => {
      const isOpen = opened.get(key);
      [head.ariaExpanded, members.node.hidden] = [isOpen, !isOpen];
      head.dataset.status = group.to === null ? "running" : group.rows.every(isOk) ? "ok" : "mixed";
      setText(size, counted(group.rows.length, "step"));
      setText(took, server.took({ ...group, duration_ms: group.to - group.from }));
      showCounts(counts, group.rows, (each) => badge(each));
      members.show(isOpen ? group.rows : []);
    });
    return node;
  }

  function filter(name) {
    function onclick() {
      status = status === name ? null : name;
      narrow();
    }
    return button("", { look: "badge", "data-status": name, onclick });
  }

  function show(run) {
    // A branch's steps are on its card, until they become the run's own.
    const rows = [...run.rows.values()].filter((row) => !row.branch || run.branches.get(row.branch)?.adopted);
    place = timeScale(run, rows, server.now());
    finder.hidden = rows.length <= LONG_RUN;
    if (!finder.hidden) {
      chart.show(rows, place);
      showCounts(filters, rows, filter, status);
      for (const each of filters.children) each.ariaPressed = each.dataset.status === status;
    }
    const text = search.value.trim().toLowerCase();
    const has = (row) => joined(nameOf(row), row.status, row.note, row.message).toLowerCase().includes(text);
    const fits = (row) => (!status || row.status === status) && (!text || has(row));
    const lines = status || text ? rows.filter(fits) : grouped(rows);
    nothing.hidden = Boolean(lines.length || !rows.length);
    all.show(lines);
  }

  function reset() {
    [status, search.value] = [null, ""];
    opened.clear();
    all.show([]);
    all.toEnd();
  }

  return { node: h("div.step-list", {}, finder, all.node, nothing), show, reset };
}

/** A `map` is always a group. The steps of a loop are one once they are many. */
function grouped(rows) {
  const groups = Map.groupBy(rows, (row) => row.group);
  return rows.flatMap((row) => {
    const members = groups.get(row.group);
    if (!row.group || !(row.label.includes("[") || members.length > GROUP_PAGE)) return row;
    if (row !== members[0]) return [];
    const to = members.reduce((last, { to }) => last && to && Math.max(last, to), row.to);
    return { key: row.group, rows: members, from: row.from, to };
  });
}

/** `kept` is shown even if no row has that status. */
function showCounts(parent, rows, draw, kept) {
  const counts = new Map(kept ? [[kept, 0]] : []);
  for (const { status } of rows) counts.set(status, (counts.get(status) ?? 0) + 1);
  reconcile(parent, [...counts.keys()].sort(), {
    key: (status) => status,
    draw,
    patch: (node, status) => setText(node, `${number(counts.get(status))} ${status}`),
  });
}

const isOk = (row) => row.status === "ok";
const nameOf = (row) => (row.type === "branch" ? `${row.id} ${row.purpose}` : row.label);

function stepNode(row, session) {
  const { kind = "branch", status, child, message } = row;
  const symbol = kind === "wait" ? "clock" : kind;
  const about = { "data-status": status, "data-symbol": symbol, title: moment(row.started) };
  let step = h("div.step", about);
  if (kind === "model") {
    const onclick = () => showRequest(session, row.seq);
    step = h("button.step", { ...about, type: "button", onclick, "aria-description": "Shows the request" });
  } else if (child) step = h("a.step", { ...about, href: sessionHref(child, { run: row.child_run }) });
  const spent = kind !== "branch" && tokens(row.usage);
  const note = joined(row.branch && `from ${row.branch}`, row.note, !UNSAID.has(status) && status, spent);
  const name = nameOf(row)
    .split(/(?<=\/)/)
    .map((part) => [part, h("wbr", {})]);
  fill(
    step,
    h("span.label", {}, icon(symbol), h("span", {}, name, " ", h("small", {}, note))),
    h(
      "span.track",
      {},
      h(kind === "mark" ? "span.point" : row.to === null ? "span.span.open" : "span.span", {}),
    ),
    h("span.took", {}),
  );
  return h(
    "div.line",
    { "data-status": status },
    step,
    row.until && h("p.until", {}),
    message && kind !== "branch" && h("p.text.why", {}, message),
  );
}
