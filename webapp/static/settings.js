/** The form of a layer's page: a change goes into the URL, and the results follow it. */

import { clearPanels, drawPanels } from "./plots.js";

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} results
 */
export function followSettings(form, results) {
  let pending = new AbortController();
  let shown = location.search;

  /** @param {string} query */
  async function show(query) {
    pending.abort();
    pending = new AbortController();
    const { signal } = pending;
    shown = query;
    results.ariaBusy = "true";
    try {
      const response = await fetch(location.pathname + query, { signal });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const fresh = page.getElementById("results");
      if (!fresh) {
        throw new Error(`it answered with status ${response.status}`);
      }
      clearPanels(results);
      results.replaceChildren(...fresh.childNodes);
      copyValues(page, form);
      await drawPanels(results);
    } catch (error) {
      if (!signal.aborted) {
        results.prepend(problem(`The server could not show this (${error}). Is it still running?`));
      }
    }
    if (!signal.aborted) {
      results.ariaBusy = "false";
    }
  }

  /** @param {Event} event */
  function update(event) {
    event.preventDefault();
    // Only what the visitor has set goes into the URL. The server chooses the rest to suit it.
    const query = new URLSearchParams(location.search);
    const field = event.target;
    if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) {
      for (const key of [...query.keys()]) {
        if (key.toLowerCase() === field.name.toLowerCase()) {
          query.delete(key);
        }
      }
      query.set(field.name, field.value);
      field.dataset.settled = field.value;
      history.pushState(null, "", `?${query}`);
    }
    show(location.search);
  }

  for (const field of fields(form)) {
    field.dataset.settled = field.value;
  }
  form.addEventListener("change", update);
  form.addEventListener("submit", update);
  addEventListener("popstate", () => location.search !== shown && show(location.search));
}

/** @param {ParentNode} root */
function fields(root) {
  return /** @type {NodeListOf<HTMLInputElement | HTMLSelectElement>} */ (
    root.querySelectorAll("#settings input, #settings select")
  );
}

/**
 * Show the values that the server used, except where the visitor is still typing.
 * @param {Document} page
 * @param {HTMLFormElement} form
 */
function copyValues(page, form) {
  const used = new Map([...fields(page)].map((field) => [field.name, field.value]));
  for (const field of fields(form)) {
    if (field.value === field.dataset.settled) {
      field.value = used.get(field.name) ?? field.value;
      field.dataset.settled = field.value;
    }
  }
}

/** @param {string} message */
function problem(message) {
  const paragraph = document.createElement("p");
  paragraph.className = "problem";
  paragraph.role = "alert";
  paragraph.textContent = message;
  return paragraph;
}
