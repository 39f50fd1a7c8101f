// The slider and the Play button, which the timeline and the recorded terminal share.
import { element } from "./dom.js";

export const slider = element("slider", HTMLInputElement);

/**
 * Makes the page's Play button move its slider, whose values are milliseconds.
 * @param {() => number} speed how many milliseconds the slider moves in one real millisecond
 * @param {() => void} moved
 */
export function playable(speed, moved) {
  const button = element("play", HTMLButtonElement);
  let timer = 0;
  const stop = () => {
    clearInterval(timer);
    timer = 0;
    button.textContent = "Play";
  };
  slider.addEventListener("input", () => {
    stop();
    moved();
  });
  button.addEventListener("click", () => {
    if (timer) return stop();
    const from = atEnd() ? Number(slider.min) : slider.valueAsNumber;
    const began = performance.now();
    button.textContent = "Pause";
    timer = setInterval(() => {
      slider.valueAsNumber = from + (performance.now() - began) * speed();
      if (atEnd()) stop();
      moved();
    }, 40);
  });
  // An arrow key moves the slider by a hundredth of its range. By default it would move it by one millisecond.
  slider.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!way) return;
    event.preventDefault();
    seek(slider.valueAsNumber + way * Math.ceil((Number(slider.max) - Number(slider.min)) / 100));
  });
}

export const atEnd = () => slider.valueAsNumber >= Number(slider.max);

/** @param {number} value */
export function seek(value) {
  slider.valueAsNumber = value;
  slider.dispatchEvent(new Event("input"));
}
