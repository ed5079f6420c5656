// A list that has at most `size` of its rows in the page, however many there are.

import { h, reconcile, setText } from "./dom.js";
import { number } from "./format.js";
import { button } from "./widgets.js";

const NEAR_PX = 60;

/** It shows the last rows, unless the person has paged away. With `sticks`, it also scrolls along. */
export function windowed(tag, { size = 100, sticks = false, onDraw, ...drawing }) {
  let [rows, pinned, isAtEnd] = [[], null, true];
  const lastStart = () => Math.max(rows.length - size, 0);
  const start = () => Math.min(pinned ?? Infinity, lastStart());
  const pager = (label, to) => button(label, { look: "link", onclick: () => move(to()) });
  const earlier = pager("", () => start() - size / 2);
  const later = pager("", () => start() + size / 2);
  const above = h(
    "div.pager",
    { hidden: true },
    earlier,
    pager("First", () => 0),
  );
  const below = h("div.pager", { hidden: true }, later, pager("Latest", lastStart));
  const list = h(tag, { tabindex: -1 });
  const node = h(sticks ? "div.scroller" : "div", {}, above, list, below);

  function draw() {
    const first = start();
    reconcile(list, rows.slice(first, first + size), drawing);
    onDraw?.();
    above.hidden = first === 0;
    below.hidden = first === lastStart();
    setText(earlier, `${number(first)} earlier`);
    setText(later, `${number(lastStart() - first)} later`);
  }

  function move(to) {
    const isUp = to < start();
    const anchor = isUp ? list.firstChild : list.lastChild;
    const top = anchor.getBoundingClientRect().top;
    [pinned, isAtEnd] = [to >= lastStart() ? null : Math.max(to, 0), false];
    draw();
    const scroller = node.closest(".scroller, .content");
    if (anchor.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - top;
    else (isUp ? list.firstChild : list.lastChild).scrollIntoView({ block: "center" });
    if ((isUp ? above : below).hidden) list.focus({ preventScroll: true });
  }

  const stick = () => isAtEnd && pinned === null && (node.scrollTop = node.scrollHeight);
  if (sticks) {
    let lastTop = 0;
    node.addEventListener("scroll", () => {
      const isNear = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_PX;
      isAtEnd = isNear || (isAtEnd && node.scrollTop >= lastTop);
      lastTop = node.scrollTop;
    });
    // What a person opens must not scroll away under the pointer.
    list.addEventListener("click", ({ target }) => target.closest("summary") && (isAtEnd = false));
    const observer = new ResizeObserver(stick);
    [node, list].forEach((each) => observer.observe(each));
  }

  return {
    node,
    show(all) {
      const hasGrown = all.length !== rows.length;
      const wasNear = sticks && hasGrown && node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_PX;
      rows = all;
      draw();
      isAtEnd ||= wasNear;
      if (sticks) stick();
    },
    toEnd() {
      [pinned, isAtEnd] = [null, true];
    },
  };
}
