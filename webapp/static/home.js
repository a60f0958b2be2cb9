/** The live example of the home page. */

import { ask, link } from "./layer/address.js";
import { Latest, find, messageOf, onClick, paragraph } from "./layer/dom.js";
import { cellName } from "./layer/grid.js";
import { followPointer, light, locate } from "./layer/lighting.js";
import { drawRows } from "./layer/rows.js";

const [main, explanation] = [find("main"), find("#explanation")];
const requests = new Latest();

/** @param {string} cell */
async function explain(cell) {
  const signal = requests.next();
  const parameters = new URLSearchParams({ input: "random", cell });
  try {
    /** @type {import("./layer/lighting.js").Answer} */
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
  const { grid, index } = /** @type {CustomEvent<import("./layer/grid.js").Pick>} */ (event).detail;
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
