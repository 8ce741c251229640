import { fill, h } from "./dom.js";
import { problem } from "./status.js";

/** A form in a dialog, which stays open with the error if `action` fails. Tells whether the action was done. */
export function modal({ title, content, verb, action, isDangerous = false }) {
  const errors = h("div");
  const cancel = h("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, "Cancel");
  const actions = h("div.row.end", cancel, h(isDangerous ? "button.danger" : "button.primary", verb));
  const form = h("form.stack", { onsubmit: submit }, h("h2", title), content, errors, actions);
  const dialog = h("dialog.modal", { "aria-label": title }, form);
  let underWay = null;

  async function submit(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    underWay = attempt();
    if (await underWay) dialog.close();
    form.ariaBusy = null;
  }

  async function attempt() {
    try {
      await action();
      return true;
    } catch (error) {
      fill(errors, problem(error));
      return false;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(underWay ?? false); // closing it does not call back what has been sent
    });
  });
}
