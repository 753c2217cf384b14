// The line that shares the height between the timeline and the panels.

import { element } from './dom.js';
import { watch } from './state.js';
import { layOut } from './timeline/layout.js';

/** The panels begin with between these shares of the height. */
const [LEAST, MOST] = [0.4, 0.62];

export function startSplitter() {
  const [splitter, details] = [element('splitter'), element('details')];
  const main = /** @type {HTMLElement} */ (details.parentElement);
  /** @param {number} height */
  const resize = (height) => {
    const percent = Math.max(5, Math.min(85, (100 * height) / main.clientHeight));
    details.style.height = `${percent}%`;
    splitter.ariaValueNow = percent.toFixed(0);
  };
  let isChosen = false;
  // They take what short tracks leave free.
  watch(['recording'], () => {
    const needed = layOut([], []).reduce((sum, band) => sum + band.height, element('scroller').offsetTop + 24);
    const height = main.clientHeight;
    if (!isChosen) resize(Math.max(LEAST * height, Math.min(height - needed, MOST * height)));
  });
  splitter.addEventListener('pointerdown', (event) => {
    event.preventDefault();
    isChosen = true;
    splitter.setPointerCapture(event.pointerId);
  });
  splitter.addEventListener('pointermove', (event) => {
    if (splitter.hasPointerCapture(event.pointerId)) resize(innerHeight - event.clientY);
  });
  splitter.addEventListener('keydown', (event) => {
    const step = { ArrowUp: 40, ArrowDown: -40 }[event.key];
    isChosen ||= Boolean(step);
    if (step) resize(details.offsetHeight + step);
  });
}
