/** Going to other numbers: a change goes into the URL, and the page follows it without a reload. */

import { clearPanels } from "../plots.js";
import { fetchHtml, link, query } from "./address.js";
import { Latest, find, findAll, messageOf, toast } from "./dom.js";

/**
 * @typedef {(parameters: URLSearchParams, how?: "only if it works" | "from the history") => Promise<boolean>} Go
 */

/**
 * @param {() => void} leave called before the old numbers go
 * @param {() => Promise<void>} arrive called once the new ones are in the document
 * @returns {Go}
 */
export function followSettings(leave, arrive) {
  const [form, main] = [find("#settings", HTMLFormElement), find("main")];
  const requests = new Latest();
  let shown = numbersOf(query());

  /** @type {Go} */
  async function go(parameters, how) {
    const signal = requests.next();
    if (!how) {
      history.pushState(null, "", link(parameters)); // at once, so that the next change builds on it
    }
    main.ariaBusy = "true";
    try {
      const { page, problem } = await fetchHtml("", parameters, signal);
      if (!page.getElementById("results") || (problem && how === "only if it works")) {
        throw new Error(problem);
      }
      if (how === "only if it works") {
        history.pushState(null, "", link(parameters));
      }
      leave();
      shown = numbersOf(parameters);
      for (const old of findAll("[data-swap]")) {
        clearPanels(old);
        old.replaceWith(find(`#${old.id}`, HTMLElement, page));
      }
      copyValues(page, form);
      await arrive();
      return true;
    } catch (error) {
      if (!signal.aborted) {
        toast(messageOf(error), "problem");
        main.ariaBusy = "false";
      }
      return false;
    }
  }

  for (const field of fields(form)) {
    field.dataset.settled = field.value;
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("change", ({ target }) => {
    // Only what the visitor has set goes into the URL. The server chooses the rest to suit it.
    const field = /** @type {HTMLInputElement} */ (target);
    field.dataset.settled = field.value;
    /** @type {import("./address.js").Changes} */
    const anew = field.name === "input" ? { edit: null, cell: null } : field.name === "fault" ? { cell: null } : {};
    go(query({ ...anew, [field.name]: field.value, write: null, slice: null }));
  });
  addEventListener("popstate", () => numbersOf(query()) !== shown && go(query(), "from the history"));
  return go;
}

/**
 * What tells one step of the history from another. Jumping to a section changes none of it.
 * @param {URLSearchParams} parameters
 */
function numbersOf(parameters) {
  return String([...parameters].filter(([name]) => !["cell", "tab", "nudge", "write", "compare"].includes(name)));
}

/** @param {ParentNode} root */
function fields(root) {
  return /** @type {HTMLInputElement[]} */ (findAll("#settings :is(input, select)", root));
}

/**
 * Show the values that the server used, except where the visitor is still typing.
 * @param {Document} page
 * @param {HTMLFormElement} form
 */
function copyValues(page, form) {
  const used = new Map(fields(page).map((field) => [field.name, field.value]));
  for (const field of fields(form)) {
    if (field.value === field.dataset.settled) {
      field.value = used.get(field.name) ?? field.value;
      field.dataset.settled = field.value;
    }
  }
}
