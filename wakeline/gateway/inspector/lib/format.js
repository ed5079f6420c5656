// Numbers, times and JSON, to and from text.

export const number = (value) => value.toLocaleString("en-US");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const words = (name) => name.replaceAll("_", " ");
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const pretty = (value) => inOrder(JSON.stringify(value, null, 2));
export const clock = (at) => new Date(at).toLocaleTimeString([], { hour12: false });
export const date = (at) =>
  at ? new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";

export const moment = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 86_400_000 ? `${Math.floor(ms / 3_600_000)} h` : `${Math.floor(ms / 86_400_000)} d`;
}

export function ago(at) {
  if (!at) return "";
  const ms = Date.now() - Date.parse(at);
  return ms < 60_000 ? "just now" : `${duration(ms)} ago`;
}

export function tokens(usage) {
  const total = (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);
  const about = usage?.estimated ? "~" : "";
  return total ? joined(about + counted(total, "token"), usage.usd != null && about + dollars(usage.usd)) : "";
}

export function dollars(usd) {
  const digits = usd > 0 && usd < 1 ? { maximumSignificantDigits: 3 } : {};
  return usd.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

export function pairs(object, length) {
  const texts = Object.entries(object).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  return inOrder(cut(texts.join(", "), length));
}

export const oneLine = (value, length) =>
  inOrder(cut(typeof value === "string" ? value : JSON.stringify(value), length));

/** Escapes the marks that reorder text, or a person could approve "0042" and read "2400". */
function inOrder(json) {
  const escaped = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(/\p{Bidi_Control}/gu, escaped);
}

/** A whole number past 2^53 keeps its digits, or a person would approve another number than the tool gets. */
export function parse(text) {
  if (!JSON.rawJSON || !/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source }) => (isRounded(value) ? JSON.rawJSON(source) : value));
}
