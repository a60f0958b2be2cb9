/** Drawing the figures that the server put in the page. */

const CONFIG = { displayModeBar: false, responsive: true };

/**
 * Draw every visible panel that is still blank, from the top down.
 * @param {ParentNode} root
 */
export async function drawPanels(root) {
  for (const panel of root.querySelectorAll(".panel")) {
    const plot = panel.querySelector(".plot");
    const json = panel.querySelector("script")?.textContent;
    if (!plot?.isConnected || !json || plot.hasChildNodes() || panel.closest("details:not([open])")) {
      continue;
    }
    const { data, layout } = JSON.parse(json);
    await Plotly.newPlot(plot, data, layout, CONFIG);
    await new Promise((resolve) => setTimeout(resolve)); // let the browser paint what is ready
  }
}

/**
 * Free the plots of a part of the page that is about to go.
 * @param {ParentNode} root
 */
export function clearPanels(root) {
  for (const plot of root.querySelectorAll(".plot")) {
    Plotly.purge(plot);
  }
}
