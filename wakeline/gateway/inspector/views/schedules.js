// What is to start later: schedules, and delayed prompts.

import { get, post, segment, sessionPath } from "../lib/api.js";
import { h, setText } from "../lib/dom.js";
import { cut, joined, moment, number } from "../lib/format.js";
import { firstSessions } from "../lib/paging.js";
import { changed, poll } from "../lib/polling.js";
import { aside, clipped, table, when } from "../lib/table.js";
import { badge, button, confirm, page, problemLine, sessionLink, toast } from "../lib/widgets.js";

const PAGE = 50;
const TEXT_CHARACTERS = 160;

export function schedulesView(signal) {
  let wanted = PAGE;
  const problem = problemLine();
  const showMore = () => {
    wanted += PAGE;
    changed();
  };
  const more = h(
    "div.actions",
    { hidden: true },
    button("Show more", { onclick: showMore }),
    h("span.muted", {}, "Other sessions have delayed prompts too, which may be due earlier."),
  );
  const schedules = table({
    title: "Schedules",
    whenEmpty: "There is none. Declare a Schedule in the app, or add one with `client.schedule`.",
    columns: ["Schedule", "When", "Next", "Last", "Fired", "Status", ""],
    key: (row) => row.name,
    cells: scheduleCells,
  });
  const delayed = table({
    title: "Delayed prompts",
    whenEmpty: "No prompt waits for its time. One that is sent with `at` will show here.",
    columns: ["Due", "Session", "Prompt", ""],
    key: (row) => row.run,
    cells: delayedCells,
    below: more,
  });

  function show([all, { rows, hasMore }]) {
    schedules.show(all);
    delayed.show(rows.sort((a, b) => Date.parse(a.at) - Date.parse(b.at)));
    more.hidden = !hasMore;
    setText(problem, "");
  }

  const read = async () => [await get("v1/schedules"), await firstSessions("v1/delayed", wanted)];
  poll({ read, show, fail: (error) => setText(problem, error.message), ms: 3000, signal });
  return page("Schedules", [problem, schedules.node, delayed.node], { wide: true });
}

function scheduleCells(row) {
  const { name, status, agent, session, run } = row;
  const act = (verb) => post(`v1/schedules/${segment(name)}/${verb}`).finally(changed);
  const [label, verb] = status === "paused" ? ["Resume", "resume"] : ["Pause", "pause"];
  const fire = () =>
    confirm(`Fire ${name} now?`, "Fire it", {
      about: h(
        "p",
        {},
        `Its prompt goes to ${agent} at once, even in a pause or while its last run is open. Its regular times stay.`,
      ),
      look: "primary",
      action: async () => toast(`Fired, in the session ${(await act("fire")).session}.`),
    });
  const others = ["missed", "skipped", "refused"].map((each) => row[each] && `${number(row[each])} ${each}`);
  return [
    [h("b", {}, clipped(name)), aside(clipped(joined(agent, row.source && `${row.source} schedule`)))],
    [h("code", {}, clipped(row.cron)), aside(row.timezone)],
    when(row.next),
    row.last ? sessionLink(session, when(row.last), { run }) : "never",
    [number(row.fired), others.map(aside)],
    [badge(status), row.refusal && h("p.problem", {}, row.refusal)],
    status !== "damaged" &&
      h(
        "div.actions",
        {},
        button(label, { "aria-label": `${label} ${name}`, onclick: () => act(verb) }),
        button("Fire now…", { "aria-label": `Fire ${name} now`, onclick: fire }),
      ),
  ];
}

function delayedCells({ session, run, agent, at, text }) {
  const cancel = () =>
    confirm(`Cancel this prompt of ${session}?`, "Cancel the prompt", {
      about: h("p", {}, `It is due on ${moment(at)}: `, h("q", { dir: "auto" }, text)),
      async action() {
        if (!(await post(sessionPath(session, "runs", run, "cancel"))).run)
          toast("It had run to its end already.");
        changed();
      },
    });
  return [
    when(at),
    [clipped(session, sessionLink(session)), aside(clipped(agent))],
    h("p.reason", { dir: "auto" }, cut(text, TEXT_CHARACTERS)),
    button("Cancel…", { look: "danger", "aria-label": `Cancel ${run} of ${session}`, onclick: cancel }),
  ];
}
