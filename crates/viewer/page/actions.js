// What the user can do, from wherever on the page.

import { go, move, state } from './state.js';
import { layOut, revealing } from './timeline/layout.js';

/** @import {Call, CallPlace, Fn, Span} from './types.js' */

/** What the timeline shows. */
export function view() {
  return within(state.view ?? [0, Infinity]);
}

/**
 * A span that is moved and cut to lie on the axis, and is no narrower than can be drawn.
 * @param {Span} span
 * @returns {Span}
 */
function within([start, end]) {
  const whole = Math.max(state.recording.length, 1);
  const width = Math.min(Math.max(end - start, narrowest()), whole);
  const left = Math.max(0, Math.min(start, whole - width));
  return [left, left + width];
}

/** One unit of time can hold a great many instructions, and a float has 53 bits. */
function narrowest() {
  return Math.max(state.recording.unit ? 2 ** -14 : 4, state.recording.length * 2 ** -44);
}

/**
 * The state for showing a span, with no more digits than can be seen.
 * @param {Span} span
 * @returns {{view: Span | null}}
 */
function showing(span) {
  const [start, end] = within(span);
  const digits = Math.min(Math.max(5 - Math.floor(Math.log10(end - start)), 0), 20);
  const isAll = end - start >= state.recording.length;
  return { view: isAll ? null : [Number(start.toFixed(digits)), Number(end.toFixed(digits))] };
}

/** @type {(span: Span) => void} */
export const moveView = (span) => move(showing(span));

/**
 * @param {number} factor Below 1 zooms in.
 * @param {number} pivot The share of the view's width at which nothing moves.
 */
export function zoom(factor, pivot) {
  const [start, end] = view();
  const width = Math.max((end - start) * factor, narrowest());
  const left = start + pivot * (end - start - width);
  moveView([left, left + width]);
}

/** @param {number} share Of the view's width. */
export function pan(share) {
  const [start, end] = view();
  moveView([start + share * (end - start), end + share * (end - start)]);
}

/**
 * The state for showing a span with some room around it.
 * @param {Span} span
 */
export function fitting([start, end]) {
  const width = end - start || 1;
  return showing([start - width / 8, start + width + width / 8]);
}

/**
 * The state for bringing a span into view, by as little as that takes.
 * @param {Span} span
 */
export function including([start, end]) {
  const [left, right] = view();
  return end >= left && start <= right ? {} : showing([start - (right - left) / 2, start + (right - left) / 2]);
}

export function fitSelection() {
  const span = state.range && state.tab !== 'call' ? state.range : (state.details?.call.span ?? state.range);
  if (span) go(fitting(span));
}

/**
 * @param {CallPlace} call
 * @param {number | null} [step]
 */
export function selectCall(call, step = null) {
  go({ call, step, tab: 'call', ...revealing(call) });
}

/**
 * The state for selecting a call and bringing the timeline to it.
 * @param {Call} call
 */
export function visiting(call) {
  return { call: call.place, step: null, ...fitting(call.span), ...revealing(call.place, call.stream) };
}

/** @type {(fn: Fn) => void} */
export const chooseFunction = ({ name, module }) => go({ name, module, compared: null, tab: 'durations' });

/** @param {Span} span */
export function selectRange([start, end]) {
  const [from, to] = [Math.max(Math.floor(start), 0), Math.min(Math.ceil(end), state.recording.length + 1)];
  const tab = ['flame', 'durations'].includes(state.tab) ? state.tab : 'functions';
  go({ range: from < to ? [from, to] : null, dragged: null, compared: null, tab });
}

export function clearSelection() {
  go(state.range ? { range: null, compared: null } : { call: null, step: null, name: '', module: '', compared: null });
}

/** @type {(by: string) => void} */
export const groupBy = (by) => go(by === state.by ? {} : { by, top: 0, folded: [], deep: [] });

export function toggleFolding() {
  go({ folded: state.folded.length ? [] : layOut().map((band) => band.number), top: 0 });
}
