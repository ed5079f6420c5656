// Numbers, times and JSON, to and from text.

export const number = new Intl.NumberFormat("en-US").format;
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const words = (name) => name.replaceAll("_", " ");
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const pretty = (value) => revealed(JSON.stringify(value, null, 2));
export const date = (at) =>
  at ? new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";

export const moment = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** The time of day, with its date unless that is today's. */
export function clock(at) {
  const [time, today] = [new Date(at), new Date()];
  const ofDay = time.toLocaleTimeString([], { hourCycle: "h23" });
  if (time.toDateString() === today.toDateString()) return ofDay;
  return `${time.toLocaleDateString([], { dateStyle: "medium" })}, ${ofDay}`;
}

const UNITS = { d: 86_400, h: 3600, min: 60, s: 1 };

/** The command line's `time_text` gives the same text. A long time has up to `most` units. */
export function duration(ms, most = 2) {
  if (Math.round(ms) < 1000) return `${Math.round(ms)} ms`;
  const tenths = Math.round(ms / 100);
  if (tenths < 600) return `${(tenths / 10).toFixed(1)} s`;
  let left = Math.round(ms / 1000);
  const parts = Object.entries(UNITS)
    .filter(([, seconds]) => seconds <= left)
    .slice(0, most)
    .map(([unit, seconds]) => {
      const count = Math.floor(left / seconds);
      left %= seconds;
      return count && `${count} ${unit}`;
    });
  return parts.filter(Boolean).join(" ");
}

export function ago(at) {
  if (!at) return "";
  const ms = Date.now() - Date.parse(at);
  return ms < 60_000 ? "just now" : `${duration(ms, 1)} ago`;
}

export function tokens(usage) {
  const total = (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);
  const about = usage?.estimated ? "~" : "";
  return total
    ? joined(about + counted(total, "token"), usage.usd != null && about + dollars(usage.usd))
    : "";
}

export function dollars(usd) {
  const digits = usd > 0 && usd < 1 ? { maximumSignificantDigits: 3 } : {};
  return usd.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

export function pairs(object, length) {
  const texts = Object.entries(object).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  return revealed(cut(texts.join(", "), length));
}

export const oneLine = (value, length) =>
  revealed(cut(typeof value === "string" ? value : JSON.stringify(value), length));

// Emoji and some scripts need a joiner or a selector after a letter of their own.
const UNSEEN = /(?!(?<=[^\0-\x7f\p{DI}])(\ufe0f|\u200c|\u200d))[\p{DI}\x7f-\x9f\u2028\u2029]/gu;

/** Escapes the marks that reorder text or cannot be seen, or a person could approve "0042" and read "2400". */
export function revealed(text) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(UNSEEN, (mark) => mark.split("").map(escaped).join(""));
}

/** A whole number past 2^53 keeps its digits, or a person would approve another number than the tool gets. */
export function parse(text) {
  if (!JSON.rawJSON || !/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source }) => (isRounded(value) ? JSON.rawJSON(source) : value));
}
