/** A layer's page: putting its parts together. */

import { drawPanels } from "../plots.js";
import { apiUrl, query, remember } from "./address.js";
import { followUploads } from "./uploads.js";
import { find, findAll, onClick } from "./dom.js";
import { Inspector } from "./inspector.js";
import { locate } from "./lighting.js";
import { Parts } from "./parts.js";
import { downloadPicture } from "./picture.js";
import { drawRows } from "./rows.js";
import { followSettings } from "./settings.js";

const main = find("main");
const parts = new Parts();
const go = followSettings(() => parts.abandon(), arrive);
const inspector = new Inspector(go);

/** The arrays first, then the chosen cell, and then all that is slower. */
async function arrive() {
  drawRows(main);
  for (const link of findAll("[data-download]")) {
    link.setAttribute("href", apiUrl(link.dataset.download ?? "", query()));
    link.hidden = !find("#passes") || (link.dataset.download === "script" && Boolean(find("[data-guess]")));
  }
  const restored = inspector.restore();
  main.ariaBusy = "false";
  restored.then(() => Promise.all([parts.loadAll(), drawPanels(main)]));
}

onClick("slice", async (cell) => {
  const shapeOf = (/** @type {string} */ name) => String(locate(name)?.grid.data.shape);
  const label = document.activeElement?.ariaLabel;
  const sliced = query({ slice: null });
  for (const each of [...query().getAll("slice").filter((old) => shapeOf(old) !== shapeOf(cell)), cell]) {
    sliced.append("slice", each);
  }
  await go(sliced);
  findAll("[data-slice]").find((button) => button.ariaLabel === label)?.focus({ preventScroll: true });
});
onClick("corner", (corner) => go(query({ corner: corner || null, cell: null, slice: null, write: null })));
onClick("guess", async (guess) => {
  await go(query({ guess }));
  find("#puzzle :is(a, summary)").focus();
});
onClick("compare", async (compare) => {
  remember({ compare });
  await parts.load(find("[data-part=versions]"));
  find(`[data-compare="${compare}"]`)?.focus();
});
find("#picture").addEventListener("click", () => {
  if (find("#passes")) {
    downloadPicture(main.dataset.layer ?? "", query().has("write") ? "" : (inspector.answer?.text ?? ""));
  }
});
followUploads(go);
arrive();
