// Draws the strip above a track's calls: where it ran, where nothing was traced, and what happened to it.

import { LEAST_TEXT_WIDTH } from '../canvas.js';
import { trackLabel } from '../format.js';
import { state } from '../state.js';
import { colour, styled } from '../theme.js';
import { STRIP } from './layout.js';
import { touching } from './picture.js';
import { runsOf } from './scene.js';

/** @import {Span} from '../types.js' */
/** @import {Band} from './layout.js' */
/** @import {Brush} from './scene.js' */

/** The strip's boxes, from the top of the band. */
const [TOP, HEIGHT] = [3, STRIP - 6];
/** A mark that would be nearer than so many pixels to the last is only a line. */
const CROWDED = 7;

/** The lane and the colour of each kind of mark, and its corners around the middle of the strip. */
export const MARKS = /** @type {const} */ ([
  [
    'interrupts',
    'interrupt',
    [
      [-3.5, -10],
      [3.5, -10],
      [0, -4],
    ],
  ],
  [
    'writes',
    'write',
    [
      [0, -1],
      [4, 3],
      [0, 7],
      [-4, 3],
    ],
  ],
  [
    'gaps',
    'bad',
    [
      [0, -8],
      [9, -4],
      [0, 1],
    ],
  ],
]);

/** @type {Map<string, CanvasPattern | null>} */
const hatchings = new Map();

/** @param {CanvasRenderingContext2D} context */
function hatching(context) {
  if (!hatchings.has(state.theme)) {
    const tile = new OffscreenCanvas(6, 6);
    const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext('2d'));
    [pen.fillStyle, pen.globalAlpha] = [styled('dim'), 0.35];
    for (let x = 0; x < 6; x++) pen.fillRect(x, 5 - x, 1, 1);
    hatchings.set(state.theme, context.createPattern(tile, 'repeat'));
  }
  return hatchings.get(state.theme) ?? '';
}

/**
 * @param {Brush} brush
 * @param {Band} band
 */
export function drawRuns({ context, scale, picture, texts }, band) {
  const [isStream, top] = [state.by === 'cpu', band.top + TOP];
  for (const [start, end, count, , , , track, stream] of touching(runsOf(picture, band), scale.span)) {
    const [left, right] = scale.edges(start, end);
    const name = isStream ? trackLabel(Number(track)) : state.recording.streams[stream];
    context.fillStyle = isStream ? colour(name, false) : styled('running');
    context.fillRect(left, top, right - left, HEIGHT);
    [context.fillStyle, context.globalAlpha] = [styled('good'), right - left > CROWDED ? 1 : 0.4];
    context.fillRect(left, top, 1, HEIGHT);
    context.globalAlpha = 1;
    // A thread's own strip has room for a name only until its first untraced time. A stream's has nothing else to say.
    const from = Math.max(start, scale.span[0]);
    const pause = isStream
      ? undefined
      : touching(picture.bars(Number(track), 'untraced'), [from, end]).find((it) => it[1] > from);
    const [textLeft, textRight] = [Math.max(left + 2, 0), pause ? Math.min(scale.x(pause[0]), right) : right];
    if (
      count === 1 &&
      (isStream || state.recording.streams.length > 1) &&
      textRight - textLeft > 2 * LEAST_TEXT_WIDTH
    ) {
      texts.push({ text: name, left: textLeft, right: textRight, middle: top + HEIGHT / 2 });
    }
  }
}

/**
 * Veils the calls for as long as nothing was traced.
 * @param {Brush} brush
 * @param {Band} band
 * @param {{track: number, span: Span}} stretch
 */
export function drawUntraced({ context, scale, picture, texts }, band, { track, span }) {
  const top = band.top + TOP;
  for (const [start, end, count, longestStart, longestEnd, , reason] of touching(
    picture.bars(track, 'untraced'),
    span,
  )) {
    // Of several, only the longest is known to be untraced throughout.
    const [from, to] = [
      Math.max(count > 1 ? longestStart : start, span[0]),
      Math.min(count > 1 ? longestEnd : end, span[1]),
    ];
    if (from >= to) continue;
    const [left, right] = scale.edges(from, to);
    const cover = Math.min((to - from) * scale.pixels, 1);
    [context.fillStyle, context.globalAlpha] = [styled('page'), Math.max(cover, 0.4)];
    context.fillRect(left, top, right - left, HEIGHT);
    context.globalAlpha = 0.55 * cover;
    context.fillRect(left, band.top + STRIP, right - left, band.height - STRIP - 1);
    [context.fillStyle, context.globalAlpha] = [hatching(context), 1];
    context.fillRect(left, top, right - left, HEIGHT);
    if (right - left > 5 * LEAST_TEXT_WIDTH && state.by !== 'cpu') {
      const text = reason === 'kernel' ? 'untraced kernel' : String(reason).replace('-', ' ');
      texts.push({ text, left: Math.max(left + 4, 0), right, middle: top + HEIGHT / 2, isFaint: true });
    }
  }
}

/**
 * @param {Brush} brush
 * @param {Band} band
 * @param {{track: number, span: Span}} stretch
 */
export function drawMarks({ context, scale, picture }, band, { track, span }) {
  const middle = band.top + STRIP / 2;
  for (const [lane, name, corners] of MARKS) {
    context.fillStyle = styled(name);
    let last = -Infinity;
    for (const [start] of touching(picture.bars(track, lane), span)) {
      const x = Math.round(scale.x(start));
      if (lane === 'gaps') context.fillRect(x, band.top + 2, 1, x - last < CROWDED ? STRIP - 4 : band.height - 3);
      if (x - last < CROWDED) {
        context.fillRect(x, middle + corners[0][1], 1, 3);
      } else {
        context.beginPath();
        corners.forEach(([across, down]) => context.lineTo(x + 0.5 + across, middle + down));
        context.fill();
      }
      last = x;
    }
  }
}
