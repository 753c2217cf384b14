// The keys that work anywhere on the page.

import { clearSelection, fitSelection, groupBy, selectRange, toggleFolding, view } from './actions.js';
import { element } from './dom.js';
import { stepBy, stepInto, stepOut } from './panels/steps.js';
import { go, state } from './state.js';
import { toggleTheme } from './theme.js';
import { press, release } from './timeline/motion.js';

const list = /** @type {HTMLDialogElement} */ (element('keys'));

/** @type {Record<string, () => void>} */
const KEYS = {
  '/': () => element('search-text').focus(),
  '?': () => list.showModal(),
  '.': () => stepBy(1),
  ',': () => stepBy(-1),
  0: () => go({ view: null }),
  c: () => groupBy(state.by === 'cpu' ? 'thread' : 'cpu'),
  f: fitSelection,
  i: stepInto,
  o: stepOut,
  r: () => selectRange(view()),
  t: toggleTheme,
  x: toggleFolding,
  escape: clearSelection,
};

export function startKeys() {
  element('show-keys').addEventListener('click', KEYS['?']);
  element('show-all').addEventListener('click', KEYS[0]);
  addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || list.open || event.target instanceof HTMLInputElement) return;
    // W, A, S and D go by their places on the keyboard, and the others by their letters.
    const act = press(event.code) ? () => {} : KEYS[event.key.toLowerCase()];
    if (!act) return;
    event.preventDefault();
    act();
  });
  addEventListener('keyup', (event) => release(event.code));
  addEventListener('blur', () => release());
}
