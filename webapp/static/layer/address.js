/** The page's state, all of which is in its URL, and the requests that carry it to the server. */

import { find } from "./dom.js";

/** @typedef {Record<string, string | null>} Changes parameters to set, or with null to remove */

const layer = encodeURIComponent(find("main").dataset.layer ?? "");

/**
 * The present query with some changes. A bare URL stands for the layer's example.
 * @param {Changes} [changes]
 */
export function query(changes = {}) {
  const result = new URLSearchParams(location.search || "input=random");
  for (const [name, value] of Object.entries(changes)) {
    for (const key of [...result.keys()]) {
      if (key.toLowerCase() === name.toLowerCase()) {
        result.delete(key);
      }
    }
    if (value !== null) {
      result.set(name, value);
    }
  }
  return result;
}

/**
 * A link that people can read: brackets and commas need no escapes in a query.
 * @param {URLSearchParams} parameters
 */
export function link(parameters) {
  return `/layers/${layer}?${String(parameters).replace(/%(5B|5D|2C|3D|3A|40)/g, decodeURIComponent)}`;
}

/**
 * Note in the URL what is being looked at. It makes no step in the history.
 * @param {Changes} changes
 */
export function remember(changes) {
  history.replaceState(null, "", link(query(changes)) + location.hash);
}

/**
 * @param {string} route
 * @param {URLSearchParams} parameters
 */
export function apiUrl(route, parameters) {
  return `/api/page/${layer}/${route}?${parameters}`;
}

/**
 * The JSON of one of the page's routes. A refusal is thrown, with the server's own words.
 * @param {string} route
 * @param {URLSearchParams} parameters
 * @param {RequestInit} options
 */
export async function ask(route, parameters, options) {
  const response = await fetch(apiUrl(route, parameters), options);
  if (response.ok) {
    return response.json();
  }
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server answered with status ${response.status}.`);
}

/**
 * The HTML of the page, or of a part such as "/check", and the problem that it reports, if any.
 * @param {string} part
 * @param {URLSearchParams} parameters
 * @param {AbortSignal} signal
 */
export async function fetchHtml(part, parameters, signal) {
  const response = await fetch(`/layers/${layer}${part}?${parameters}`, { signal });
  const page = new DOMParser().parseFromString(`<body>${await response.text()}`, "text/html");
  const problem = page.querySelector("main .problem")?.textContent;
  return { page, problem: response.ok ? "" : (problem ?? `The server answered with status ${response.status}.`) };
}
