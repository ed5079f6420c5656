// The sentences for the events that the chat tells of in passing.

import { clock, pairs, words } from "../lib/format.js";

/** By type: from an event, and any text that the gateway has for it, to a status, a text and a session to link. */
export const NOTES = {
  context_compacted: (event) => [
    "idle",
    `The model now gets a summary in the place of ${event.message_count} older messages.\n${event.summary}`,
  ],
  handed_off: (event) => ["idle", `${event.previous} handed the run to ${event.agent}.`],
  hook_acted: (event) => [
    "idle",
    `The hook ${event.hook} ${event.action}: ${event.description}` +
      (event.worker ? ` (${event.call ?? event.run} on worker ${event.worker})` : ""),
  ],
  image_withheld: () => [
    "unknown",
    "The provider refused an image or a file, so requests have a note in its place.",
  ],
  plan_made: (event) => [
    "idle",
    ["Plan:", ...event.steps.map((step, at) => `${at + 1}. ${step}`)].join("\n"),
  ],
  reasoning_deferred: ({ account, reason, ahead = 0 }) => [
    "idle",
    `A model call joined the queue for ${account} (${words(reason)}), with ${ahead} ahead.`,
  ],
  reasoning_failed: (event) => [
    "unknown",
    `A model call failed (${words(event.kind)}). ${event.message.replace(/\.?$/, ".")}${whatFollows(event)}`,
  ],
  repair_tried: (_, repair) => ["unknown", `The request is sent again ${repair}.`],
  run_taken_over: () => ["unknown", "The worker was lost, and another took the run over."],
  session_forked: (event) => [
    "unknown",
    `Tools run afresh here, so a payment can be made a second time. Forked at event ${event.source_seq} of `,
    event.source,
  ],
  session_rewound: ({ to, retried, records = [] }) => [
    "idle",
    [
      `The conversation went back to ${to ? `event ${to}` : "its start"}${retried ? `, to retry ${retried}` : ""}.`,
      ...records
        .filter((each) => each.outcome !== "error")
        .map(
          ({ tool, outcome, arguments: given }) =>
            `${outcome === "ok" ? "This stands" : "This may stand"}: ${tool} ${pairs(given, 200)}`,
        ),
    ].join("\n"),
  ],
  state_changed: (event) => ["idle", `The state moved from ${event.previous} to ${event.state}.`],
  tool_reported_late: (event) => ["unknown", `${event.tool} reported its outcome late: ${event.outcome}.`],
  workflow_cancelled: (event) => [
    "unknown",
    `The workflow is told of the ${event.reason}, and may undo its steps.`,
  ],
};

function whatFollows({ fallback, retry_at, retry_until }) {
  if (fallback) return ` ${fallback} is asked instead.`;
  if (!retry_at) return "";
  const until = retry_until ? `; the run keeps trying until ${clock(retry_until)}` : "";
  return ` It is tried again at ${clock(retry_at)}${until}.`;
}
