/** A visitor's own numbers: through the dialog, or pasted or dropped on an array. */

import { ask, query } from "./address.js";
import { find, messageOf, toast } from "./dom.js";
import { gridsIn } from "./grid.js";

const MOST_BYTES = 32 * 2 ** 20; // as on the server, which would have to hang up on a larger one

/** @param {import("./settings.js").Go} go */
export function followUploads(go) {
  const dialog = find("#upload", HTMLDialogElement);
  const into = find("[name=into]", HTMLSelectElement);
  const table = find("[name=table]", HTMLTextAreaElement);
  const file = find("[name=file]", HTMLInputElement);
  const problem = find(".problem", HTMLElement, dialog);

  /**
   * @param {string} key
   * @param {Blob | string} body
   */
  async function send(key, body) {
    if (body instanceof Blob && body.size > MOST_BYTES) {
      throw new Error(`The upload is larger than the limit of ${MOST_BYTES / 2 ** 20} MB.`);
    }
    /** @type {{url: string, notes: string[]}} */
    const { url, notes } = await ask(`arrays/${key}`, query(), { method: "POST", body });
    const parameters = new URL(url, location.href).searchParams;
    dialog.close();
    if (parameters.get("case") === query().get("case")) {
      await go(parameters);
      toast(notes.join(" "), "note");
    } else {
      location.assign(url); // a case file may be of any layer
    }
  }

  async function submit() {
    dialog.ariaBusy = "true";
    try {
      await send(into.value, file.files?.[0] ?? table.value);
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: messageOf(error) });
    }
    file.value = "";
    dialog.ariaBusy = "false";
  }

  /**
   * Onto the array that the event is on, or else the first input.
   * @param {Event} event
   * @param {DataTransfer | null} transfer
   */
  function receive(event, transfer) {
    const target = event.type === "paste" ? document.activeElement : event.target;
    const grid = givenGrids().find(({ figure }) => target instanceof Node && figure.contains(target));
    const body = transfer?.getData("text/plain") || transfer?.files[0];
    const inField = target instanceof Element && target.closest("input, textarea, dialog");
    if (body && !inField && (grid || body instanceof Blob)) {
      event.preventDefault();
      if (hasArrays()) {
        send((grid ?? givenGrids()[0]).data.key, body).catch((error) => toast(messageOf(error), "problem"));
      }
    }
  }

  find("#own-numbers").addEventListener("click", () => {
    if (!hasArrays()) {
      return;
    }
    into.replaceChildren(
      ...givenGrids().map(({ data, chosen }) => new Option(`${data.name} (${data.shape.join(" × ")})`, data.key, false, chosen >= 0)),
    );
    problem.hidden = true;
    dialog.showModal();
  });
  dialog.addEventListener("submit", (event) => {
    if (!(/** @type {SubmitEvent} */ (event).submitter?.hasAttribute("formmethod"))) {
      event.preventDefault();
      submit();
    }
  });
  file.addEventListener("change", submit);
  addEventListener("paste", (event) => receive(event, event.clipboardData));
  addEventListener("drop", (event) => receive(event, event.dataTransfer));
  addEventListener("dragover", (event) => dialog.open || event.preventDefault());
}

function givenGrids() {
  return gridsIn().filter((grid) => grid.given);
}

/** A page that shows an error has none, and then the visitor is told so. */
function hasArrays() {
  if (!givenGrids().length) {
    toast("Mend the settings first, or press Reset.", "problem");
  }
  return givenGrids().length > 0;
}
