// Draws the canvas of the tracks.

import { begin, write } from '../canvas.js';
import { state } from '../state.js';
import { styled } from '../theme.js';
import { drawCalls } from './calls.js';
import { drawIpc } from './ipc.js';
import { ROW } from './layout.js';
import { drawMarks, drawRuns, drawUntraced } from './marks.js';
import { ticks } from './ruler.js';
import { stretches } from './scene.js';

/** @import {Band} from './layout.js' */
/** @import {Brush, Scene} from './scene.js' */

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function drawTracks(canvas, scene) {
  const { picture, scale, bands, height } = scene;
  const context = begin(canvas);
  /** @type {Brush} */
  const brush = { ...scene, context, texts: [] };
  context.fillStyle = styled('grid');
  ticks(scale).places.forEach((place) => context.fillRect(Math.round(scale.x(place)), 0, 1, height));

  context.save();
  context.translate(0, -state.top);
  for (const band of bands) {
    const parts = stretches(picture, band, scale.span);
    drawRuns(brush, band);
    for (const stretch of band.rows ? parts : []) {
      drawIpc(brush, band, stretch);
      drawCalls(brush, band, stretch);
    }
    parts.forEach((stretch) => drawUntraced(brush, band, stretch));
    parts.forEach((stretch) => drawMarks(brush, band, stretch));
    drawSelection(brush, band);
    context.fillStyle = styled('line');
    context.fillRect(0, band.top + band.height - 1, scale.width, 1);
  }
  context.fillStyle = styled('text');
  for (const { text, left, right, middle, isFaint } of brush.texts) {
    context.globalAlpha = isFaint ? 0.78 : 1;
    write(context, text, left, right, middle);
  }
  context.restore();
  drawRange(brush);
}

/**
 * The selected call, and its step.
 * @param {Brush} brush
 * @param {Band} band
 */
function drawSelection({ context, scale, picture }, band) {
  if (!state.details || state.details.call.place[1] >= band.rows) return;
  const {
    place: [track, depth, position],
    span: whole,
  } = state.details.call;
  // Its bar knows where it lies within a unit of time.
  const bar = picture.bars(track, depth).find((it) => it[7] === position);
  const [start, end] = bar ? [bar[3], bar[4]] : whole;
  const top = band.rowsTop + depth * ROW;
  for (const {
    span: [from, to],
  } of stretches(picture, band, scale.span).filter((it) => it.track === track)) {
    if (start > to || end < from) continue;
    const [left, right] = scale.edges(
      state.by === 'cpu' ? Math.max(start, from) : start,
      state.by === 'cpu' ? Math.min(end, to) : end,
    );
    [context.strokeStyle, context.lineWidth] = [styled('text'), 2];
    context.strokeRect(left, top, Math.max(right - left - 1, 2), ROW - 1);
    if (state.cursor && state.tab === 'call' && state.cursor[0] <= to && state.cursor[1] >= from) {
      const [stepLeft, stepRight] = scale.edges(...state.cursor);
      context.strokeStyle = styled('accent');
      context.strokeRect(stepLeft, top + ROW + 1, Math.max(stepRight - stepLeft - 1, 0), ROW - 3);
    }
  }
}

/** @param {Brush} brush */
function drawRange({ context, scale, height }) {
  const range = state.dragged ?? state.range;
  if (!range) return;
  const [left, right] = scale.edges(...range);
  [context.fillStyle, context.globalAlpha] = [styled('page'), 0.35];
  context.fillRect(0, 0, left, height);
  context.fillRect(right, 0, scale.width - right, height);
  [context.fillStyle, context.globalAlpha] = [styled('accent'), 1];
  [left, right - 1].forEach((x) => context.fillRect(x, 0, 1, height));
}
