// The chart of spend, and the slider that plays a run back. The server draws the lanes.
import { element, sleep } from "./dom.js";
import { morph } from "./live.js";
import { atEnd, playable, seek, slider } from "./player.js";
import uPlot from "./third_party/uplot.js";

const PLAYBACK_DURATION = 20_000; // Playing a run back takes this long, whatever its length.
const holder = element("chart", HTMLElement);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @param {number} n */
const tokens = (n) => compact.format(n).replace("K", "k");

function readRun() {
  const { from, to, spend = "", moment = "" } = element("run", HTMLElement).dataset;
  return { from: Number(from), to: Number(to), spend: spend.trim().split(" ").map(Number), moment };
}

let run = readRun();

/**
 * @param {number} milliseconds
 * @param {boolean} tenths
 */
function clock(milliseconds, tenths) {
  const time = new Date(Math.abs(milliseconds));
  const hours = Math.floor(time.getTime() / 3_600_000);
  const digits = time.toISOString();
  const sign = milliseconds <= -1000 ? "T−" : "T+";
  return sign + (hours ? hours + digits.slice(13, 19) : digits.slice(14, tenths ? 21 : 19).replace(/^0/, ""));
}

/** @param {string} selector */
const colourOf = (selector) => () => getComputedStyle(document.querySelector(selector) ?? holder).color;
const axis = { stroke: colourOf(".sub"), font: '11px "Inter Variable", sans-serif', ticks: { show: false }, grid: { stroke: "#8882", width: 1 } };
// The chart overhangs its holder by its axis and its padding, so that its plot lines up with the lanes.
const size = () => ({ width: holder.clientWidth + 48 + 28, height: holder.clientHeight });
const seconds = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800];

const chart = new uPlot({
  ...size(),
  padding: [8, 28, 0, 0],
  legend: { show: false },
  cursor: { show: false },
  scales: { x: { time: false }, y: { range: (_, _least, most) => [0, Math.max(most * 1.05, 1000)] } },
  axes: [
    { ...axis, size: 28, space: 80, incrs: seconds.map((s) => 1000 * s), values: (_, ticks, _axis, _space, step) => ticks.map((t) => clock(t, step < 1000)) },
    { ...axis, size: 48, values: (_, ticks) => ticks.map(tokens) },
  ],
  series: [{}, { stroke: colourOf("#chart"), fill: "#5b82ee22", width: 2, points: { show: false }, paths: uPlot.paths.stepped?.({ align: 1 }) }],
}, [[], []], holder);

/** Redraws the chart from the page's current data. A slider that was at the end of the run stays at the end. */
function draw() {
  const following = atEnd();
  run = readRun();
  slider.min = String(run.from);
  slider.max = String(run.to);
  if (following) slider.valueAsNumber = run.to;
  const times = run.spend.map((_, slot) => run.from + ((slot + 0.5) / run.spend.length) * (run.to - run.from));
  chart.setData([[run.from, ...times, run.to], [0, ...run.spend, run.spend.at(-1) ?? 0]]);
  show();
}

function show() {
  const share = (slider.valueAsNumber - run.from) / (run.to - run.from);
  const future = element("future", HTMLElement);
  future.style.setProperty("--at", String(share));
  future.classList.toggle("none-left", atEnd());
  element("clock", HTMLOutputElement).value = slider.ariaValueText = clock(slider.valueAsNumber, true);
  element("spent", HTMLOutputElement).value = tokens(run.spend[Math.floor(share * run.spend.length) - 1] ?? 0);
}

let fetchingSteps = false;

/** Fetches the steps up to the slider, one request at a time, and puts the slider's position in the URL. */
async function fetchSteps() {
  if (fetchingSteps) return;
  fetchingSteps = true;
  for (let fetchedAt; fetchedAt !== slider.value; await sleep(350)) {
    fetchedAt = slider.value;
    const query = atEnd() ? "" : `?at=${fetchedAt}`;
    history.replaceState(null, "", location.pathname + query);
    const response = await fetch(run.moment + query).catch(() => null);
    if (!response?.ok || response.redirected) continue;
    const moment = element("moment", HTMLElement);
    const fresh = /** @type {HTMLElement} */ (moment.cloneNode());
    fresh.append(...new DOMParser().parseFromString(await response.text(), "text/html").body.children);
    morph(moment, fresh);
  }
  fetchingSteps = false;
}

slider.min = String(run.from);
slider.max = String(run.to);
slider.value = new URLSearchParams(location.search).get("at") ?? slider.max;
draw();
playable(() => (run.to - run.from) / PLAYBACK_DURATION, () => {
  show();
  fetchSteps();
});
addEventListener("redrawn", draw);
addEventListener("click", (event) => {
  const lane = event.target instanceof Element && event.target.closest(".lane svg, #chart")?.getBoundingClientRect();
  if (lane) seek(run.from + ((event.clientX - lane.left) / lane.width) * (run.to - run.from));
});
new ResizeObserver(() => chart.setSize(size())).observe(holder);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
document.fonts.ready.then(() => chart.redraw());
