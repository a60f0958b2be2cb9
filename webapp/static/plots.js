/** Plotly, which is large, and so is loaded only once a page has a figure to draw. */

export const CONFIG = { displayModeBar: false, responsive: true };

/** @returns {Promise<void>} once the global `Plotly` is there */
export function loadPlotly() {
  if ("Plotly" in globalThis) {
    return Promise.resolve();
  }
  const script =
    document.querySelector('script[src="/plotly.min.js"]') ??
    document.head.appendChild(Object.assign(document.createElement("script"), { src: "/plotly.min.js" }));
  return new Promise((resolve, reject) => {
    script.addEventListener("load", () => resolve());
    script.addEventListener("error", () => {
      script.remove();
      reject(new Error("Plotly could not be loaded. Is the server still running?"));
    });
  });
}

/**
 * Draw every visible panel that is still blank, from the top down.
 * @param {ParentNode} root
 */
export async function drawPanels(root) {
  for (const panel of root.querySelectorAll(".panel")) {
    const plot = panel.querySelector(".plot");
    const json = panel.querySelector("script")?.textContent;
    if (!plot || !json || panel.closest("details:not([open])")) {
      continue;
    }
    await loadPlotly();
    if (plot.isConnected && !plot.hasChildNodes()) {
      const { data, layout } = JSON.parse(json);
      await Plotly.newPlot(plot, data, layout, CONFIG);
      await new Promise((resolve) => setTimeout(resolve)); // let the browser paint what is ready
    }
  }
}

/**
 * Free the plots of a part of the page that is about to go.
 * @param {ParentNode} root
 */
export function clearPanels(root) {
  for (const plot of root.querySelectorAll(".js-plotly-plot")) {
    Plotly.purge(plot);
  }
}
