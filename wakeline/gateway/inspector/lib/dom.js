// Builds and updates elements. A string always becomes a text node, never markup.

/** `h("p.note", { title }, "text", child)`. Falsy children are left out, so give numbers as strings. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Leaves the same text alone, or a live region would say it again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawnIn = new WeakMap();
const CONTROLS = "a[href], button, summary";
const OPEN_DECISION = ".decision:not(.settled)";
const DECIDED = ".decision, [data-held]";

/** Shows a node for each row, and draws anew only those whose `stamp` has changed. `patch` gets each. */
export function reconcile(parent, rows, { key, stamp = JSON.stringify, draw, patch }) {
  const [before, after] = [drawnIn.get(parent) ?? new Map(), new Map()];
  const focused = document.activeElement;
  let heir = parent.contains(focused) ? parent : null;
  // While a person may be aiming at a decision, a row that has had one does not shrink.
  // Nor does the list, which would scroll if it is at its end.
  const isAimedAt =
    parent.querySelector(OPEN_DECISION) || (parent.querySelector(DECIDED) && parent.matches(":hover"));
  if (isAimedAt) keepHeight(parent, parent);
  else parent.removeAttribute("data-held");
  for (const row of rows) {
    const [name, now] = [key(row), stamp(row)];
    const old = before.get(name);
    const node = old && old.stamp === now ? old.node : draw(row);
    if (isAimedAt && old && node !== old.node) keepHeight(old.node, node);
    else if (!isAimedAt) node.removeAttribute("data-held");
    patch?.(node, row);
    if (old?.node.contains(focused)) heir = node;
    after.set(name, { node, stamp: now });
  }
  for (const [name, { node }] of before) if (after.get(name)?.node !== node) node.remove();
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawnIn.set(parent, after);
  if (heir && document.activeElement !== focused) keepFocus(focused, heir, heir !== parent);
}

function keepHeight(old, node) {
  if (!old.matches("[data-held], :has(.decision)")) return;
  node.style.setProperty("--held", `${old.getBoundingClientRect().height}px`);
  node.dataset.held = "";
}

/** Only the same row's control may inherit the focus: Enter must not land on another call's Approve. */
function keepFocus(focused, heir, isSameRow) {
  const controls = isSameRow ? [...heir.querySelectorAll(CONTROLS)] : [];
  const isTwin = (each) => each.tagName === focused.tagName && each.className === focused.className;
  const twins = controls.filter(isTwin);
  const twin = twins.length === 1 ? twins[0] : twins.find((each) => each.textContent === focused.textContent);
  const target = focused.isConnected ? focused : (twin ?? heir);
  if (target === heir && !heir.matches(CONTROLS)) heir.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** However often the result is called, `draw` runs once a frame. */
export function oncePerFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}
