// Keeps the page current. The server only says that something changed. The script then fetches the page again, and
// updates the elements that differ.
import { element, openSocket, sleep } from "./dom.js";
import { Idiomorph } from "./third_party/idiomorph.js";

const POLL_INTERVAL = 3000;
const SILENCE_TIMEOUT = 40_000; // The server sends a heartbeat every 15 s.
const page = element("page", HTMLElement);

let stale = false;
let reading = false;

/** Fetches the page again, at a pace that leaves the server idle for three quarters of the time. */
export async function refresh() {
  stale = true;
  if (reading) return;
  reading = true;
  while (stale && !document.hidden) {
    stale = false;
    const began = performance.now();
    try {
      await read();
    } catch {
      // Ignore the failure. The page is fetched again when the socket reconnects.
    }
    await sleep(Math.max(300, 3 * (performance.now() - began)));
  }
  reading = false;
}

async function read() {
  const asked = location.href;
  const response = await fetch(asked, { signal: AbortSignal.timeout(60_000) });
  const copy = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = copy.getElementById("page");
  // While the cluster has no leader (503), the old content is more useful than an error.
  stale ||= response.status === 503 || asked !== location.href;
  if (!fresh || response.status === 503 || asked !== location.href) return;
  const signedOut = response.redirected;
  const upgraded = fresh.dataset.assets !== page.dataset.assets;
  if ((signedOut || upgraded) && !page.querySelector("form[data-keep], #screen.live")) location.reload();
  if (signedOut) return;
  document.title = copy.title;
  morph(page, fresh);
  dispatchEvent(new Event("redrawn"));
}

/**
 * Updates old to match fresh. It skips elements with data-keep, which the visitor has typed in or a script draws, and
 * leaves open details open.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  Idiomorph.morph(old, fresh, {
    callbacks: {
      beforeNodeMorphed: (node) => !(node instanceof Element && node.hasAttribute("data-keep")),
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
}

/** @param {boolean} live */
function showConnection(live) {
  const light = element("connection", HTMLElement);
  const text = live ? "Live" : "Reconnecting";
  if (light.textContent === text) return;
  light.textContent = text;
  light.className = live ? "state good" : "state warn";
}

/**
 * @param {string} path
 * @returns {Promise<boolean>} whether the server announced a change before the socket closed
 */
function listen(path) {
  return new Promise((ended) => {
    const socket = openSocket(path);
    let spoke = false;
    const giveUp = () => {
      socket.onmessage = null;
      socket.close();
      ended(spoke);
    };
    let watchdog = setTimeout(giveUp, SILENCE_TIMEOUT);
    socket.onclose = giveUp;
    socket.onmessage = (message) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, SILENCE_TIMEOUT);
      if (message.data !== "changed") return;
      spoke = true;
      showConnection(true);
      refresh();
    };
  });
}

export async function stayLive() {
  const path = page.dataset.live;
  setInterval(() => "poll" in page.dataset && refresh().then(() => path || !page.dataset.live || location.reload()), POLL_INTERVAL);
  if (!path) return;
  document.addEventListener("visibilitychange", () => stale && refresh());
  for (let wait = 250; ; wait = Math.min(2 * wait, 4000)) {
    if (await listen(path)) wait = 250;
    await sleep(wait * (0.5 + Math.random()));
    showConnection(false);
    refresh(); // A WebSocket doesn't report why it was refused, so a fetch finds out whether the session has ended.
  }
}
