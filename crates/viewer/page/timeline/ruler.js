// The ruler above the tracks.

import { begin, widthOf } from '../canvas.js';
import { TIME_UNITS, count, length } from '../format.js';
import { state } from '../state.js';
import { styled } from '../theme.js';

/** @import {Scale} from './scene.js' */

/** The fewest pixels between two ticks. */
const SPACING = 120;

/**
 * Round places on the axis, which are whole units, and how far apart they are.
 * @param {Scale} scale
 */
export function ticks({ span: [start, end], pixels }) {
  const least = Math.max(SPACING / pixels, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((it) => it >= least) ?? least;
  const first = Math.floor(start / step);
  return {
    step,
    places: Array.from({ length: Math.floor(end / step) - first + 1 }, (_, index) => (first + index) * step),
  };
}

/**
 * With just the digits that tell it from its neighbours.
 * @param {number} place
 * @param {number} step
 * @param {number} last The greatest place in view.
 */
function tickLabel(place, step, last) {
  if (state.recording.unit !== 'ns') return count(place);
  const [size, name] = TIME_UNITS.find(([least]) => last >= least) ?? [1, 'ns'];
  const digits = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  return `${(place / size).toFixed(digits).replace(/(?<=\.(?:\d{3})+)(?=\d)/g, '\u2009')} ${name}`;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scale} scale
 */
export function drawRuler(canvas, scale) {
  const [context, height, { step, places }] = [begin(canvas), canvas.clientHeight, ticks(scale)];
  for (const place of places) {
    const x = Math.round(scale.x(place));
    context.fillStyle = styled('line');
    context.fillRect(x, 0, 1, height);
    context.fillStyle = styled('dim');
    // Within one unit there is no tick, so the last stays.
    const isShown = place >= scale.span[0] || step * scale.pixels > scale.width;
    if (isShown) context.fillText(tickLabel(place, step, scale.span[1]), Math.max(x, 0) + 5, height / 2 + 1);
  }

  const range = state.dragged ?? state.range;
  if (!range) return;
  const [[left, right], text] = [scale.edges(...range), length(Math.ceil(range[1]) - Math.floor(range[0]))];
  context.fillStyle = styled('accent-wash');
  context.fillRect(left, 0, right - left, height);
  context.fillStyle = styled('accent');
  [left, right - 1].forEach((x) => context.fillRect(x, 0, 1, height));
  const width = widthOf(context, text);
  if (width + 8 < right - left) context.fillText(text, (left + right - width) / 2, height / 2 + 1);
}
