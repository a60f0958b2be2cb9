/** The chosen cell: choosing it, changing it, and the two tabs that look into it. */

import { ask, query, remember } from "./address.js";
import { scrollToLit, showAnswer, showWaiting } from "./arithmetic.js";
import { format, fromJson } from "./colours.js";
import { Latest, find, findAll, messageOf, onClick, paragraph, toast } from "./dom.js";
import { cellName, gridsIn, unravel } from "./grid.js";
import { followPointer, locate } from "./lighting.js";
import { Player } from "./player.js";
import { SlopeView } from "./slope.js";

/** @typedef {import("./grid.js").Pick} Pick */
/** @typedef {import("./lighting.js").Answer} Answer */

const PATIENCE_MS = 150;

export class Inspector {
  #name = find("#cell", HTMLInputElement);
  #value = find("#value", HTMLInputElement);
  #requests = new Latest();
  #slope = new SlopeView();
  #player = new Player(
    this.#requests,
    (write) => this.#showHeadline(write.label.replaceAll(", ", ","), fromJson(write.value), false),
    () => this.#chosen && this.#choose(this.#chosen),
  );
  /** @type {Pick | null} */
  #chosen = null;
  /** @type {Answer | null} */
  answer = null;

  /** @param {import("./settings.js").Go} go */
  constructor(go) {
    this.go = go;
    addEventListener("pick", (event) => {
      const { grid, index } = /** @type {CustomEvent<Pick>} */ (event).detail;
      if (grid.figure.closest("#check")) {
        this.#setTab("slope");
        remember({ tab: "slope" });
      }
      this.#chooseNamed(cellName(grid.data.name, index));
    });
    onClick("cell", (cell) => {
      this.#chooseNamed(cell);
      find("#worked").focus({ preventScroll: true }); // the link itself is about to go
    });
    followPointer(find("#explanation"));
    new ResizeObserver(scrollToLit).observe(find("#loops")); // also when its tab comes back
    this.#followTabs();
    this.#followTyping();
  }

  /** Show what the URL asks for, on a page that has just been drawn. */
  async restore() {
    const asked = query();
    this.#setTab(asked.get("tab") === "slope" ? "slope" : "arithmetic");
    const cell = locate(asked.get("cell") ?? "") ?? locate(find("#heading").dataset.firstCell ?? "");
    find("#inspector").hidden = !cell;
    this.#chosen = cell;
    if (cell && (await this.#explain(cell)) && asked.get("write")) {
      await this.#player.open(asked.get("write") ?? "");
    }
  }

  /** @param {string} name */
  async #chooseNamed(name) {
    const cell = locate(name);
    if (!cell) {
      toast(`This page has no cell ${name}. Write one as it stands under its array, such as x[0,1].`, "problem");
    } else if (cell.grid.squareOf(cell.index) < 0) {
      await this.go(query({ cell: name, slice: null, write: null })); // the server brings its slice
    } else {
      await this.#choose(cell);
    }
  }

  /** @param {Pick} cell */
  async #choose(cell) {
    this.#chosen = cell;
    // Afterwards, since a change of URL keeps the browser busy just when the request should leave.
    if (await this.#explain(cell)) {
      remember({ cell: cellName(cell.grid.data.name, cell.index), write: null });
    }
  }

  /** @param {Pick} cell */
  async #explain({ grid, index }) {
    const signal = this.#requests.next();
    const [{ key, name, direction }, panel] = [grid.data, find("#arithmetic")];
    this.#player.pause();
    panel.ariaBusy = "true";
    // Most answers come at once, and painting twice would only delay them.
    const meanwhile = setTimeout(() => {
      this.#player.rewind(direction);
      this.#showHeadline(cellName(name, index), grid.values[grid.squareOf(index)] ?? NaN, grid.given);
      showWaiting(key, index);
    }, PATIENCE_MS);
    try {
      /** @type {Answer} */
      const answer = await ask("cell", query({ cell: cellName(name, index) }), { signal });
      this.answer = answer;
      this.#showHeadline(cellName(name, index), fromJson(answer.value), grid.given);
      this.#player.rewind(direction, answer.writes);
      showAnswer(answer);
      this.#showSlope();
    } catch (error) {
      if (signal.aborted) {
        return false;
      }
      find("#explanation").replaceChildren(paragraph(messageOf(error), "problem"));
    } finally {
      clearTimeout(meanwhile);
    }
    panel.ariaBusy = "false";
    return true;
  }

  /**
   * @param {string} name
   * @param {number} value
   * @param {boolean} given
   */
  #showHeadline(name, value, given) {
    if (!given || document.activeElement !== this.#value) {
      this.#value.value = format(value, 8);
    }
    this.#name.value = name;
    this.#name.style.width = `${name.length + 1.5}ch`;
    this.#value.readOnly = find("#set").hidden = !given;
  }

  /** An output has no slope of its own, so the first input that it read stands in. */
  #showSlope() {
    if (find("#slope").hidden || !this.#chosen || !this.answer) {
      return;
    }
    const { grid, index } = this.#chosen;
    if (grid.data.gradient) {
      this.#slope.show(cellName(grid.data.name, index));
      return;
    }
    const arrays = new Map(gridsIn(find("#passes")).map(({ data }) => [data.key, data]));
    for (const [key, flat] of Object.entries(this.answer.lit)) {
      const gradient = arrays.get(arrays.get(key)?.gradient ?? "");
      if (gradient) {
        this.#slope.show(cellName(gradient.name, unravel(flat[0], gradient.shape)));
        return;
      }
    }
    this.#slope.refuse("Finite differences nudge an input. Choose a cell of one, or of its gradient.");
  }

  /** @param {string} name */
  #setTab(name) {
    for (const tab of findAll("[role=tab]")) {
      const panel = find(`#${tab.getAttribute("aria-controls")}`);
      panel.hidden = panel.id !== name;
      tab.ariaSelected = String(!panel.hidden);
    }
  }

  #followTabs() {
    const tabs = findAll("[role=tab]");
    for (const [i, tab] of tabs.entries()) {
      tab.addEventListener("click", () => {
        const name = tab.getAttribute("aria-controls") ?? "";
        this.#setTab(name);
        remember({ tab: i ? name : null });
        this.#showSlope();
      });
      tab.addEventListener("keydown", ({ key }) => {
        if (key === "ArrowLeft" || key === "ArrowRight") {
          tabs[1 - i].focus();
          tabs[1 - i].click();
        }
      });
    }
  }

  #followTyping() {
    this.#name.addEventListener("keydown", (event) => {
      if (event.key === "Enter") {
        event.preventDefault();
        this.#chooseNamed(this.#name.value);
      }
    });
    this.#value.addEventListener("focus", () => this.#value.readOnly || this.#value.select());
    // As in a spreadsheet, typing on a cell begins to change it.
    addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
      const typed = /^[-\d.ni]$/i.test(key) && !ctrlKey && !metaKey;
      if (typed && target === this.#chosen?.grid.canvas && this.#chosen.grid.given) {
        this.#value.readOnly = false; // the server's answer may still be on its way
        this.#value.focus();
      }
    });
    find("#chosen").addEventListener("submit", async (event) => {
      event.preventDefault();
      if (!this.#chosen || this.#value.readOnly) {
        return;
      }
      const cell = cellName(this.#chosen.grid.data.name, this.#chosen.index);
      const edited = query({ edit: null, cell });
      for (const edit of [...query().getAll("edit").filter((old) => !old.startsWith(`${cell}=`)), `${cell}=${this.#value.value}`]) {
        edited.append("edit", edit);
      }
      if (await this.go(edited, "only if it works")) {
        this.#chosen?.grid.canvas.focus();
      }
    });
  }
}
