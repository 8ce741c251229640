import { fill, h } from "./dom.js";
import { problem } from "./status.js";

/**
 * A form in a dialog, which stays open with the error if `action` fails. Tells whether the action was done.
 * While it `isEdited()`, it asks before it closes. If it `isOfView`, Back closes it as it leaves that view.
 */
export function modal({ title, content, verb, action, isDangerous = false, isOfView = true, isEdited = () => false }) {
  const errors = h("div");
  const cancel = h("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, "Cancel");
  const actions = h("div.row.end", cancel, h(isDangerous ? "button.danger" : "button.primary", verb));
  const form = h("form.stack", { onsubmit: submit, oninput: mark }, h("h2", title), content, errors, actions);
  const dialog = h("dialog.modal", { "aria-label": title }, form);
  const leave = () => dialog.close();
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
  if (isOfView) addEventListener("popstate", leave);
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
      removeEventListener("popstate", leave);
      dialog.remove();
      resolve(isDone);
    });
  });
}

function askToDiscard() {
  const content = h("p", "They have not been saved.");
  return modal({ title: "Discard your changes?", content, verb: "Discard", isDangerous: true, action() {} });
}
