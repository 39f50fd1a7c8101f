// Posts forms without leaving the page, so that an error loses nothing that was typed or chosen.
import { notify } from "./dom.js";
import { refresh } from "./live.js";

/** @typedef {{error?: string, field?: string, notice?: string, output?: string, location?: string}} Result */

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<Result>}
 */
async function send(form, button) {
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  try {
    const response = await fetch(address, { method: "POST", body: new FormData(form, button) });
    const json = response.headers.get("Content-Type") === "application/json";
    return json ? await response.json() : { error: await response.text() };
  } catch {
    return { error: "The server did not answer. Look whether this took effect before you repeat it." };
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {string} error
 * @param {string} [name]
 */
function showError(form, error, name = "") {
  if (!form.querySelector("label, output")) return notify(error);
  const field = form.elements.namedItem(name);
  const label = field instanceof HTMLElement && field.closest("label");
  const note = Object.assign(document.createElement("span"), { className: "error", role: "alert" });
  const text = label ? error.slice(error.indexOf(": ") + 2) : error;
  note.textContent = label ? text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()) : text;
  if (!label) {
    form.append(note);
    return note.scrollIntoView({ block: "nearest" });
  }
  field.after(note);
  field.ariaInvalid = "true";
  field.focus();
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !("send" in form.dataset)) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  for (const old of form.querySelectorAll(".error")) old.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  form.dataset.keep = "";
  form.ariaBusy = "true";
  const result = await send(form, event.submitter);
  form.ariaBusy = null;
  if (result.error) return showError(form, result.error, result.field);
  if (result.location) return location.assign(result.location);
  const output = form.querySelector("output");
  if (output) return void (output.value = result.output ?? "");
  form.reset();
  delete form.dataset.keep;
  notify(result.notice ?? "Done.");
  // An inbox item disappears once it is decided, and would take the keyboard focus with it.
  if (form.closest(".item")) document.querySelector("main")?.focus({ preventScroll: true });
  refresh();
}

/** @param {Element} button */
async function copy(button) {
  const output = button.closest("form")?.querySelector("output");
  if (!output) return;
  try {
    await navigator.clipboard.writeText(output.value);
    notify("Copied.");
  } catch {
    getSelection()?.selectAllChildren(output);
    notify("The browser keeps its clipboard closed here. The command is selected, for you to copy.");
  }
}

/**
 * Applies a filter form without loading a new page. Each arrow key changes a menu's value, and a page load would take
 * the focus from the menu at the first key.
 * @param {HTMLFormElement} form
 */
function filter(form) {
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  history.replaceState(null, "", `?${new URLSearchParams(fields)}`);
  delete form.dataset.keep;
  refresh();
}

/**
 * Copies the chosen option's data-suggests into the field that the menu's data-suggests-for names, unless the visitor
 * has typed something else there.
 * @param {HTMLSelectElement} menu
 */
function suggest(menu) {
  const field = menu.form?.elements.namedItem(menu.dataset.suggestsFor ?? "");
  const suggestions = [...menu.options].map((option) => option.dataset.suggests);
  if (field instanceof HTMLInputElement && suggestions.includes(field.value)) field.value = suggestions[menu.selectedIndex] ?? field.value;
}

export function listenToForms() {
  addEventListener("submit", submit);
  addEventListener("input", ({ target }) => target instanceof Element && target.closest("form")?.setAttribute("data-keep", ""));
  addEventListener("click", ({ target }) => target instanceof Element && target.matches("[data-copy]") && copy(target));
  // Ignore the second click of a double click, which could approve or refuse the inbox item that has just moved up.
  addEventListener("click", (event) => event.detail > 1 && event.target instanceof Element && event.target.matches(".ruling button") && event.preventDefault());
  addEventListener("change", ({ target }) => {
    if (!(target instanceof HTMLSelectElement)) return;
    if (target.form?.matches("[data-filter]")) filter(target.form);
    suggest(target);
  });
  // Enter in the field for the reason of a refusal would press the form's first button, which approves.
  addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target instanceof Element && event.target.matches("[data-no-enter] :is(input, select)")) event.preventDefault();
  });
}
