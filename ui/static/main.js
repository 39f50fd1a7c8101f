// The script that every page loads. It keeps the page current, and sets up forms and keyboard shortcuts.
import { listenToForms } from "./forms.js";
import { stayLive } from "./live.js";

stayLive();
listenToForms();

// In each list that has its own scroll bar, scroll the current item into view.
for (const open of document.querySelectorAll(".tabs [aria-current], [data-scroll] [aria-current]")) {
  const list = open.closest(".tabs, [data-scroll]");
  if (!list) continue;
  const inner = open.getBoundingClientRect();
  const outer = list.getBoundingClientRect();
  list.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - (outer.height - inner.height) / 2);
}

// Pressing the key in an element's data-key clicks that element.
addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select");
  if (typing || event.altKey || event.ctrlKey || event.metaKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  target.focus();
  target.click();
});
