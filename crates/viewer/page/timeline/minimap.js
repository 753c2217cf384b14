// The whole recording in a strip: how many calls begin in each part of it, and which part is in view.

import { moveView, view } from '../actions.js';
import { Channel, ignoreRefusal } from '../api.js';
import { begin, onNextFrame } from '../canvas.js';
import { state, watch } from '../state.js';
import { styled } from '../theme.js';
import { Scale } from './scene.js';

/** @import {Span} from '../types.js' */

/** It has at least so many columns, and counts the calls of so many tracks down to this depth. */
const [COLUMNS, TRACKS, DEPTH] = [200, 32, 48];

/** @param {HTMLCanvasElement} canvas */
export function startMinimap(canvas) {
  const channel = new Channel();
  let columns = { grain: 1, calls: /** @type {number[]} */ ([]) };
  const whole = () => new Scale(canvas.clientWidth, [0, Math.max(state.recording.length, 1)]);
  const redraw = onNextFrame(() => draw(canvas, whole(), columns));
  new ResizeObserver(redraw).observe(canvas);
  watch(['view', 'range', 'theme'], redraw);

  watch(['recording'], async () => {
    const { length, tracks } = state.recording;
    if (!tracks.length) return;
    const busiest = tracks.toSorted((one, other) => other.instructions - one.instructions).slice(0, TRACKS);
    const query = { start: 0, end: length, grain: Math.max(length / COLUMNS, 1), top: 0, bottom: DEPTH };
    const numbers = busiest.map((track) => track.number).join();
    const timeline = await channel.ask('timeline', { ...query, tracks: numbers }).catch(ignoreRefusal);
    if (!timeline) return;
    // Cells begin at round times, and the axis need not.
    columns = { grain: timeline.grain, calls: [] };
    const offset = Number(BigInt(state.recording.origin) % BigInt(timeline.grain));
    for (const [start, , count] of timeline.rows.flatMap(({ lane, bars }) => (typeof lane === 'number' ? bars : []))) {
      const column = Math.floor((start + offset) / timeline.grain);
      columns.calls[column] = (columns.calls[column] ?? 0) + count;
    }
    redraw();
  });
  listen(canvas, whole);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scale} scale
 * @param {{grain: number, calls: number[]}} columns
 */
function draw(canvas, scale, { grain, calls }) {
  const [context, height, most] = [begin(canvas), canvas.clientHeight, Math.max(...calls.flat(), 1)];
  const [left, right] = scale.edges(...view());
  const offset = Number(BigInt(state.recording.origin) % BigInt(grain));
  context.fillStyle = styled('raised');
  context.fillRect(0, 0, scale.width, height);
  context.fillStyle = styled(state.view ? 'accent-wash' : 'page');
  context.fillRect(left, 0, right - left, height);
  context.fillStyle = styled('ipc');
  calls.forEach((count, column) => {
    const [from, to] = scale.edges(column * grain - offset, (column + 1) * grain - offset);
    const size = Math.max(1, (height - 5) * Math.sqrt(count / most));
    context.fillRect(from, height - size, Math.max(to - from - 1, 1), size);
  });
  context.fillStyle = styled('accent');
  if (state.view) [left - 1, right - 1].forEach((x) => context.fillRect(x, 0, 2, height));
  if (state.range) {
    const [from, to] = scale.edges(...state.range);
    context.fillRect(from, 0, to - from, 3);
  }
}

/**
 * Dragging the part in view moves it, and dragging elsewhere chooses another. A click goes there.
 * @param {HTMLCanvasElement} canvas
 * @param {() => Scale} whole
 */
function listen(canvas, whole) {
  let drag = { x: 0, before: /** @type {Span} */ ([0, 0]), isMove: false, hasMoved: false };
  canvas.addEventListener('pointerdown', ({ pointerId, offsetX }) => {
    const [left, right] = whole().edges(...view());
    drag = {
      x: offsetX,
      before: view(),
      isMove: state.view !== null && offsetX > left - 4 && offsetX < right + 4,
      hasMoved: false,
    };
    canvas.setPointerCapture(pointerId);
  });
  canvas.addEventListener('pointermove', ({ pointerId, offsetX }) => {
    if (!canvas.hasPointerCapture(pointerId) || (!drag.hasMoved && Math.abs(offsetX - drag.x) < 3)) return;
    const [from, to] = [drag.x, Math.max(offsetX, 0)].map((x) => whole().place(x));
    drag.hasMoved = true;
    moveView(
      drag.isMove ? [drag.before[0] + to - from, drag.before[1] + to - from] : [Math.min(from, to), Math.max(from, to)],
    );
  });
  canvas.addEventListener('pointerup', ({ offsetX }) => {
    const [middle, half] = [whole().place(offsetX), (drag.before[1] - drag.before[0]) / 2];
    if (!drag.hasMoved) moveView([middle - half, middle + half]);
  });
}
