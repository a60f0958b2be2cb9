/** Sharing a row's width among its arrays, so that each has squares as large as can be. */

import { find, findAll } from "./dom.js";
import { gridsIn } from "./grid.js";
import { MARGIN, ROOMY } from "./painting.js";
import { tile } from "./tiling.js";

/** @typedef {import("./grid.js").Grid} Grid */

const GAP = 8; // as in arrays.css
const ARROW = 24;
const NARROWEST = 56; // of a figure, for the sake of its caption
const TRIMMINGS = 95; // the height of a pass's heading, captions and scales
const [LOWEST, HIGHEST] = [132, 360]; // of the arrays in a pass

const widths = new WeakMap();
const observer = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (widths.get(target) !== target.clientWidth) {
      requestAnimationFrame(() => arrange(/** @type {HTMLElement} */ (target)));
    }
  }
});

/**
 * Draw the rows of a part of the page, and again whenever their width changes.
 * @param {ParentNode} root
 */
export function drawRows(root) {
  for (const row of findAll(".arrays[data-height]", root)) {
    arrange(row);
    observer.observe(row);
  }
}

/** @param {HTMLElement} row */
function arrange(row) {
  widths.set(row, row.clientWidth);
  const grids = gridsIn(row);
  if (!row.clientWidth) {
    return; // it is folded away
  }
  const under = findAll(`[data-under="${row.id}"] > .array`);
  gridsIn(find(`[data-under="${row.id}"]`) ?? row); // their scales count towards the widths
  const least = grids.map((grid, i) => Math.max(captionWidth(grid.figure), captionWidth(under[i]), NARROWEST));
  const height = Number(row.dataset.height) || heightToFill();
  const tilings = share(grids, least, row.clientWidth - (row.querySelector(".arrow") ? ARROW + GAP : 0), height);
  for (const [i, grid] of grids.entries()) {
    grid.resize(tilings[i]);
    /** @type {import("./grid.js").Figure | undefined} */
    const gradient = under[i];
    for (const figure of gradient ? [grid.figure, gradient] : [grid.figure]) {
      figure.style.width = `${Math.max(Math.ceil(tilings[i].width) + 2 * MARGIN, least[i])}px`;
    }
    gradient?.grid?.resize(tilings[i]);
  }
}

/** The height at which both passes just fit on the first screen, and the saved arrays if they can. */
function heightToFill() {
  const passes = find("#passes");
  const room = innerHeight - passes.offsetTop;
  const third = room / 3 - TRIMMINGS;
  const legible = (/** @type {Grid} */ grid) => tile(grid.data.extent, passes.clientWidth / 2, third).cell >= 1.25 * ROOMY;
  if (find("#saved") && gridsIn(passes).every(legible)) {
    return third;
  }
  const half = room / 2 - TRIMMINGS - (find(".slice", HTMLElement, passes)?.offsetHeight ?? 0);
  return Math.min(Math.max(half, LOWEST), HIGHEST);
}

/**
 * Of its widest word.
 * @param {HTMLElement | undefined} figure
 */
function captionWidth(figure) {
  const parts = figure ? findAll("figcaption > *, .slice, .scale", figure) : [];
  return Math.max(0, ...parts.map((part) => Math.ceil(part.getBoundingClientRect().width)));
}

/**
 * An array with more cells gets more width, up to a point: a picture needs no numbers in its squares.
 * If some array would lose its numbers, or most of its size, the row takes another line.
 * @param {Grid[]} grids
 * @param {number[]} least
 * @param {number} width
 * @param {number} height
 */
function share(grids, least, width, height) {
  const shares = grids.map((grid) => Math.min(Math.max(grid.values.length, 1) / 100, 1) ** 0.42);
  const tiled = (/** @type {number} */ most) =>
    grids.map((grid, i) => tile(grid.data.extent, Math.min(Math.max(most * shares[i], least[i]), width) - 2 * MARGIN, height));
  const free = tiled(Infinity);
  for (let lines = 1; lines < grids.length; lines++) {
    for (let most = 3 * width; most >= NARROWEST; most *= 0.97) {
      const tilings = tiled(most);
      const needed = tilings.map((tiling, i) => Math.max(Math.ceil(tiling.width) + 2 * MARGIN, least[i]));
      if (linesFor(needed, width) <= lines) {
        if (tilings.every((tiling, i) => tiling.cell >= (free[i].cell >= 1.25 * ROOMY ? ROOMY : free[i].cell * 0.4))) {
          return tilings;
        }
        break;
      }
    }
  }
  return free;
}

/**
 * @param {number[]} needed
 * @param {number} width
 */
function linesFor(needed, width) {
  let [lines, used] = [1, -GAP];
  for (const each of needed) {
    [lines, used] = used + GAP + each > width ? [lines + 1, each] : [lines, used + GAP + each];
  }
  return lines;
}
