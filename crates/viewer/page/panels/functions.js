// The table of functions, which has the figures of `unspool profile`.

import { chooseFunction } from '../actions.js';
import { rangeQuery } from '../api.js';
import { dim, element, fill, link, make, message } from '../dom.js';
import { baseName, count, counted, ipc, length, percent, weigh, work } from '../format.js';
import { Loader, waiting } from '../loading.js';
import { adjust, state, watch } from '../state.js';
import { swatch } from '../theme.js';
import { nothingRan } from './empty.js';
import { whileShown } from './tabs.js';

/** @import {FunctionCost, Profile} from '../types.js' */

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {(cost: FunctionCost) => number | null} value
 * @property {(value: number) => string} text
 */

/** So many rows are shown at first, and so many more each time. */
const PAGE = 100;

/** @param {Profile} profile */
function columnsOf(profile) {
  const { unit, hasInstructions, hasCycles } = state.recording;
  /** @type {(key: string, heading: string, value: Column['value'], text: Column['text']) => Column} */
  const column = (key, heading, value, text) => ({ key, heading, value, text });
  return [
    column(
      'self',
      'Self',
      (it) => weigh(it.self),
      (value) => percent(value, weigh(profile.self)),
    ),
    unit && column('self-time', 'Self time', (it) => it.self.time, length),
    profile.untraced > 0 && column('untraced', 'Untraced', (it) => it.untraced, length),
    unit && column('total', 'Total time', (it) => it.total.time, length),
    hasInstructions && column('self-insns', 'Self insns', (it) => it.self.instructions, count),
    hasInstructions && column('total-insns', 'Total insns', (it) => it.total.instructions, count),
    hasCycles &&
      column(
        'ipc',
        'IPC',
        ({ self }) => (self.cycles ? self.instructions / self.cycles : null),
        (it) => it.toFixed(2),
      ),
    column('calls', 'Calls', (it) => it.calls, count),
    column('median', 'Median', (it) => it.median, length),
    column('p99', 'p99', (it) => it.p99, length),
    column('longest', 'Longest', (it) => it.longest, length),
  ].flatMap((it) => it || []);
}

export function startFunctions() {
  const panel = element('panel-functions');
  const loader = new Loader(panel);
  const filter = make('input', {
    type: 'search',
    placeholder: 'Filter by name or module',
    'aria-label': 'Filter the functions',
  });
  const body = make('div');
  /** @type {Profile | null} */
  let profile = null;
  /** @param {number} rows */
  const show = (rows) => {
    const focused = body.contains(document.activeElement) && document.activeElement?.id;
    if (profile) fill(body, ...table(profile, filter.value.trim().toLowerCase(), rows, () => show(rows + 5 * PAGE)));
    if (focused) document.getElementById(focused)?.focus();
  };
  filter.addEventListener('input', () => show(PAGE));
  watch(['sort', 'theme'], () => show(PAGE));

  whileShown('functions', ['recording', 'range'], async () => {
    if (state.stage === 'nothing') return loader.show(waiting('Indexing the recording', 'index'));
    const answer = await loader.load('profile', rangeQuery(), 'Adding up the functions');
    if (!answer) return undefined;
    if (!answer.functions.length) return loader.show(nothingRan());
    profile = answer;
    show(PAGE);
    return loader.show(make('div', { class: 'pane' }, make('div', { class: 'bar' }, filter, totals(answer)), body));
  });
}

/** @param {Profile} profile */
function totals({ self, untraced, functions }) {
  const parts = [
    counted(functions.length, 'function'),
    work(self.instructions),
    self.time !== null && `${length(self.time)} traced`,
    untraced > 0 && `${length(untraced)} untraced`,
    self.cycles && `${ipc(self)} IPC`,
  ];
  const scope = state.range ? 'The range' : state.stage === 'whole' ? 'The whole recording' : 'The beginning';
  return make('span', { id: 'totals', class: 'dim' }, `${scope}: ${parts.filter(Boolean).join(', ')}`);
}

/**
 * @param {Profile} profile
 * @param {string} filter
 * @param {number} rows
 * @param {() => void} showMore
 */
function table(profile, filter, rows, showMore) {
  const columns = columnsOf(profile);
  const sorted = columns.find(({ key }) => key === state.sort) ?? columns[0];
  // The least IPC is the one to look at.
  const [sign, order] = sorted.key === 'ipc' ? [1, 'ascending'] : [-1, 'descending'];
  /** @type {(cost: FunctionCost) => number} */
  const rank = (cost) => sign * (sorted.value(cost) ?? sign * Number.MAX_SAFE_INTEGER);
  const costs = profile.functions.filter(({ function: fn }) =>
    `${fn.name} ${baseName(fn.module)}`.toLowerCase().includes(filter),
  );
  if (!costs.length) return [message('No function matches the filter')];
  costs.sort((one, other) => rank(one) - rank(other));

  const headings = columns.map(({ key, heading }) => {
    const sorter = make('button', { id: `sort-${key}`, onclick: () => adjust({ sort: key }) }, heading);
    return make('th', { 'aria-sort': key === sorted.key && order }, sorter);
  });
  const head = make('thead', {}, make('tr', {}, make('th', { class: 'wide' }, 'Function'), ...headings));
  const lines = costs.slice(0, rows).map((cost) => row(cost, columns, weigh(profile.self)));
  const more =
    costs.length > rows &&
    make('p', { class: 'more' }, link(`Show more of the other ${count(costs.length - rows)}`, showMore));
  return [make('table', {}, head, make('tbody', {}, ...lines)), more];
}

/**
 * @param {FunctionCost} cost
 * @param {Column[]} columns
 * @param {number} whole
 */
function row(cost, columns, whole) {
  const fn = cost.function;
  const cells = columns.map((column) => {
    const value = column.value(cost);
    const share = column.key === 'self' && { class: 'share', style: { '--share': percent(value ?? 0, whole) } };
    return make('td', share || (value ? {} : { class: 'dim' }), value === null ? '–' : column.text(value));
  });
  const name = link(fn.label, () => chooseFunction(fn), fn.name);
  return make('tr', {}, make('td', { class: 'wide' }, swatch(fn), name, dim(baseName(fn.module))), ...cells);
}
