// Zooming and panning for as long as W, A, S or D is held.

import { pan, view, zoom } from '../actions.js';
import { state } from '../state.js';

/** Which way each key zooms and pans. */
const KEYS = new Map([
  ['KeyW', [-1, 0]],
  ['KeyS', [1, 0]],
  ['KeyA', [0, -1]],
  ['KeyD', [0, 1]],
]);
/** In a second, the view's width is halved so often, or it moves by so many widths. */
const [ZOOM_SPEED, PAN_SPEED] = [5, 1.2];
/** However short a press is, it acts for so many seconds. */
const TAP = 0.06;

/** @type {Set<string>} */
const held = new Set();
/** @type {number | null} */
let aim = null;
let [lastFrame, request] = [0, 0];

/** @param {number | null} share Where the pointer is in the view, if it is. */
export function aimAt(share) {
  aim = share;
}

/**
 * Returns whether it is one of the keys.
 * @param {string} code
 */
export function press(code) {
  if (KEYS.has(code) && !held.has(code)) {
    held.add(code);
    act(code, TAP);
    lastFrame = performance.now() + 1000 * TAP;
    request ||= requestAnimationFrame(onFrame);
  }
  return KEYS.has(code);
}

/** @param {string} [code] By default, all. */
export function release(code) {
  if (code) held.delete(code);
  else held.clear();
}

/** @param {number} now */
function onFrame(now) {
  if (now > lastFrame) held.forEach((code) => act(code, Math.min(now - lastFrame, 100) / 1000));
  lastFrame = Math.max(now, lastFrame);
  request = held.size && requestAnimationFrame(onFrame);
}

/**
 * @param {string} code
 * @param {number} seconds
 */
function act(code, seconds) {
  const [outward, rightward] = KEYS.get(code) ?? [0, 0];
  if (outward) zoom(2 ** (outward * ZOOM_SPEED * seconds), pivot());
  else pan(rightward * PAN_SPEED * seconds);
}

/** The pointer, or else the selection if that is in view, or else the middle. */
function pivot() {
  const [[start, end], selected] = [view(), state.cursor ?? state.details?.call.span];
  const share = selected ? ((selected[0] + selected[1]) / 2 - start) / (end - start) : -1;
  return aim ?? (share >= 0 && share <= 1 ? share : 0.5);
}
