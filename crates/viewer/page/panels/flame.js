// The flame graph, which has the figures of `unspool export --format flamegraph`. Callers are above, as in the timeline.

import { chooseFunction } from '../actions.js';
import { rangeQuery } from '../api.js';
import { dim, element, make } from '../dom.js';
import { length, percent, work } from '../format.js';
import { Loader, waiting } from '../loading.js';
import { adjust, state, watch } from '../state.js';
import { hideTooltip, showTooltip } from '../tooltip.js';
import { nothingRan } from './empty.js';
import { FLAME_ROW, boxesOf, drawFlame } from './flame-boxes.js';
import { whileShown } from './tabs.js';

/** @import {Flame} from '../types.js' */
/** @import {Box} from './flame-boxes.js' */

const isByTime = () => state.recording.unit !== null && (state.weight === 'time' || !state.recording.hasInstructions);

export function startFlame() {
  const loader = new Loader(element('panel-flame'));
  const canvas = make('canvas', {
    tabindex: 0,
    role: 'application',
    'aria-label': 'Flame graph. The arrow keys zoom.',
  });
  const scroller = make('div', {}, canvas);
  /** @type {Flame | null} */
  let flame = null;
  /** @type {Box[]} */
  let boxes = [];
  let zoomed = 0;
  const draw = () => boxes.length > 0 && drawFlame(canvas, boxes, boxes[zoomed]);
  const arrange = () => {
    boxes = flame ? boxesOf(flame, isByTime()) : [];
    draw();
  };
  watch(['weight', 'theme'], arrange);
  new ResizeObserver(draw).observe(scroller);

  /** @param {MouseEvent} event */
  const boxAt = ({ offsetX, offsetY }) => {
    const place = boxes[zoomed].start + (offsetX / canvas.clientWidth) * boxes[zoomed].weight;
    const depth = Math.floor(offsetY / FLAME_ROW);
    return boxes.find((box) => box.depth === depth && box.start <= place && place < box.start + box.weight);
  };
  /** @param {Box | undefined} box */
  const zoomTo = (box) => {
    if (box?.weight) zoomed = boxes.indexOf(box);
    draw();
  };
  canvas.addEventListener('pointermove', (event) => {
    const box = boxAt(event);
    canvas.style.cursor = box ? 'pointer' : '';
    if (box) showTooltip(event, describe(box, boxes[0]));
    else hideTooltip();
  });
  canvas.addEventListener('pointerleave', hideTooltip);
  canvas.addEventListener('click', (event) => {
    const box = boxAt(event);
    hideTooltip();
    if (box?.fn && box === boxes[zoomed]) chooseFunction(box.fn);
    else zoomTo(box);
  });
  canvas.addEventListener('keydown', (event) => {
    const box = boxes[zoomed];
    if (event.key === 'Enter' && box.fn) chooseFunction(box.fn);
    if (!event.key.startsWith('Arrow') || event.altKey) return;
    event.preventDefault();
    zoomTo(neighbour(boxes, box, event.key));
  });

  whileShown('flame', ['recording', 'range'], async () => {
    if (state.stage === 'nothing') return loader.show(waiting('Indexing the recording', 'index'));
    const answer = await loader.load('flame', rangeQuery(), 'Adding up the stacks');
    if (!answer) return undefined;
    if (!answer.frames.length) return loader.show(nothingRan());
    [flame, zoomed] = [answer, 0];
    const hint = answer.warnings[0] ?? 'Click a frame to zoom to it, and again for the durations of its function.';
    loader.show(
      make(
        'div',
        { class: 'pane' },
        make('div', { class: 'bar' }, state.recording.unit && state.recording.hasInstructions && weights, dim(hint)),
        scroller,
      ),
    );
    return arrange();
  });

  const weights = make('div', { class: 'segments', role: 'group', 'aria-label': 'Weight' });
  for (const [weight, text] of [
    ['instructions', 'Instructions'],
    ['time', 'Time'],
  ]) {
    const choice = weights.appendChild(make('button', { onclick: () => adjust({ weight }) }, text));
    watch(['weight'], () => (choice.ariaPressed = String((state.weight === 'time') === (weight === 'time'))));
  }
}

/** @type {(box: Box, root: Box) => (string | false)[]} */
function describe({ label, time, instructions, weight }, root) {
  const costs = [state.recording.unit && length(time), work(instructions)].filter(Boolean);
  return [label, costs.join(', '), `${percent(weight, root.weight)} of all ${isByTime() ? 'time' : 'instructions'}`];
}

/**
 * The caller, the widest callee, or the next callee of the same caller.
 * @type {(boxes: Box[], box: Box, key: string) => Box | undefined}
 */
function neighbour(boxes, box, key) {
  if (key === 'ArrowUp') return box.parent;
  if (key === 'ArrowDown')
    return boxes.filter((it) => it.parent === box).sort((one, other) => other.weight - one.weight)[0];
  const siblings = boxes.filter((it) => it.parent === box.parent && it.weight > 0);
  return siblings[siblings.indexOf(box) + (key === 'ArrowLeft' ? -1 : 1)];
}
