/** The part of plotly.js that the pages use. It is loaded by a script tag. */
declare const Plotly: {
  newPlot(element: Element, data: object[], layout: object, config: object): Promise<unknown>;
  purge(element: Element): void;
};
