// Light or dark: the system's choice, until the person makes another.

import { button } from "./widgets.js";

const KEY = "wakeline.theme";

export function themeButton() {
  const root = document.documentElement.style;
  root.colorScheme = localStorage.getItem(KEY) ?? "";
  const flip = () => {
    const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    root.colorScheme = root.colorScheme === opposite ? "" : opposite;
    localStorage.setItem(KEY, root.colorScheme);
  };
  return button("Switch light and dark", { look: "quiet", symbol: "theme", iconOnly: true, onclick: flip });
}
