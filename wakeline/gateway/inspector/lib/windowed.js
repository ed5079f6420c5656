// A list that has at most `size` of its rows in the page, however many there are.

import { h, reconcile, setText } from "./dom.js";
import { number } from "./format.js";
import { button } from "./widgets.js";

const NEAR_PX = 60;

/**
 * It shows the last rows, unless the person has paged away. With `sticks`, it also scrolls along,
 * and keeps the rows of a person who has scrolled up, until twice as many are shown.
 */
export function windowed(tag, { size = 100, sticks = false, onDraw, ...drawing }) {
  let [rows, pinned, isAtEnd, drawnFrom] = [[], null, true, 0];
  const lastStart = () => Math.max(rows.length - size, 0);
  const start = () => Math.min(pinned ?? Infinity, lastStart());
  const pager = (label, to) => button(label, { look: "link", onclick: () => move(to()) });
  const earlier = pager("", () => drawnFrom - size / 2);
  const later = pager("", () => drawnFrom + list.childElementCount - size / 2);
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
    const isRead = sticks && !isAtEnd && pinned === null && drawnFrom < lastStart();
    const first = (drawnFrom = isRead ? drawnFrom : start());
    const end = Math.min(first + (isRead ? 2 * size : size), rows.length);
    reconcile(list, rows.slice(first, end), drawing);
    onDraw?.();
    above.hidden = first === 0;
    below.hidden = end === rows.length;
    setText(earlier, `${number(first)} earlier`);
    setText(later, `${number(rows.length - end)} later`);
  }

  function move(to) {
    const isUp = to < drawnFrom;
    const anchor = isUp ? list.firstChild : list.lastChild;
    const top = anchor.getBoundingClientRect().top;
    [pinned, isAtEnd] = [to >= lastStart() ? null : Math.max(to, 0), false];
    drawnFrom = start();
    draw();
    const scroller = node.closest(".scroller, .content");
    if (anchor.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - top;
    else (isUp ? list.firstChild : list.lastChild).scrollIntoView({ block: "center" });
    if ((isUp ? above : below).hidden) list.focus({ preventScroll: true });
  }

  const isAimedAt = () => list.querySelector(".decision:not(.settled):hover");
  const stick = () => isAtEnd && pinned === null && !isAimedAt() && (node.scrollTop = node.scrollHeight);
  if (sticks) {
    let lastTop = 0;
    node.addEventListener("scroll", () => {
      const isNear = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_PX;
      isAtEnd = (isNear && below.hidden) || (isAtEnd && node.scrollTop >= lastTop);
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
      const wasNear =
        sticks &&
        hasGrown &&
        below.hidden &&
        node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_PX;
      rows = all;
      isAtEnd ||= wasNear;
      draw();
      if (sticks) stick();
    },
    reveal(row) {
      const place = rows.indexOf(row);
      if (place < 0) return;
      [pinned, isAtEnd] = [place >= lastStart() ? null : Math.max(place - size / 2, 0), false];
      drawnFrom = start();
      draw();
      list.children[place - drawnFrom].scrollIntoView({ block: "center" });
    },
    toEnd() {
      [pinned, isAtEnd] = [null, true];
    },
  };
}
