// One call against a median one, with the figures of `unspool diff --function`.

import { visiting } from '../actions.js';
import { placeQuery, rangeQuery } from '../api.js';
import { dim, link, make } from '../dom.js';
import { count, length, weigh } from '../format.js';
import { go, state } from '../state.js';

/** @import {Loader} from '../loading.js' */
/** @import {CallPlace, Comparison, StackChange, StackCost} from '../types.js' */

/** A longer way to the cause is told by so many frames at each end. */
const FRAMES_AT_ENDS = 3;

/** @type {(stack: StackChange) => number} */
const changeOf = ({ median, call }) => weigh(call.total) - weigh(median.total);

/**
 * @param {Loader} loader
 * @param {CallPlace} place
 */
export async function showComparison(loader, place) {
  const query = { name: state.name, module: state.module, ...rangeQuery(), ...placeQuery(place) };
  const found = await loader.load('compare', query, 'Comparing with a median call');
  if (!found) return;
  const actions = make(
    'p',
    { class: 'actions links' },
    link('Step through this call', () => go({ ...visiting(found.call), tab: 'call' })),
    link('Show this call', () => go(visiting(found.call))),
    link('Show the median call', () => go(visiting(found.median))),
  );
  const head = make(
    'div',
    { class: 'padded' },
    make('p', { id: 'verdict' }, ...verdict(found)),
    actions,
    ...found.warnings.map((it) => dim(it)),
  );
  const rest = found.stackCount - found.stacks.length;
  const more = rest > 0 && make('p', { class: 'more' }, `and ${count(rest)} more that changed less`);
  loader.show(make('div', {}, head, table(found), more));
}

/** @param {Comparison} found */
function verdict({ stacks }) {
  const [root, ...way] = stacks.filter((stack) => stack.isCause);
  if (!root) return ['This call took no longer than a median one.'];
  const start = ['This call took ', make('b', {}, length(changeOf(root))), ' more than a median one. '];
  const last = way.at(-1);
  if (!last) return [...start, 'No one callee has over half of that.'];
  const names = way.map((stack) => stack.label);
  if (names.length > 2 * FRAMES_AT_ENDS + 1) names.splice(FRAMES_AT_ENDS, names.length - 2 * FRAMES_AT_ENDS, '…');
  // Others can have got faster, so that one stack grows by more than the whole.
  const share = Math.min(Math.floor((100 * changeOf(last)) / changeOf(root)), 100);
  return [...start, `${share}% of that is in `, make('b', {}, names.join(' › ')), '.'];
}

/** @param {Comparison} found */
function table({ stacks }) {
  /** @type {(cost: StackCost) => string} */
  const total = (cost) => (cost.calls || weigh(cost.total) ? length(weigh(cost.total)) : '–');
  const rows = stacks.map((stack) => {
    const change = changeOf(stack);
    const sign = change > 0 ? '+' : change < 0 ? '−' : '';
    const indent = { 'padding-left': `${12 + 10 * Math.min(stack.depth, 14)}px` };
    return make(
      'tr',
      { class: stack.isCause && 'is-cause' },
      make('td', { class: 'wide', style: indent, title: stack.label }, stack.label),
      make('td', { class: change > 0 ? 'grew' : change < 0 ? 'shrank' : 'dim' }, sign + length(Math.abs(change))),
      make('td', {}, total(stack.median)),
      make('td', {}, total(stack.call)),
      make('td', {}, `${count(stack.median.calls)} → ${count(stack.call.calls)}`),
    );
  });
  const headings = ['Change', 'Median', 'This call', 'Calls'].map((heading) => make('th', {}, heading));
  const head = make('thead', {}, make('tr', {}, make('th', { class: 'wide' }, 'Stack'), ...headings));
  return make('table', {}, head, make('tbody', {}, ...rows));
}
