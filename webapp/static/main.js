import { drawPanels } from "./plots.js";
import { followSettings } from "./settings.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const form = document.getElementById("settings");
if (form instanceof HTMLFormElement) {
  followSettings(form, main);
}

// A plot cannot be drawn while it is folded away. The event does not bubble, so it is captured.
main.addEventListener("toggle", ({ target }) => target instanceof Element && drawPanels(target), true);

addEventListener("keydown", ({ key }) => {
  if (key === "Escape") {
    document.querySelector(".menu")?.removeAttribute("open");
  }
});

await drawPanels(main);
main.ariaBusy ??= "false";
