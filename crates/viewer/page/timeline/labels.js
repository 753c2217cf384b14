// The names beside the tracks, with the buttons that fold them.

import { dim, element, fill, link, make } from '../dom.js';
import { counted } from '../format.js';
import { go, state } from '../state.js';
import { mostIpc } from './ipc.js';
import { IPC, ROW } from './layout.js';

/** @import {Band} from './layout.js' */

/** @type {(numbers: number[], number: number) => number[]} */
const toggled = (numbers, number) =>
  numbers.includes(number) ? numbers.filter((it) => it !== number) : [...numbers, number];

/** @param {Band[]} bands */
export function showLabels(bands) {
  const labels = element('labels');
  const focused = labels.contains(document.activeElement) && document.activeElement?.id;
  fill(labels);
  bands.forEach((band) => labels.append(label(band)));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** @param {Band} band */
function label({ number, name, detail, size, depth, rows, height }) {
  const fold = make(
    'button',
    {
      id: `fold-${number}`,
      class: 'fold',
      title: `${name} ${detail}`,
      'aria-expanded': String(rows > 0),
      onclick: () => go({ folded: toggled(state.folded, number) }),
    },
    make('b', {}, name),
    dim(detail),
  );
  /** @type {(pixels: number, ...children: (string | Node)[]) => HTMLElement | false} */
  const line = (pixels, ...children) => rows > 0 && make('p', { style: { height: `${pixels}px` } }, ...children);
  const deepen = link(rows < depth ? `Show ${counted(depth - 1 - rows, 'more level')}` : 'Show fewer levels', () => {
    go({ deep: toggled(state.deep, number) });
  });
  deepen.id = `deepen-${number}`;
  return make(
    'div',
    { class: 'label', style: { height: `${height}px` } },
    make(
      'div',
      {},
      fold,
      state.recording.hasCycles && line(IPC, make('span', {}, 'IPC'), make('span', {}, `0 to ${mostIpc()}`)),
      line(ROW, size),
      (rows < depth || state.deep.includes(number)) && line(ROW, deepen),
    ),
  );
}
