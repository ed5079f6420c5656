// Web pages on the real client. Each line of input is a command for one, and each line of output is an
// event that its verifier has passed, or the end of a run.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = new Map();
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

async function run({ page, url, headers, thread, add, keep, parameters, replay }) {
  const say = (news) => process.stdout.write(`${JSON.stringify({ page, ...news })}\n`);
  const fetch = replay && (async () => new Response(replay, { headers: { "content-type": "text/event-stream" } }));
  if (!agents.has(page)) agents.set(page, new HttpAgent({ url, threadId: thread, ...(fetch && { fetch }) }));
  const agent = Object.assign(agents.get(page), { url, headers });
  if (keep !== null) agent.setMessages(agent.messages.slice(0, keep));
  agent.addMessages(add);
  let error = null;
  try {
    await agent.runAgent(parameters, { onEvent: ({ event }) => void say({ event }) });
  } catch (thrown) {
    error = thrown.message;
  }
  say({ messages: agent.messages, error, warnings: warnings.splice(0) });
}

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if (command.abort) agents.get(command.page).abortRun();
  else run(command);
}
process.exit();
