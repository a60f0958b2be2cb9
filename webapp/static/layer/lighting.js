/** Showing an answer: the chosen cell, the cells that it read, and its formula. */

import { find, findAll } from "./dom.js";
import { gridsIn, unravel } from "./grid.js";

/**
 * What webapp/layer/explaining.py sends.
 * @typedef {object} Answer
 * @property {string} key
 * @property {number[]} index
 * @property {number | string} value
 * @property {string} html
 * @property {string} text
 * @property {Record<string, number[]>} lit
 * @property {string[]} lines
 * @property {Record<string, number>} writes
 */

/**
 * The grid and the index of a name such as dx[0, 1], if the page has that array.
 * @param {string} cell
 */
export function locate(cell) {
  const grids = gridsIn(find("#passes") ?? new DocumentFragment());
  const named = (/** @type {string} */ name) => grids.find(({ data }) => [data.name, data.key].includes(name.trim()));
  const [, name = "", numbers = ""] = named(cell) ? [cell, cell] : (cell.match(/^(.+)\[([\d,\s]*)\]\s*$/) ?? []);
  const grid = named(name);
  const index = numbers.match(/\d+/g)?.map(Number) ?? [];
  const fits = grid?.data.shape.length === index.length && index.every((i, axis) => i < grid.data.shape[axis]);
  return grid && fits ? { grid, index } : null;
}

/**
 * Ring a cell wherever its array is shown, and light these others in the two passes.
 * @param {string} key
 * @param {number[]} index
 * @param {Record<string, number[]>} lit
 */
export function light(key, index, lit) {
  for (const grid of gridsIn()) {
    const { data, figure } = grid;
    const chosen = key && data.key === key ? grid.squareOf(index) : -1;
    const flat = figure.dataset.role ? [] : (lit[data.key] ?? []);
    const squares = flat.map((each) => grid.squareOf(unravel(each, data.shape))).filter((square) => square >= 0);
    grid.highlight(chosen, squares);
  }
}

/**
 * Pointing at a term of the formula, or tabbing to it, points at its cells.
 * @param {HTMLElement} explanation
 */
export function followPointer(explanation) {
  /** @param {Event} event */
  function point({ type, target }) {
    const term = /over|in/.test(type) && target instanceof Element && (target.closest("tr") ?? target.closest("[data-cell]"));
    const links = term ? [term, ...findAll("[data-cell]", term)] : [];
    const cells = links.map((link) => locate(link.getAttribute("data-cell") ?? ""));
    for (const grid of gridsIn(find("#passes"))) {
      const pointed = cells.flatMap((cell) => (cell?.grid === grid ? [grid.squareOf(cell.index)] : []));
      if (String(pointed) !== String(grid.pointed)) {
        grid.pointed = pointed.filter((square) => square >= 0);
        grid.draw();
      }
    }
  }

  for (const type of ["mouseover", "mouseleave", "focusin", "focusout"]) {
    explanation.addEventListener(type, point);
  }
}
