/** The inspector's first tab: a formula, and the lines of the loops that made it. */

import { find, findAll } from "./dom.js";
import { light } from "./lighting.js";

/**
 * @param {import("./lighting.js").Answer} answer
 * @param {string} statement the line that is running, when the loops are stepped through
 */
export function showAnswer(answer, statement = "") {
  light(answer.key, answer.index, answer.lit);
  find("#explanation").innerHTML = answer.html;
  for (const rule of findAll("[data-rule]")) {
    rule.hidden = rule.dataset.rule !== answer.key || Boolean(statement);
  }
  find("#worked").scrollTop = 0;
  const lines = new Set(answer.lines);
  for (const line of findAll(".line")) {
    line.classList.toggle("lit", lines.has(line.dataset.line ?? ""));
    line.classList.toggle("running", line.dataset.line === statement);
  }
  scrollToLit();
}

/**
 * @param {string} direction
 */
export function showLoops(direction) {
  find("#inspector").className = direction;
  for (const pass of findAll("#loops > [data-pass]")) {
    pass.hidden = pass.dataset.pass !== direction;
  }
}

/** Within the code's own box: the page itself stays where it is. */
export function scrollToLit() {
  const box = find("#loops");
  const visible = "[data-pass]:not([hidden])";
  const lit = findAll(`${visible} .running`, box).concat(findAll(`${visible} .lit`, box));
  // Helpers come after the pass, so the last lit line of the first listing is the write itself.
  const same = lit.filter((line) => line.parentNode === lit[0].parentNode);
  const last = lit[0]?.matches(".running") ? lit[0] : same.at(-1);
  if (last) {
    const [top, bottom] = [last.offsetTop - box.scrollTop, last.offsetTop + last.offsetHeight - box.scrollTop];
    if (top < 0 || bottom > box.clientHeight) {
      box.scrollTop = last.offsetTop + last.offsetHeight - box.clientHeight + 24;
    }
  }
}
