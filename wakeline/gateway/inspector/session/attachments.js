// The images and files that go with a message: picked, pasted or dropped.

import { post } from "../lib/api.js";
import { h, reconcile } from "../lib/dom.js";
import { counted, oneLine } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, toast } from "../lib/widgets.js";

// The gateway has the real limit. This one keeps the tab from reading a film.
const MOST_BYTES = 64 << 20;

/** `held` is the list of files, which outlasts the view. */
export function attachments(held) {
  const list = h("div.attachments", {});
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: picked });
  const attach = button("Attach images or files", {
    look: "quiet",
    symbol: "clip",
    iconOnly: true,
    onclick: () => input.click(),
  });
  const draw = () => reconcile(list, held, { key: (each) => each, stamp: () => 0, draw: chip });

  function picked() {
    add(input.files);
    input.value = "";
  }

  function add(files) {
    for (const file of files) {
      const entry = { file, block: blockOf(file) };
      entry.block.catch((error) => {
        remove([entry]);
        toast(error.message);
      });
      held.push(entry);
    }
    draw();
  }

  function remove(entries) {
    held.splice(0, Infinity, ...held.filter((each) => !entries.includes(each)));
    draw();
  }

  function chip(entry) {
    const name = oneLine(entry.file.name, 80);
    const drop = button(`Remove ${name}`, {
      look: "quiet.small",
      symbol: "close",
      iconOnly: true,
      onclick: () => remove([entry]),
    });
    return h(
      "span.chip",
      { title: counted(entry.file.size, "byte") },
      icon("file"),
      h("span.gist", {}, name),
      drop,
    );
  }

  function takeFrom(node) {
    const take = (event, { files, types }) => {
      // Cells that are copied from a spreadsheet come as a picture too.
      if (!files.length || (event.type === "paste" && types.includes("text/plain"))) return;
      event.preventDefault();
      add(files);
    };
    node.addEventListener("paste", (event) => take(event, event.clipboardData));
    node.addEventListener("drop", (event) => take(event, event.dataTransfer));
    node.addEventListener(
      "dragover",
      (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
    );
  }

  draw();
  return {
    list,
    picker: [attach, input],
    remove,
    takeFrom,
    blocks: (entries) => Promise.all(entries.map((each) => each.block)),
  };
}

async function blockOf(file) {
  try {
    if (file.size > MOST_BYTES) throw new Error("It is too large for a prompt.");
    const url = await new Promise((resolve, reject) => {
      const reader = Object.assign(new FileReader(), {
        onload: () => resolve(reader.result),
        onerror: () => reject(reader.error),
      });
      reader.readAsDataURL(file);
    });
    return await post("inspector/data/attachments", { name: file.name, data: url.split(",")[1] ?? "" });
  } catch (error) {
    throw new Error(`${oneLine(file.name, 80)} was not attached. ${error.message}`);
  }
}
