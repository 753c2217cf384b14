// How long the calls of one function took, with the figures of `unspool profile --slowest`.

import { visiting } from '../actions.js';
import { rangeQuery } from '../api.js';
import { dim, element, figures, link, make, message } from '../dom.js';
import { baseName, count, ipc, length, trackLabel, weigh } from '../format.js';
import { Loader, waiting } from '../loading.js';
import { go, isSame, state, watch } from '../state.js';
import { swatch } from '../theme.js';
import { showComparison } from './comparison.js';
import { histogram } from './histogram.js';
import { whileShown } from './tabs.js';

/** @import {Call, Durations} from '../types.js' */

/**
 * Brings the timeline to a call, and compares it with a median one.
 * @type {(call: Call) => void}
 */
const examine = (call) => go({ ...visiting(call), compared: call.place });

export function startDurations() {
  const loader = new Loader(element('panel-durations'));
  const [columns, comparison] = [make('div', { class: 'columns' }), make('div', { id: 'comparison' })];
  const comparer = new Loader(comparison);
  const compare = () => {
    comparison.hidden = !state.compared;
    columns.classList.toggle('is-comparing', !comparison.hidden);
    for (const row of columns.querySelectorAll('tr[data-place]')) {
      row.ariaCurrent = String(isSame(row.getAttribute('data-place')?.split(','), state.compared));
    }
    if (state.compared && columns.isConnected) showComparison(comparer, state.compared);
    else comparer.stop();
  };

  whileShown('durations', ['recording', 'range', 'name', 'module', 'theme'], async () => {
    const { name, module } = state;
    comparer.stop();
    if (!name) {
      const finder = link('Find a function', () => element('search-text').focus());
      return loader.show(
        message('No function is chosen', finder, ', or click one in the table, to see how long its calls took.'),
      );
    }
    if (state.stage !== 'whole') return loader.show(waiting('Indexing the recording', 'index'));
    const found = await loader.load('durations', { name, module, ...rangeQuery() }, `Timing the calls of ${name}`);
    if (!found) return undefined;
    if (!found.count) {
      const where = state.range ? 'The range' : 'The trace';
      return loader.show(
        message(`No whole call of ${found.function.label}`, `${where} shows none from its start to its end.`),
      );
    }
    columns.replaceChildren(overview(found), make('div', {}, slowest(found)), comparison);
    loader.show(columns);
    return compare();
  });
  watch(['compared'], compare);
}

/** @param {Durations} found */
function overview(found) {
  const { function: fn, spread } = found;
  return make(
    'div',
    { class: 'padded' },
    make('h2', { title: fn.name }, swatch(fn), fn.label, ' ', dim(baseName(fn.module))),
    figures([
      ['Whole calls', count(found.count)],
      ['Median', spread && length(spread.median)],
      ['p99', spread && length(spread.p99)],
      ['Longest', spread && length(spread.longest)],
    ]),
    histogram(found, examine),
  );
}

/** @param {Durations} found */
function slowest({ slowest: calls, median }) {
  const { unit, hasInstructions, hasCycles, tracks } = state.recording;
  const headings = ['× median', unit && hasInstructions && 'Insns', hasCycles && 'IPC', tracks.length > 1 && 'Track'];
  const rows = calls.map((call) => {
    const times = median && weigh(median.weight) ? `${(weigh(call.weight) / weigh(median.weight)).toFixed(1)}` : '–';
    const cells = [times, count(call.weight.instructions), ipc(call.weight) ?? '–', trackLabel(call.place[0])];
    const name = link(
      length(weigh(call.weight)),
      () => {},
      'Show it in the timeline, and compare it with a median call',
    );
    return make(
      'tr',
      { class: 'outlier', 'data-place': call.place.join(), onclick: () => examine(call) },
      make('td', { class: 'first' }, name),
      ...cells.map((cell, index) => headings[index] && make('td', {}, cell)),
    );
  });
  const head = make(
    'tr',
    {},
    make('th', { class: 'first' }, 'Slowest'),
    ...headings.map((it) => it && make('th', {}, it)),
  );
  return make('table', { id: 'slowest' }, make('thead', {}, head), make('tbody', {}, ...rows));
}
