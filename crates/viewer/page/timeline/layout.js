// Where each track lies, from top to bottom.

import { element } from '../dom.js';
import { counted, trackName } from '../format.js';
import { state } from '../state.js';

/** @import {CallPlace, Track} from '../types.js' */

/** The heights of the strip with the runs and marks, of the row of IPC, and of a row of calls. */
export const [STRIP, IPC, ROW] = [21, 26, 18];
/** Room below the calls, for a hint of those that are deeper. */
const FOOT = 6;
/** However many tracks there are, each shows so many depths at first. */
const LEAST_ROWS = 7;

/**
 * A thread, a task or a stream, as it lies on the screen.
 * @typedef {object} Band
 * @property {number} number That of its track or its stream.
 * @property {number[]} tracks Those whose calls it shows.
 * @property {string} name
 * @property {string} detail
 * @property {string} size
 * @property {number} depth How many rows it could have, with one for the instructions of the deepest call.
 * @property {number} rows How many it has.
 * @property {number} top
 * @property {number} rowsTop
 * @property {number} height
 */

/** @returns {Band[]} */
export function layOut(deep = state.deep, folded = state.folded) {
  const all = state.by === 'cpu' ? streamBands() : trackBands();
  const head = STRIP + (state.recording.hasCycles ? IPC : 0);
  const fair = Math.max(LEAST_ROWS, Math.floor((innerHeight / 2 / all.length - head - FOOT) / ROW));
  let top = 0;
  return all.map((band) => {
    const isDeep = all.length === 1 || deep.includes(band.number) || band.depth <= fair + 2;
    const rows = folded.includes(band.number) ? 0 : isDeep ? band.depth : fair;
    const height = rows ? head + rows * ROW + FOOT : STRIP + 1;
    top += height;
    return { ...band, rows, height, top: top - height, rowsTop: top - height + head };
  });
}

/** @type {(tracks: Track[]) => number} */
const depthOf = (tracks) =>
  Math.min(
    tracks.reduce((most, it) => Math.max(most, it.depth), 0),
    state.recording.maxDepth,
  ) + 1;

/** The busiest process comes first, and the idle threads last. */
function trackBands() {
  const { tracks } = state.recording;
  const work = new Map();
  tracks.forEach(({ pid, instructions }) => work.set(pid, pid === 0 ? -1 : (work.get(pid) ?? 0) + instructions));
  return tracks
    .toSorted((one, other) => work.get(other.pid) - work.get(one.pid))
    .map((track) => {
      const [name, detail] = trackName(track);
      const size = state.recording.hasInstructions ? counted(track.instructions, 'insn') : 'exception trace';
      return { number: track.number, tracks: [track.number], name, detail, size, depth: depthOf([track]) };
    });
}

function streamBands() {
  return state.recording.streams.flatMap((name, number) => {
    const own = state.recording.tracks.filter((track) => track.streams.includes(number));
    const tracks = own.map((track) => track.number);
    const size = counted(own.length, 'track');
    return own.length ? { number, tracks, name, detail: '', size, depth: depthOf(own) } : [];
  });
}

/**
 * The state in which the row of a call is on the screen.
 * @param {CallPlace} place
 * @param {number | null} [stream] The one that it began in, if that is known.
 */
export function revealing([track, depth], stream = null) {
  const owners = layOut().filter(
    (band) => band.tracks.includes(track) && (state.by !== 'cpu' || (stream ?? band.number) === band.number),
  );
  const cut = owners.filter((band) => band.rows <= depth + 1).map((band) => band.number);
  const folded = state.folded.filter((number) => !cut.includes(number));
  const deep = [...new Set([...state.deep, ...cut])];
  // A track can run in several streams.
  if (owners.length !== 1) return { folded, deep };

  const band = /** @type {Band} */ (layOut(deep, folded).find(({ number }) => number === owners[0].number));
  const [row, room] = [band.rowsTop + depth * ROW, element('scroller').clientHeight];
  const isSeen = row >= state.top && row + ROW <= state.top + room;
  return { folded, deep, top: isSeen ? state.top : Math.round(Math.max(band.top, row - room / 3)) };
}
