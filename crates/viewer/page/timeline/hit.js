// What lies under the pointer, and what a tooltip says of it.

import { baseName, count, counted, length, time, trackLabel } from '../format.js';
import { state } from '../state.js';
import { ROW, STRIP } from './layout.js';
import { MARKS } from './marks.js';
import { touching } from './picture.js';
import { runsOf, stretches } from './scene.js';

/** @import {Bar, CallPlace, Span} from '../types.js' */
/** @import {Band} from './layout.js' */
/** @import {Scene} from './scene.js' */

/**
 * @typedef {object} Hit
 * @property {(string | false)[]} lines
 * @property {Span} span
 * @property {CallPlace} [call] What a click selects.
 * @property {number} [step]
 */

/** @type {Record<string, string>} */
const REASONS = {
  kernel: 'in a kernel that was not traced',
  'switched-out': 'switched out',
  paused: 'tracing was paused',
  parked: 'another task ran',
};

/** @type {(place: number) => string} */
const at = (place) => `at ${state.recording.unit ? time(place) : `instruction ${count(Math.floor(place))}`}`;

/**
 * @param {Scene} scene
 * @param {number} x
 * @param {number} y From the top of the canvas.
 * @returns {Hit | undefined}
 */
export function hitAt(scene, x, y) {
  const down = y + state.top;
  const band = scene.bands.find(({ top, height }) => down >= top && down < top + height);
  if (!band) return undefined;
  const place = scene.scale.place(x);
  const { track } = stretches(scene.picture, band, [place, place]).at(0) ?? { track: -1 };
  if (down < band.top + STRIP) return hitStrip(scene, band, track, x);
  const depth = Math.floor((down - band.rowsTop) / ROW);
  if (depth < 0) return hitIpc(scene, track, x);
  return depth < band.rows ? (hitInstruction(scene, track, depth, x) ?? hitCall(scene, track, depth, x)) : undefined;
}

/**
 * The nearest thing within so many pixels.
 * @template {[start: number, end: number, ...unknown[]]} T
 * @param {Scene} scene
 * @param {T[]} row
 * @param {number} x
 * @param {number} reach
 */
function nearest({ scale }, row, x, reach) {
  const place = scale.place(x);
  /** @type {(thing: T) => number} */
  const distance = ([start, end]) => Math.max(start - place, place - end, 0);
  const near = touching(row, [scale.place(x - reach), scale.place(x + reach)]);
  return near.sort((one, other) => distance(one) - distance(other)).at(0);
}

/** @type {(scene: Scene, track: number, depth: number, x: number) => Hit | undefined} */
function hitCall(scene, track, depth, x) {
  const bar = nearest(scene, scene.picture.bars(track, depth), x, 2);
  if (!bar) return undefined;
  const [, , calls, start, end, duration, label, position] = bar;
  const { label: name, module, kernel } = scene.picture.functions[label];
  const cost = calls > 1 ? `${length(duration)}, the longest of ${count(calls)} calls here` : length(duration);
  const lines = [name, cost, `${baseName(module)}${kernel ? ', kernel code' : ''}`];
  return { lines, span: [start, end], call: [track, depth, position] };
}

/** @type {(scene: Scene, track: number, depth: number, x: number) => Hit | undefined} */
function hitInstruction(scene, track, row, x) {
  const found = nearest(scene, scene.picture.instructions.get(track) ?? [], x, 0);
  if (found?.[2] !== row - 1) return undefined;
  const [start, end, depth, position, address, text] = found;
  const caller = scene.picture.bars(track, depth).findLast((bar) => bar[7] <= position);
  return {
    lines: [text, `0x${address}`],
    span: [start, end],
    call: [track, depth, caller?.[7] ?? position],
    step: position,
  };
}

/** @type {(scene: Scene, track: number, x: number) => Hit | undefined} */
function hitIpc(scene, track, x) {
  const bar = nearest(scene, scene.picture.ipc.get(track) ?? [], x, 2);
  if (!bar?.[3]) return undefined;
  const [start, end, instructions, cycles] = bar;
  const work = `${counted(instructions, 'instruction')} in ${counted(cycles, 'cycle')}`;
  return { lines: [`${(instructions / cycles).toFixed(2)} IPC`, work], span: [start, end] };
}

/** @type {(scene: Scene, band: Band, track: number, x: number) => Hit | undefined} */
function hitStrip(scene, band, track, x) {
  /** @type {(bar: Bar, heading: string, detail: string, which: string) => Hit} */
  const hit = ([, , things, start, end], heading, detail, which) => ({
    lines: [heading, detail, things > 1 && `the ${which} of ${count(things)} here`],
    span: [start, end],
  });
  for (const [lane] of MARKS.toReversed()) {
    // A gap lies between runs, so any track of a stream may have it.
    const tracks = lane === 'gaps' ? band.tracks : [track];
    const mark = tracks.map((number) => nearest(scene, scene.picture.bars(number, lane), x, 4)).find(Boolean);
    if (!mark) continue;
    const heading = { gaps: `Gap: ${mark[6]}`, writes: `ptwrite ${mark[6]}`, interrupts: 'Interrupt or exception' }[
      lane
    ];
    return hit(mark, heading, at(mark[3]), 'first');
  }
  const untraced = nearest(scene, scene.picture.bars(track, 'untraced'), x, 0.5);
  if (untraced)
    return hit(untraced, `Untraced: ${REASONS[untraced[6]] ?? untraced[6]}`, length(untraced[5]), 'longest');
  const run = nearest(scene, runsOf(scene.picture, band), x, 2);
  if (!run) return undefined;
  const heading = `${trackLabel(Number(run[6]))} ran in ${state.recording.streams[run[7]]}`;
  return hit(run, heading, `${length(run[5])}, beginning ${at(run[3])}`, 'longest');
}
