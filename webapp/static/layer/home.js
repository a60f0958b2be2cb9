/** The live example of the home page. */

import { ask, link } from "./address.js";
import { Latest, find, messageOf, onClick, paragraph } from "./dom.js";
import { cellName } from "./grid.js";
import { followPointer, light, locate } from "./lighting.js";
import { drawRows } from "./rows.js";

const [main, explanation] = [find("main"), find("#explanation")];
const requests = new Latest();

/** @param {string} cell */
async function explain(cell) {
  const signal = requests.next();
  const parameters = new URLSearchParams({ input: "random", cell });
  try {
    /** @type {import("./lighting.js").Answer} */
    const answer = await ask("cell", parameters, { signal });
    light(answer.key, answer.index, answer.lit);
    explanation.innerHTML = answer.html;
    find("#chosen").textContent = cell;
    find("#open", HTMLAnchorElement).href = link(parameters);
  } catch (error) {
    if (!signal.aborted) {
      explanation.replaceChildren(paragraph(messageOf(error), "problem"));
    }
  }
}

addEventListener("pick", (event) => {
  const { grid, index } = /** @type {CustomEvent<import("./grid.js").Pick>} */ (event).detail;
  explain(cellName(grid.data.name, index));
});
onClick("cell", explain);
followPointer(explanation);
drawRows(main);
const first = locate(main.dataset.firstCell ?? "");
if (first) {
  await explain(cellName(first.grid.data.name, first.index));
}
main.ariaBusy = "false";
