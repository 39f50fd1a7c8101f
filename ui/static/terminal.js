// Shows a live shell or the recording of a shell. The sandbox can draw on the terminal, and do nothing else to the page.
import { element, openSocket } from "./dom.js";
import { FitAddon } from "./third_party/xterm-fit.js";
import { Terminal } from "./third_party/xterm.js";

const HYPERLINK = 8;
const MAX_PAUSE = 2000;
const MAX_SIZE = 500; // The most columns or rows that a recording may ask for.
const screen = element("screen", HTMLElement);
const statusLine = element("terminal-says", HTMLElement);
const terminal = new Terminal({
  fontFamily: getComputedStyle(screen).getPropertyValue("--mono"),
  fontSize: 13,
  lineHeight: 1.15,
  logLevel: "off",
  theme: { background: "#0e1014", foreground: "#e7e9ed" },
});
terminal.parser.registerOscHandler(HYPERLINK, () => true);
terminal.attachCustomKeyEventHandler(() => false); // While no shell is open, keys such as Tab go to the page.
terminal.open(screen);

/** @param {HTMLButtonElement} button */
function live(button) {
  const fit = new FitAddon();
  const initialStatus = statusLine.textContent;
  /** @type {WebSocket | undefined} */
  let socket;
  /** @param {string | Uint8Array<ArrayBuffer>} message */
  const send = (message) => socket?.readyState === WebSocket.OPEN && socket.send(message);
  screen.classList.add("live");
  terminal.write("\x1b[?25l\x1b[2mNo shell is open.");
  terminal.loadAddon(fit);
  new ResizeObserver(() => fit.fit()).observe(screen);
  terminal.attachCustomKeyEventHandler((event) => button.disabled && !(event.key === "Tab" && event.shiftKey));
  terminal.onData((keys) => send(new TextEncoder().encode(keys)));
  terminal.onResize(({ cols, rows }) => send(JSON.stringify({ columns: cols, rows })));
  button.addEventListener("click", () => {
    let last = "The connection was lost, which ends the shell.";
    socket = openSocket(`${button.dataset.address}?columns=${terminal.cols}&rows=${terminal.rows}`);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => (typeof data === "string" ? (last = data) : terminal.write(new Uint8Array(data)));
    socket.onclose = () => {
      statusLine.textContent = last;
      button.disabled = false;
      button.focus();
    };
    statusLine.textContent = initialStatus;
    button.disabled = true;
    terminal.reset();
    terminal.write("\x1b[?25h"); // a reset leaves the cursor hidden
    terminal.focus();
  });
}

/** @param {string} address of an asciicast file */
async function recorded(address) {
  const { playable, seek, slider } = await import("./player.js");
  const response = await fetch(address);
  if (!response.ok || response.redirected) return void (statusLine.textContent = "The recording can't be read.");
  const [header, ...lines] = (await response.text()).trim().split("\n").map((line) => JSON.parse(line));
  let [clock, before] = [0, 0];
  const frames = /** @type {[number, string, string][]} */ (lines).map(([seconds, code, data]) => {
    clock += Math.min(Math.ceil(1000 * (seconds - before)), MAX_PAUSE);
    before = seconds;
    return { at: clock, code, data };
  });
  /** @param {number[]} size */
  const resize = ([columns = 80, rows = 24]) => terminal.write("", () => terminal.resize(Math.min(columns, MAX_SIZE), Math.min(rows, MAX_SIZE)));
  terminal.options.disableStdin = true;
  let shown = Infinity; // how many frames are on the screen
  let drawing = false;
  playable(() => 1, async () => {
    if (drawing) return;
    drawing = true;
    for (let drawn; drawn !== slider.value; ) {
      drawn = slider.value;
      if (shown > 0 && (frames[shown - 1]?.at ?? Infinity) > Number(drawn)) {
        terminal.write("\x1bc");
        resize([header.width, header.height]);
        shown = 0;
      }
      // Frames are written in batches, since the terminal refuses to queue more than 50 MB.
      for (let frame, room = 1 << 20; (frame = frames[shown]) && frame.at <= Number(drawn); shown++) {
        if (frame.code === "o") terminal.write(frame.data);
        if (frame.code === "r") resize(frame.data.split("x").map(Number));
        if ((room -= frame.data.length) > 0) continue;
        await new Promise((done) => terminal.write("", () => done(null)));
        room = 1 << 20;
      }
    }
    drawing = false;
  });
  slider.max = String(clock);
  seek(clock);
  statusLine.textContent = ["Pauses are cut to 2 s", ...frames.filter((f) => f.code === "m").map((f) => f.data)].join(" · ");
}

const [opener, cast] = [document.getElementById("open-shell"), document.getElementById("cast")];
if (opener instanceof HTMLButtonElement) live(opener);
if (cast instanceof HTMLAnchorElement) recorded(cast.href);
