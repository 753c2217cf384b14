// Lays out the frames of a flame graph, and draws them.

import { LEAST_TEXT_WIDTH, begin, write } from '../canvas.js';
import { colour, styled } from '../theme.js';
import { Scale } from '../timeline/scene.js';

/** @import {Flame, Fn} from '../types.js' */

export const FLAME_ROW = 18;
/** Narrower boxes are not drawn. */
const LEAST_WIDTH = 0.4;

/**
 * @typedef {object} Box
 * @property {string} label
 * @property {Fn} [fn] Unless it is a thread or a marker.
 * @property {Box} [parent]
 * @property {number} depth
 * @property {number} time
 * @property {number} instructions
 * @property {number} weight One of those two.
 * @property {number} start The weight of all that lies to its left.
 * @property {number} filled That of its callees.
 */

/**
 * Depth first, beginning with one for everything.
 * @param {Flame} flame
 * @param {boolean} isByTime
 */
export function boxesOf({ frames, functions, whole }, isByTime) {
  const [time, instructions] = [whole.time ?? 0, whole.instructions];
  /** @type {Box[]} */
  const boxes = [
    { label: 'all', depth: 0, time, instructions, weight: isByTime ? time : instructions, start: 0, filled: 0 },
  ];
  const path = [boxes[0]];
  for (const [depth, name, ...costs] of frames) {
    const [parent, fn, weight] = [
      path[depth],
      typeof name === 'number' ? functions[name] : undefined,
      costs[isByTime ? 0 : 1],
    ];
    const place = { parent, depth: depth + 1, weight, start: parent.start + parent.filled, filled: 0 };
    path[depth + 1] = { label: fn?.label ?? String(name), fn, time: costs[0], instructions: costs[1], ...place };
    parent.filled += weight;
    boxes.push(path[depth + 1]);
  }
  return boxes;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Box[]} boxes
 * @param {Box} zoomed The one that takes the whole width.
 */
export function drawFlame(canvas, boxes, zoomed) {
  const scale = new Scale(canvas.clientWidth, [zoomed.start, zoomed.start + (zoomed.weight || 1)]);
  const shown = boxes.filter(({ start, weight }) => {
    return start < scale.span[1] && start + weight > scale.span[0] && weight * scale.pixels >= LEAST_WIDTH;
  });
  canvas.style.height = `${(shown.reduce((most, box) => Math.max(most, box.depth), 0) + 1) * FLAME_ROW}px`;
  const context = begin(canvas);
  for (const { label, fn, depth, start, weight } of shown) {
    const [[left, right], top] = [scale.edges(start, start + weight), depth * FLAME_ROW + 1];
    context.fillStyle = fn ? colour(fn.name, fn.kernel, depth < zoomed.depth ? 'grey' : 'full') : styled('hover');
    context.fillRect(left, top, right - left - (right - left > 3 ? 1 : 0), FLAME_ROW - 1);
    context.fillStyle = styled('text');
    if (right - left >= LEAST_TEXT_WIDTH) write(context, label, Math.max(left, 0), right, top + (FLAME_ROW - 1) / 2);
  }
}
