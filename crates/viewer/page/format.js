// Numbers as text, with the digits that the command prints.

import { state } from './state.js';

/** @import {Span, Track, Weight} from './types.js' */

const GROUPS = new Intl.NumberFormat('en-US');
/** @type {[size: number, name: string][]} */
export const TIME_UNITS = [
  [1e9, 's'],
  [1e6, 'ms'],
  [1e3, 'µs'],
  [1, 'ns'],
];

/** @type {(value: number) => string} */
export const count = (value) => GROUPS.format(value);

/** @type {(value: number, noun: string) => string} */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

/** @type {(weight: Weight) => string | null} */
export const ipc = ({ instructions, cycles }) => (cycles ? (instructions / cycles).toFixed(2) : null);

/** @type {(instructions: number) => string | null} */
export const work = (instructions) => (state.recording.hasInstructions ? counted(instructions, 'instruction') : null);

/** @type {(weight: Weight) => number} */
export const weigh = (weight) => weight.time ?? weight.instructions;

/** @type {(path: string) => string} */
export const baseName = (path) => path.slice(path.lastIndexOf('/') + 1);

/**
 * A whole number of units of the axis.
 * @param {number} value
 */
export function length(value) {
  if (state.recording.unit !== 'ns') return counted(value, state.recording.unit ? 'tick' : 'insn');
  const [size, name] = TIME_UNITS.find(([least]) => value >= least) ?? [1, 'ns'];
  return size === 1 ? `${value} ns` : `${(Math.floor(value / (size / 1000)) / 1000).toFixed(3)} ${name}`;
}

/**
 * The time of a whole place on the axis, as `--time` takes it.
 * @param {number} place
 */
export function time(place) {
  const digits = String(BigInt(state.recording.origin) + BigInt(Math.floor(place)));
  return state.recording.unit === 'ns' ? digits.padStart(10, '0').replace(/\d{9}$/, '.$&') : digits;
}

/** @type {(part: Span) => string} */
export const timeOption = ([from, to]) => `--time ${from > 0 ? time(from) : ''}..${time(to)}`;

/**
 * Its name, and what tells it from others of that name.
 * @param {Track | undefined} track
 * @returns {[string, string]}
 */
export function trackName(track) {
  if (track && track.task !== null) return [track.taskName ?? '', `task ${track.task}`];
  // Each CPU has an idle thread.
  if (track?.tid === 0) return [track.name ?? 'idle', state.recording.streams[track.streams[0]] ?? ''];
  return [track?.name ?? (track?.tid ? 'thread' : 'trace'), String(track?.tid ?? '')];
}

/** @type {WeakMap<Track[], Map<number, string>>} */
const labels = new WeakMap();

/**
 * Both of those, for the track with a number.
 * @param {number} number
 */
export function trackLabel(number) {
  const { tracks } = state.recording;
  if (!labels.has(tracks)) labels.set(tracks, new Map(tracks.map((it) => [it.number, trackName(it).join(' ').trim()])));
  return labels.get(tracks)?.get(number) ?? '';
}
