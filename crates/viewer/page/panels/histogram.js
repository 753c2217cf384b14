// The distribution of a function's durations. Both of its scales are logarithmic, so one outlier among millions shows.

import { make } from '../dom.js';
import { counted, length } from '../format.js';
import { hideTooltip, showTooltip } from '../tooltip.js';

/** @import {Call, Durations} from '../types.js' */

/** A call that takes so many times the median stands out. */
const OUTLIER = 4;

/**
 * @param {Durations} found
 * @param {(call: Call) => void} choose Is given the slowest call of a bin that is clicked.
 */
export function histogram({ bins, spread }, choose) {
  const [most, median] = [Math.max(...bins.map((bin) => bin.count)), spread?.median ?? 0];
  const bars = bins.map(({ durations: [least, greatest], count, slowest }) => {
    if (!slowest) return make('span');
    const lines = [
      counted(count, 'call'),
      least === greatest ? length(least) : `${length(least)} to ${length(greatest)}`,
    ];
    const bar = make('button', {
      class:
        least <= median && median <= greatest ? 'is-median' : least > OUTLIER * Math.max(median, 1) && 'is-outlier',
      style: { '--share': `${(100 * Math.log(2 * count)) / Math.log(2 * most)}%` },
      'aria-label': lines.join(' of '),
      onclick: () => choose(slowest),
      onpointerleave: hideTooltip,
    });
    bar.addEventListener('pointermove', (event) => showTooltip(event, [...lines, 'Click for the slowest of these']));
    return bar;
  });
  const marked = new Set([0, 1, 2, 3].map((third) => Math.round((third * (bins.length - 1)) / 3)));
  const marks = [...marked].map((index) => make('span', {}, length(bins[index].durations[0])));
  return make(
    'div',
    { class: 'histogram' },
    make('div', { class: 'bins' }, ...bars),
    make('div', { class: 'scale' }, ...marks),
  );
}
