// Refuses the clicks and keys that a person cannot have meant for the control that gets them.
//
// - The second click of a double click acts on no button or link, and a held key does not repeat on one.
// - A guarded control that has appeared, moved or changed is `aria-disabled` until it has been still for a moment.
//   The person's own scrolling is no move.
//
// A hint at the pointer says why a click did nothing.

import { h, oncePerFrame } from "./dom.js";

const SETTLE_MS = 500;
// A list that follows its end may scroll a few frames after it has grown.
const FOLLOW_MS = 100;
const AIM_MS = 1500;
const HINT_MS = 4000;
const DOUBLE_TAP = { ms: 350, px: 30 };
const TOO_NEW = "This had only just moved or changed, so nothing was done. Look again, then press it.";
const TWICE = "A double click counts once. Click again if you meant two.";

const states = new WeakMap();
let [press, lastTap, lastMove] = [{}, null, null];

/** Whether the pointer has just moved over `node`. A list then keeps its order. */
export const isAimedAt = (node) => performance.now() - lastMove?.timeStamp < AIM_MS && node.matches(":hover");

/** The guard owns the control's `aria-disabled`. To turn the control off, use `disabled` or `hidden`. */
export function guard(control) {
  control.dataset.guarded = "";
  control.ariaDisabled = true;
  states.set(control, { isNew: true });
  return control;
}

const guarded = () => [...document.querySelectorAll("[data-guarded]")];
const isAt = (box, { clientX: x, clientY: y }) =>
  box?.width > 0 && x >= box.left && x <= box.right && y >= box.top && y <= box.bottom;

/** It changes whenever the page moves the control, and not when the person scrolls. */
function layoutOf(control, box) {
  let [x, y, heights] = [box.x, box.y, 0];
  for (let each = control.parentElement; each; each = each.parentElement) {
    [x, y] = [x + each.scrollLeft, y + each.scrollTop];
    heights += 2 * each.scrollHeight - each.clientHeight;
  }
  return [x, y, box.width, heights].map(Math.round).join();
}

function watch(control) {
  const [state, box] = [states.get(control), control.getBoundingClientRect()];
  const [label, layout] = [box.width ? control.textContent : null, layoutOf(control, box)];
  if (layout !== state.layout) state.laidOutAt = performance.now();
  const isElsewhere = ["x", "y", "width"].some((side) => Math.abs(box[side] - state.box?.[side]) > 2);
  const hasMoved = isElsewhere && performance.now() - state.laidOutAt < FOLLOW_MS;
  const hasChanged = label !== state.label;
  Object.assign(state, { box, label, layout, isNew: state.isNew || hasChanged });
  if (!hasMoved && !hasChanged) return;
  control.ariaDisabled = true;
  clearTimeout(state.timer);
  const settle = () => ([control.ariaDisabled, state.isNew] = [null, false]);
  if (box.width) state.timer = setTimeout(settle, SETTLE_MS);
}

/** The page may have changed since its last frame. A control that was there in both was meant. */
function onPress(event) {
  const control = event.target.closest?.("[data-guarded]");
  const { box, label } = states.get(control) ?? {};
  const wasSeen = isAt(box, event) && label === control.textContent;
  if (control && !wasSeen) watch(control);
  const isUnder = (each) => each.parentElement === event.target && isAt(each.getBoundingClientRect(), event);
  // Not every browser counts taps.
  const isSecondTap =
    event.pointerType === "touch" &&
    event.timeStamp - lastTap?.timeStamp < DOUBLE_TAP.ms &&
    Math.hypot(event.clientX - lastTap.clientX, event.clientY - lastTap.clientY) < DOUBLE_TAP.px;
  lastTap = event;
  press = { isSecondTap, isTooNew: Boolean((control ?? guarded().find(isUnder))?.ariaDisabled) };
}

function onClick(event) {
  const control = event.target.closest?.("button, a[href]");
  if (!event.detail) {
    // A key goes to the focus, wherever that has moved.
    if (control === document.activeElement && states.get(control)?.isNew) refuse(event, TOO_NEW);
  } else if (event.detail > 1 || press.isSecondTap) {
    if (control || press.isTooNew) refuse(event, TWICE);
  } else if (press.isTooNew) refuse(event, TOO_NEW);
}

function onKey(event) {
  const presses = event.key === "Enter" ? "button, a[href], input" : event.key === " " && "button";
  if (event.repeat && presses && event.target.matches(presses)) event.preventDefault();
}

function refuse(event, why) {
  event.preventDefault();
  event.stopPropagation();
  const { x, bottom } = event.target.getBoundingClientRect();
  const [left, top] = event.detail ? [event.clientX, event.clientY] : [x, bottom];
  const hint = h(
    "div.hint",
    { role: "status", popover: "manual", "--x": `${left}px`, "--y": `${top}px` },
    why,
  );
  document.querySelector(".hint")?.remove();
  document.body.append(hint);
  hint.showPopover();
  setTimeout(() => hint.remove(), HINT_MS);
}

const watchAll = oncePerFrame(() => guarded().forEach(watch));
const everything = { subtree: true, childList: true, attributes: true, characterData: true };
new MutationObserver(watchAll).observe(document.documentElement, everything);
for (const name of ["scroll", "load", "toggle", "input"]) document.addEventListener(name, watchAll, true);
addEventListener("resize", watchAll);
addEventListener("pointermove", (event) => (lastMove = event), true);
addEventListener("pointerdown", onPress, true);
addEventListener("click", onClick, true);
addEventListener("keydown", onKey, true);
