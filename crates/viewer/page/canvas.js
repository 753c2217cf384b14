// What all canvases need.

import { styled } from './theme.js';

/** A box that is narrower than this gets no text. */
export const LEAST_TEXT_WIDTH = 22;

/** @type {Map<string, number>} */
const widths = new Map();

/**
 * Clears a canvas and gives its context, which then draws in the pixels of the page, sharply on any screen.
 * @param {HTMLCanvasElement} canvas
 */
export function begin(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.font = `11px ${styled('sans')}`;
  context.textBaseline = 'middle';
  return context;
}

/**
 * Writes as much of a text as fits between two edges.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} left
 * @param {number} right
 * @param {number} middle Its height.
 */
export function write(context, text, left, right, middle) {
  const room = right - left - 7;
  let shown = text;
  for (let kept = text.length; kept >= 2;) {
    const width = widthOf(context, shown);
    if (width <= room) return context.fillText(shown, left + 4, middle + 0.5);
    kept = Math.min(kept - 1, Math.floor((kept * room) / width));
    shown = `${text.slice(0, kept)}…`;
  }
  return text.length === 1 ? context.fillText(text, left + 4, middle + 0.5) : undefined;
}

/** @type {(context: CanvasRenderingContext2D, text: string) => number} */
export function widthOf(context, text) {
  if (widths.size > 20000) widths.clear();
  const width = widths.get(text) ?? context.measureText(text).width;
  widths.set(text, width);
  return width;
}

/**
 * Gives a function that has `draw` called before the next frame, once however often it is asked.
 * @param {() => void} draw
 */
export function onNextFrame(draw) {
  let request = 0;
  return () => {
    request ||= requestAnimationFrame(() => {
      request = 0;
      draw();
    });
  };
}
