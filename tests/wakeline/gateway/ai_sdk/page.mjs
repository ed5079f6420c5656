// Web pages on the real SDK, with its default transport. Each line of input is a call on one page's chat. Each
// line of output is the chat's state: after a change, or with `done` once the call and all it set off are over.
import { createInterface } from "node:readline";
import * as seven from "ai";
import * as six from "ai-6";

const pages = new Map();

function open({ page, sdk, api, headers, id, messages, body, tools }) {
  const ai = sdk === 6 ? six : seven;
  const seen = { calls: [], data: [], finishes: [], posts: [] };
  const say = (done) => {
    const news = { page, done, messages: state.messages, error: state.error?.message ?? null, ...seen };
    process.stdout.write(`${JSON.stringify(news)}\n`);
  };
  // The state that the SDK's framework packages give it, less their rendering.
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    replaceMessage(at, message) {
      state.messages = state.messages.toSpliced(at, 1, structuredClone(message));
      say(false);
    },
    snapshot: structuredClone,
  };
  async function noting(url, request) {
    const sent = request.body && JSON.parse(request.body);
    if (sent) seen.posts.push(sent);
    return sent?.replay ? new Response(sent.replay) : fetch(url, request);
  }
  const chat = new (class extends ai.AbstractChat {})({
    id,
    state,
    transport: new ai.DefaultChatTransport({ api, headers, body, fetch: noting }),
    sendAutomaticallyWhen: (all) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(all) || ai.lastAssistantMessageIsCompleteWithToolCalls(all),
    onData: (part) => seen.data.push(structuredClone(part)),
    onFinish: ({ finishReason }) => seen.finishes.push(finishReason ?? null),
    onToolCall({ toolCall: { toolName: tool, toolCallId } }) {
      seen.calls.push(tool);
      if (tool in tools) chat.addToolOutput({ tool, toolCallId, output: tools[tool] });
    },
  });
  return { ai, chat, say };
}

async function run({ page, method, argument, options }) {
  const { ai, chat, say } = pages.get(page);
  if (method === "stop") return chat.stop();
  if (method === "validate") await ai.validateUIMessages({ messages: chat.messages }).catch((error) => (chat.state.error = error));
  else await chat[method](argument ?? undefined, options);
  // An automatic request is set off by promises alone, so it has begun by the next turn of the loop.
  do await new Promise((resolve) => setTimeout(resolve, 2));
  while (["submitted", "streaming"].includes(chat.status));
  say(true);
}

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if (command.method) run(command);
  else pages.set(command.page, open(command));
}
process.exit();
