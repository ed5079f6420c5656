// Line icons on a grid of 16.

const SVG = "http://www.w3.org/2000/svg";
const PATHS = {
  approvals: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  bin: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.7 9h6.6l.7-9",
  branch: "M5 2v12M5 11c0-4 6-2 6-7V3M9 4.5l2-2 2 2",
  check: "M3 8.5l3.5 3.5L13 4.5",
  child: "M4 2.5V10h9M10 7l3 3-3 3",
  clip: "M13 7.5l-5 5a3.2 3.2 0 0 1-4.5-4.5l5-5a2.1 2.1 0 0 1 3 3l-5 5A1.1 1.1 0 0 1 5 9.5L9.5 5",
  clock: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M8 5v3l2 1.5",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  file: "M3.5 2h6l3 3v9h-9zM9 2v3.5h3.5",
  lock: "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
  mark: "M8 3l5 5-5 5-5-5z",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  model: "M8 2q.8 5.2 6 6q-5.2.8-6 6q-.8-5.2-6-6q5.2-.8 6-6z",
  next: "M6 3.5L10.5 8 6 12.5",
  person: "M8 8a2.7 2.7 0 1 0 0-5.4A2.7 2.7 0 0 0 8 8zM3 13.5c.8-4.4 9.2-4.4 10 0",
  plus: "M8 3v10M3 8h10",
  pool: "M2.5 3h11v4h-11zM2.5 9h11v4h-11zM5 5h.1M5 11h.1",
  previous: "M10 3.5L5.5 8l4.5 4.5",
  retry: "M13.2 9.5a5.4 5.4 0 1 1-.9-4.8L13.5 6M13.5 2.5V6H10",
  runs: "M2.5 4h.1M2.5 8h.1M2.5 12h.1M5.5 4h8M5.5 8h8M5.5 12h8",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4 4h8v8H4z",
  theme: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11v11M8 5.5h4.5M8 8h5.5M8 10.5h4.5",
  tool: "M3 4l4 4-4 4M8.5 12H13",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.setAttribute("class", "icon");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
