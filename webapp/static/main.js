/** What every page has: menus, figures, and reloading when the user's file of layers changes. */

import { drawPanels } from "./plots.js";

const FILE_POLL_MS = 1000;

/** @param {EventTarget | null} spared */
function closeMenus(spared) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!(spared instanceof Node && menu.querySelector("summary")?.contains(spared))) {
      menu.removeAttribute("open");
    }
  }
}

/** @param {string} version */
async function reloadOnChange(version) {
  const answer = await fetch("/api/page/layer-file").then((response) => response.json(), () => null);
  if (answer && String(answer.version) !== version) {
    location.reload();
  } else {
    setTimeout(reloadOnChange, FILE_POLL_MS, version);
  }
}

addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(null));
addEventListener("click", ({ target }) => closeMenus(target));
// A plot cannot be drawn while it is folded away. The event does not bubble, so it is captured.
addEventListener("toggle", ({ target }) => target instanceof Element && drawPanels(target), true);

if (document.body.dataset.fileVersion) {
  reloadOnChange(document.body.dataset.fileVersion);
}

const main = document.querySelector("main");
if (main && !main.ariaBusy) {
  await drawPanels(main); // a page that is marked busy draws its own
  main.ariaBusy ??= "false";
}
