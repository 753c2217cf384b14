// The source around the current step, with how often each line ran in the selected call.

import { Channel, ignoreRefusal, placeQuery } from '../api.js';
import { dim, fill, keepInView, make, message } from '../dom.js';
import { count } from '../format.js';
import { Loader } from '../loading.js';
import { adjust, state } from '../state.js';

/** @import {CallPlace, Source, Step} from '../types.js' */
/** @typedef {Extract<Step, {kind: 'instruction'}>} Ran */

const list = make('div', { id: 'source', class: 'listing source', tabindex: 0, 'aria-label': 'Source' });
const title = dim();
export const sourcePane = make(
  'div',
  { class: 'pane' },
  make('div', { class: 'bar' }, make('h3', {}, 'Source'), title),
  list,
);

const [loader, counter] = [new Loader(list), new Channel()];
/** @type {Source | null} */
let source = null;
/** By file and line, once they are known. @type {Map<string, number> | null} */
let counts = null;
/** @type {{step: Ran | null, nearby: Ran[]}} */
let shown = { step: null, nearby: [] };

/** @param {CallPlace} place That of a call which has just been selected. */
export async function countLines(place) {
  counts = null;
  showCounts();
  const lines = await counter.ask('lines', placeQuery(place)).catch(ignoreRefusal);
  if (!lines) return;
  counts = new Map(lines.map(([file, line, times]) => [`${file}:${line}`, times]));
  showCounts();
}

/**
 * @param {Ran | null} step
 * @param {Ran[]} nearby The instructions that a click on their line can go to.
 */
export async function showSource(step, nearby) {
  shown = { step, nearby };
  if (!step?.source || !state.details) {
    source = null;
    fill(title);
    const advice =
      'Its binary has no debug information for this code. Build with -g, or make its debug file available.';
    return loader.show(message('No source line is known', step && advice));
  }
  const { file, line } = step.source;
  const isAtHand = source?.file === file && list.children[line - source.first]?.classList.contains('line');
  fill(title, `${file}:${line}`);
  if (isAtHand) {
    loader.stop();
  } else {
    const loaded = await loader.load(
      'source',
      { track: state.details.call.place[0], position: step.positions[0] },
      'Reading the source',
    );
    if (!loaded) return undefined;
    source = loaded;
    if (line - source.first >= source.lines.length) return loader.show(missing(source));
    showLines(source);
  }
  const row = /** @type {HTMLElement} */ (list.children[line - (source?.first ?? 0)]);
  list.querySelector('[aria-current="true"]')?.removeAttribute('aria-current');
  row.ariaCurrent = 'true';
  if (row.offsetTop < list.scrollTop || row.offsetTop > list.scrollTop + list.clientHeight)
    list.scrollTop = row.offsetTop - list.clientHeight / 4;
  return keepInView(list, row);
}

/** @param {Source} found */
function missing({ path, lines }) {
  if (lines.length) return message('The source has changed', `${path} no longer has that line.`);
  return message(
    'The source is not here',
    `${path} cannot be read. Say where sources are with `,
    make('code', {}, '--source-map FROM=TO'),
    '.',
  );
}

/** @param {Source} found */
function showLines({ file, first, lines }) {
  list.style.setProperty('--digits', `${String(first + lines.length).length}ch`);
  const rows = lines.map((text, index) => {
    const cells = [
      make('span', { class: 'count' }),
      make('span', { class: 'number' }, String(first + index)),
      make('span', {}, text),
    ];
    return make('div', { class: 'line', onclick: () => goToLine(file, first + index) }, ...cells);
  });
  fill(list, ...rows);
  showCounts();
}

function showCounts() {
  let digits = 1;
  list.querySelectorAll('.line').forEach((row, index) => {
    const times = source && counts?.get(`${source.file}:${source.first + index}`);
    const text = times ? `${count(times)}×` : '';
    row.children[0].textContent = text;
    row.classList.toggle('dim', counts !== null && !times);
    row.classList.toggle('is-step', Boolean(times));
    digits = Math.max(digits, text.length);
  });
  list.style.setProperty('--count-digits', `${digits}ch`);
}

/**
 * Steps to the next run of a line, or else to its first, among the instructions at hand.
 * @param {string} file
 * @param {number} line
 */
function goToLine(file, line) {
  const runs = shown.nearby.filter((it) => it.source?.file === file && it.source.line === line);
  const next = runs.find((it) => it.positions[0] > (shown.step?.positions[0] ?? 0)) ?? runs[0];
  if (next) adjust({ step: next.positions[0] });
}
