import { fill, h } from "./dom.js";
import { problem } from "./status.js";

/**
 * A form in a dialog, which stays open with the error if `action` fails. Tells whether the action was done.
 * While it `isEdited()`, it asks before it closes.
 */
export function modal({ title, content, verb, action, isDangerous = false, isEdited = () => false }) {
  const errors = h("div");
  const cancel = h("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, "Cancel");
  const actions = h("div.row.end", cancel, h(isDangerous ? "button.danger" : "button.primary", verb));
  const form = h("form.stack", { onsubmit: submit, oninput: mark }, h("h2", title), content, errors, actions);
  const dialog = h("dialog.modal", { "aria-label": title }, form);
  let underWay = null;

  function mark() {
    dialog.toggleAttribute("data-edited", isEdited());
  }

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
    dialog.addEventListener("close", async () => {
      const wasBusy = form.ariaBusy;
      const isDone = (await underWay) ?? false; // closing it does not call back what has been sent
      if (!isDone && (wasBusy || isEdited())) {
        dialog.showModal();
        if (wasBusy || !(await askToDiscard())) return;
        isEdited = () => false;
        return dialog.close();
      }
      dialog.remove();
      resolve(isDone);
    });
  });
}

function askToDiscard() {
  const content = h("p", "They have not been saved.");
  return modal({ title: "Discard your changes?", content, verb: "Discard", isDangerous: true, action() {} });
}
