/** The page's state, all of which is in its URL, and the requests that carry it to the server. */

/** @typedef {Record<string, string | number | null>} Changes parameters to set, or with null to remove */

// Two tabs of one browser train apart.
const tab = String(crypto.getRandomValues(new Uint32Array(1))[0]);

/** @param {Changes} changes */
export function query(changes) {
  const result = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") {
      result.delete(name);
    } else {
      result.set(name, String(value));
    }
  }
  return result;
}

/**
 * Note in the URL what is being looked at. It makes no step in the history.
 * @param {Changes} changes
 */
export function remember(changes) {
  const search = String(query(changes));
  if (search !== location.search.slice(1)) {
    history.replaceState(null, "", `/network?${search}`);
  }
}

/**
 * @param {string} path
 * @param {Changes} changes
 */
export function urlOf(path, changes) {
  return `${path}?${query({ ...changes, tab })}`;
}

/**
 * The JSON of one of the page's routes. A refusal is thrown, with the server's own words.
 * @param {string} route
 * @param {Changes} changes
 * @param {RequestInit} options
 */
export async function ask(route, changes, options) {
  const response = await fetch(urlOf(`/api/network/${route}`, changes), options);
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) {
    throw new Error(answer.detail ?? `The server answered with status ${response.status}.`);
  }
  return answer;
}
