// Keeps what the server has said of the part of the timeline that is on the screen.

import { view } from '../actions.js';
import { Channel, ask, ignoreRefusal } from '../api.js';
import { element } from '../dom.js';
import { state } from '../state.js';
import { ROW } from './layout.js';

/** @import {Query} from '../api.js' */
/** @import {Bar, Fn, Instruction, IpcBar, Lane, Span, Timeline} from '../types.js' */
/** @import {Band} from './layout.js' */

/** The server merges what is shorter than between a half and the whole of so many pixels. */
const GRAIN = 5;
/** So much is fetched beyond the screen, so that a pan has something to show: a share of its width, and rows. */
const [SIDE_MARGIN, ROW_MARGIN] = [0.1, 8];
/** Instructions are shown if each has about so many pixels. */
const INSTRUCTION_WIDTH = 3;

export class Picture {
  /** @type {Map<string, Bar[]>} */
  #rows = new Map();
  /** @type {Map<number, Instruction[]>} */
  instructions = new Map();

  /** @param {Timeline} [timeline] */
  constructor(timeline) {
    timeline?.rows.forEach(({ track, lane, bars }) => this.#rows.set(`${track} ${lane}`, bars));
    this.streams = new Map(timeline?.streams);
    /** @type {Map<number, IpcBar[]>} */
    this.ipc = new Map(timeline?.ipc);
    /** @type {Record<number | string, Fn>} */
    this.functions = timeline?.functions ?? {};
  }

  /** @type {(track: number, lane: Lane) => Bar[]} */
  bars = (track, lane) => this.#rows.get(`${track} ${lane}`) ?? [];
}

/**
 * The things of a row that touch a span.
 * @template {[start: number, end: number, ...unknown[]]} T
 * @param {T[]} row
 * @param {Span} span
 */
export function touching(row, [start, end]) {
  /** @param {(thing: T) => boolean} isBefore */
  const countBefore = (isBefore) => {
    let [low, high] = [0, row.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      [low, high] = isBefore(row[middle]) ? [middle + 1, high] : [low, middle];
    }
    return low;
  };
  return row.slice(
    countBefore((thing) => thing[1] < start),
    countBefore((thing) => thing[0] <= end),
  );
}

/** Has at most one quick question under way, so the views that pass meanwhile are never asked for. */
export class Fetcher {
  picture = new Picture();
  #slow = new Channel();
  #isAsking = false;
  /** @type {Query | null} */
  #wanted = null;
  #latest = '';
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** The tracks have other numbers now. */
  forget() {
    this.picture = new Picture();
    this.#latest = '';
  }

  /** @param {Band[]} bands Those on the screen. */
  async want(bands) {
    const query = queryFor(bands);
    if (state.stage === 'nothing' || JSON.stringify(query) === this.#latest) return;
    [this.#wanted, this.#latest] = [query, JSON.stringify(query)];
    this.#slow.withdraw();
    element('timeline').ariaBusy = 'true';
    if (this.#isAsking) return;

    this.#isAsking = true;
    let [asked, timeline] = [query, /** @type {Timeline | null} */ (null)];
    while (this.#wanted) {
      [asked, this.#wanted] = [this.#wanted, null];
      const { recording } = state;
      timeline = await ask('timeline', asked).catch(ignoreRefusal);
      if (timeline && recording === state.recording) this.#show(timeline);
    }
    this.#isAsking = false;
    if (timeline) await this.#refine(asked, timeline).catch(ignoreRefusal);
    if (JSON.stringify(asked) === this.#latest) element('timeline').ariaBusy = 'false';
  }

  /** @param {Timeline} timeline */
  #show(timeline) {
    const { instructions } = this.picture;
    this.picture = new Picture(timeline);
    if (hasOnlySingleCalls(timeline)) this.picture.instructions = instructions;
    this.#onChange();
  }

  /**
   * Fetches what a view lacks once it has come to rest.
   * @param {Query} query
   * @param {Timeline} quick
   */
  async #refine(query, quick) {
    const timeline = quick.isCoarse ? await this.#slow.ask('full-timeline', query) : quick;
    if (!timeline) return;
    if (timeline !== quick) this.#show(timeline);
    if (!hasOnlySingleCalls(timeline) || state.stage !== 'whole') return;
    const most = Math.round(element('tracks').clientWidth / INSTRUCTION_WIDTH);
    const instructions = await this.#slow.ask('instructions', { ...query, most });
    if (!instructions) return;
    this.picture.instructions = new Map(instructions);
    this.#onChange();
  }
}

/** @type {(timeline: Timeline) => boolean} */
const hasOnlySingleCalls = ({ rows }) =>
  rows.every(({ lane, bars }) => typeof lane !== 'number' || bars.every((bar) => bar[2] < 3));

/**
 * @param {Band[]} bands
 * @returns {Query}
 */
function queryFor(bands) {
  const [[start, end], canvas] = [view(), element('tracks')];
  /** @type {(band: Band, y: number, margin: number) => number} */
  const depthAt = (band, y, margin) => {
    const rough = (Math.floor((y - band.rowsTop) / ROW / ROW_MARGIN) + margin) * ROW_MARGIN;
    return Math.max(0, Math.min(rough, band.rows + 1));
  };
  const open = bands.filter((band) => band.rows > 0);
  /** @type {Query} */
  const query = {
    start: start - SIDE_MARGIN * (end - start),
    end: end + SIDE_MARGIN * (end - start),
    grain: (GRAIN * (end - start)) / Math.max(canvas.clientWidth, 1),
    top: Math.min(...open.map((band) => depthAt(band, state.top, -1)), state.recording.maxDepth),
    bottom: Math.max(...open.map((band) => depthAt(band, state.top + canvas.clientHeight, 2)), 0),
  };
  return state.by === 'cpu' ? query : { ...query, tracks: bands.map((band) => band.number).join() };
}
