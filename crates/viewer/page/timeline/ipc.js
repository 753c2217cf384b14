// Draws the row of instructions per cycle.

import { state } from '../state.js';
import { styled } from '../theme.js';
import { IPC, STRIP } from './layout.js';
import { touching } from './picture.js';

/** @import {Span} from '../types.js' */
/** @import {Band} from './layout.js' */
/** @import {Brush} from './scene.js' */

/** @type {WeakMap<object, number>} */
const scales = new WeakMap();

/** The top of the row, which is about twice the mean. One scale for a recording keeps its tracks and views comparable. */
export function mostIpc() {
  const { tracks } = state.recording;
  if (!scales.has(tracks)) {
    const [instructions, cycles] = tracks.reduce(
      (sums, it) => [sums[0] + it.instructions, sums[1] + it.cycles],
      [0, 0],
    );
    scales.set(tracks, [0.25, 0.5, 1, 2, 4].find((most) => most * cycles >= 2 * instructions) ?? 8);
  }
  return scales.get(tracks) ?? 1;
}

/**
 * @param {Brush} brush
 * @param {Band} band
 * @param {{track: number, span: Span}} stretch
 */
export function drawIpc({ context, scale, picture }, band, { track, span }) {
  const [bottom, room, most] = [band.top + STRIP + IPC - 3, IPC - 3, mostIpc()];
  context.fillStyle = styled('ipc');
  for (const [start, end, instructions, cycles] of touching(picture.ipc.get(track) ?? [], span)) {
    const [left, right] = scale.edges(Math.max(start, span[0]), Math.min(end, span[1]));
    const height = cycles && Math.max(1, room * Math.min(instructions / cycles / most, 1));
    context.fillRect(left, bottom - height, right - left, height);
  }
}
