// Draws the calls of a track, and its instructions once they are wide enough.

import { LEAST_TEXT_WIDTH, widthOf } from '../canvas.js';
import { length } from '../format.js';
import { state } from '../state.js';
import { colour, styled } from '../theme.js';
import { ROW } from './layout.js';
import { touching } from './picture.js';

/** @import {Bar, Fn, Span} from '../types.js' */
/** @import {Band} from './layout.js' */
/** @import {Brush} from './scene.js' */

/** @type {WeakMap<Fn, {key: string, full: string, pale: string}>} */
const fills = new WeakMap();

const isSearching = () => state.tab === 'durations' && state.name !== '' && !state.compared;

/**
 * All but the function that was searched for are grey, until one of its calls is chosen.
 * @param {Fn} fn
 * @param {string} key Stands for all else that the colours depend on.
 */
function fillsOf(fn, key) {
  let known = fills.get(fn);
  if (known?.key !== key) {
    const isGrey = isSearching() && (fn.name !== state.name || fn.module !== state.module);
    const [full, pale] = /** @type {const} */ (['full', 'pale']).map((it) =>
      colour(fn.name, fn.kernel, isGrey ? 'grey' : it),
    );
    fills.set(fn, (known = { key, full, pale }));
  }
  return known;
}

/**
 * @param {Brush} brush
 * @param {Band} band
 * @param {{track: number, span: Span}} stretch
 */
export function drawCalls(brush, band, { track, span }) {
  const first = Math.max(0, Math.floor((state.top - band.rowsTop) / ROW));
  const last = Math.min(band.rows, Math.ceil((state.top + brush.height - band.rowsTop) / ROW));
  for (let depth = first; depth <= last; depth++) {
    const bars = touching(brush.picture.bars(track, depth), span);
    // The first row that is left out shows as a sliver.
    drawRow(brush, bars, span, band.rowsTop + depth * ROW, depth < band.rows ? ROW - 1 : 3);
  }
  drawInstructions(brush, band, touching(brush.picture.instructions.get(track) ?? [], span));
}

/**
 * @param {Brush} brush
 * @param {Bar[]} bars
 * @param {Span} span What they are cut to.
 * @param {number} top
 * @param {number} height
 */
function drawRow({ context, scale, picture, texts }, bars, [from, to], top, height) {
  const key = `${state.theme} ${isSearching()} ${state.name} ${state.module}`;
  /** @type {(start: number, end: number) => number[]} */
  const edges = (start, end) => scale.edges(Math.max(start, from), Math.min(end, to));
  /** @type {{label: Bar[6], left: number, right: number, duration: number | null}[]} */
  const named = [];
  // Boxes of one colour that adjoin are painted as one, and a picture has tens of thousands.
  let box = { fill: '', left: 0, right: 0 };
  /** @type {(fill: string, left: number, right: number) => void} */
  const paint = (fill, left, right) => {
    if (fill === box.fill && left <= box.right) {
      box.right = Math.max(right, box.right);
    } else {
      context.fillStyle = box.fill;
      context.fillRect(box.left, top, box.right - box.left, height);
      box = { fill, left, right };
    }
  };
  for (const [start, end, count, longestStart, longestEnd, duration, label] of bars) {
    const [[left, right], { full, pale }] = [edges(start, end), fillsOf(picture.functions[label], key)];
    // One call ends in a seam, and a summary has none.
    if (count === 1) paint(full, left, right - Number(right - left > 3));
    else paint(pale, left - Number(left - box.right === 1), right);
    if (count > 1 && (longestEnd - longestStart) * scale.pixels >= 1) {
      const [longestLeft, longestRight] = edges(longestStart, longestEnd);
      paint(full, longestLeft, longestRight);
    }
    // Short calls share one name where they adjoin, and the longest of each bar is of the same function.
    const [last, isShort] = [named.at(-1), right - left < LEAST_TEXT_WIDTH];
    if (isShort && last?.duration === null && last.label === label && left - last.right <= 2) last.right = right;
    else named.push({ label, left, right, duration: isShort || count > 1 ? null : duration });
  }
  paint('', 0, 0);

  for (const { label, left, right, duration } of height > 10 ? named : []) {
    const [start, end, name] = [Math.max(left, 0), Math.min(right, scale.width), picture.functions[label].label];
    if (end - start < (duration === null ? 3 : 1) * LEAST_TEXT_WIDTH) continue;
    const middle = top + height / 2;
    texts.push({ text: duration === null ? `${name}, …` : name, left: start, right: end, middle });
    const [taken, cost] = [widthOf(context, name) + 8, duration === null ? '' : length(duration)];
    if (cost && taken + widthOf(context, cost) + 8 < end - start) {
      texts.push({ text: cost, left: start + taken, right: end, middle, isFaint: true });
    }
  }
}

/**
 * Each lies just below its own call.
 * @param {Brush} brush
 * @param {Band} band
 * @param {import('../types.js').Instruction[]} instructions
 */
function drawInstructions({ context, scale, texts }, band, instructions) {
  for (const [start, end, depth, , , text] of instructions.filter((it) => it[2] + 1 < band.rows)) {
    const [[left, right], top] = [scale.edges(start, end), band.rowsTop + (depth + 1) * ROW];
    context.fillStyle = styled(right - left > 6 ? 'hover' : 'line');
    context.fillRect(left, top, right - left - (right - left > 2 ? 1 : 0), ROW - 1);
    if (right - left >= LEAST_TEXT_WIDTH)
      texts.push({ text, left: Math.max(left, 0), right, middle: top + (ROW - 1) / 2 });
  }
}
