// The tabs of the panels, and the range that those are about.

import { fitting } from '../actions.js';
import { element, fill, link, make } from '../dom.js';
import { length, timeOption } from '../format.js';
import { go, state, watch } from '../state.js';

/** @import {State} from '../state.js' */

const TABS = new Map([
  ['functions', 'Functions'],
  ['flame', 'Flame graph'],
  ['durations', 'Durations'],
  ['call', 'Call'],
  ['notes', 'Notes'],
]);

/** A URL can name any tab. */
const currentTab = () => (TABS.has(state.tab) ? state.tab : 'functions');

export function startTabs() {
  const names = [...TABS.keys()];
  for (const [index, tab] of names.entries()) {
    const attributes = { id: `tab-${tab}`, role: 'tab', 'aria-controls': `panel-${tab}`, onclick: () => go({ tab }) };
    const button = make('button', attributes, TABS.get(tab));
    button.addEventListener('keydown', ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const next = step && names.at((index + step) % names.length);
      if (!next) return;
      go({ tab: next });
      element(`tab-${next}`).focus();
    });
    element('tabs').append(button);
    element(`panel-${tab}`).setAttribute('aria-labelledby', button.id);
    watch(['tab'], () => {
      const isShown = tab === currentTab();
      [button.ariaSelected, button.tabIndex, element(`panel-${tab}`).hidden] = [
        String(isShown),
        isShown ? 0 : -1,
        !isShown,
      ];
    });
  }
  watch(['range', 'recording'], showRange);
}

function showRange() {
  const { range } = state;
  if (!range || state.stage === 'nothing') return fill(element('range'));
  return fill(
    element('range'),
    make('span', {}, 'Range of ', make('b', {}, length(range[1] - range[0]))),
    state.recording.unit && make('code', { title: 'This selects the same in any command' }, timeOption(range)),
    link('Fit', () => go(fitting(range))),
    link('Clear', () => go({ range: null, compared: null })),
  );
}

/**
 * Calls `load` when the tab is shown and one of `keys` has changed since the last time. A hidden panel asks nothing.
 * @param {string} tab
 * @param {(keyof State)[]} keys
 * @param {() => void} load
 */
export function whileShown(tab, keys, load) {
  let isStale = true;
  watch(keys, () => (isStale = true));
  watch([...keys, 'tab'], () => {
    if (!isStale || currentTab() !== tab) return;
    isStale = false;
    load();
  });
}
