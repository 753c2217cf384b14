// All that the page shows follows from this state. Changing it tells those who watch, and the browser's history.

import { fromHash, toHash } from './url.js';

/** @import {Shown} from './url.js' */
/** @import {CallDetails, Recording, Span, Status} from './types.js' */

/**
 * @typedef {object} Known
 * @property {Status['stage']} stage
 * @property {Recording} recording
 * @property {CallDetails | null} details Those of the selected call, once they have come.
 * @property {Span | null} cursor Where the step of that lies on the axis.
 * @property {Span | null} dragged A range that is still being dragged.
 * @property {string} theme
 */
/** @typedef {Shown & Known} State */

/** The history is written at most once in so many milliseconds of moving. Browsers refuse to do it much faster. */
const WRITE_DELAY = 200;
/** A move after so long a rest gets its own entry in the history. */
const REST = 1000;

/** @type {State} */
export const state = {
  ...fromHash(location.hash),
  stage: 'nothing',
  recording: {
    unit: null,
    origin: '0',
    length: 0,
    selected: null,
    hasInstructions: true,
    hasCycles: false,
    hasKernel: false,
    maxDepth: 0,
    tracks: [],
    streams: [],
    notes: [],
  },
  details: null,
  cursor: null,
  dragged: null,
  theme: '',
};

/** @type {{keys: (keyof State)[], react: () => void}[]} */
const watchers = [];
let lastMove = -Infinity;
let writeTimer = 0;

/**
 * Calls `react` now, and whenever one of `keys` changes.
 * @param {(keyof State)[]} keys
 * @param {() => void} react
 */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

/**
 * A change that Back undoes.
 * @param {Partial<State>} changes
 */
export function go(changes) {
  write();
  const hash = toHash({ ...state, ...changes });
  if (hash !== toHash(state)) history.pushState(null, '', hash);
  lastMove = -Infinity;
  apply(changes);
}

/**
 * One of the many changes of a gesture, which Back undoes together.
 * @param {Partial<State>} changes
 */
export function move(changes) {
  if (toHash({ ...state, ...changes }) === toHash(state)) return;
  (performance.now() - lastMove > REST ? go : adjust)(changes);
  lastMove = performance.now();
}

/**
 * A change that gets no entry in the history.
 * @param {Partial<State>} changes
 */
export function adjust(changes) {
  writeTimer ||= setTimeout(write, WRITE_DELAY);
  apply(changes);
}

function write() {
  clearTimeout(writeTimer);
  writeTimer = 0;
  if (toHash(state) !== (location.hash || '#')) history.replaceState(null, '', toHash(state));
}

/** @param {Partial<State>} changes */
function apply(changes) {
  const keys = /** @type {(keyof State)[]} */ (Object.keys(changes));
  const changed = keys.filter((key) => !isSame(state[key], changes[key]));
  Object.assign(state, changes);
  watchers.filter((watcher) => watcher.keys.some((key) => changed.includes(key))).forEach(({ react }) => react());
}

export function isEmptyRecording() {
  const { length, hasInstructions, tracks } = state.recording;
  return length === 0 || tracks.every((track) => (hasInstructions ? track.instructions : track.depth) === 0);
}

/**
 * Lists of numbers are compared by value.
 * @param {unknown} one
 * @param {unknown} other
 */
export function isSame(one, other) {
  return Array.isArray(one) && Array.isArray(other) ? String(one) === String(other) : one === other;
}

addEventListener('popstate', () => {
  lastMove = -Infinity;
  apply(fromHash(location.hash));
});
