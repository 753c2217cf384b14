// The instructions of the selected call in the order in which they ran, with a row for each call that it made.

import { including, selectCall } from '../actions.js';
import { placeQuery } from '../api.js';
import { button, dim, fill, keepInView, make, message } from '../dom.js';
import { baseName, count, counted, length } from '../format.js';
import { Loader } from '../loading.js';
import { adjust, state, watch } from '../state.js';
import { countLines, showSource } from './source.js';

/** @import {Step, Steps} from '../types.js' */

/** More steps are fetched once the current one is so near the end of those at hand. */
const MARGIN = 40;

const list = make('div', { id: 'steps', class: 'listing', role: 'listbox', tabindex: 0, 'aria-label': 'Instructions' });
const counter = dim();
const buttons = {
  back: button('Back', () => stepBy(-1), 'Step back (,)'),
  forward: button('Forward', () => stepBy(1), 'Step forward (.)'),
  into: button('Into', stepInto, 'Step into the callee (I)'),
  out: button('Out', stepOut, 'Step out to the caller (O)'),
};
const controls = make('div', { class: 'segments end' }, ...Object.values(buttons));
export const stepsPane = make(
  'div',
  { class: 'pane' },
  make('div', { class: 'bar' }, make('h3', {}, 'Instructions'), counter, controls),
  list,
);

const loader = new Loader(list);
/** @type {Steps | null} */
let known = null;
let isLoading = false;

/** The instruction counts of the selected call. */
function bounds() {
  const first = state.details?.call.place[2] ?? 0;
  return [first, first + (state.details?.call.weight.instructions ?? 0) - 1];
}

function position() {
  const [first, last] = bounds();
  return Math.max(first, Math.min(state.step ?? first, last));
}

/** The place of the current step among those at hand, or -1. */
function current() {
  const here = position();
  return known?.steps.findIndex(({ positions: [start, end] }) => start <= here && here < end) ?? -1;
}

export function startSteps() {
  watch(['details'], () => ([known, isLoading] = [null, false]));
  watch(['details', 'step', 'tab'], show);
  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowUp: () => stepBy(-1),
    ArrowDown: () => stepBy(1),
    PageUp: () => stepBy(-15),
    PageDown: () => stepBy(15),
    Home: () => adjust({ step: bounds()[0] }),
    End: () => adjust({ step: bounds()[1] }),
    ArrowRight: stepInto,
    Enter: stepInto,
    ArrowLeft: stepOut,
  };
  list.addEventListener('keydown', (event) => {
    if (!keys[event.key] || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}

/** @param {number} steps */
export function stepBy(steps) {
  if (!known || current() < 0) return;
  const step = known.steps[Math.max(0, Math.min(current() + steps, known.steps.length - 1))];
  const span = spanOf(step);
  adjust({ step: step.positions[0], tab: 'call', ...(span && including(span)) });
}

export function stepInto() {
  const step = known?.steps[current()];
  if (step?.kind === 'call') selectCall(step.call.place);
}

export function stepOut() {
  const caller = state.details?.stack[1];
  if (caller) selectCall(caller.place, bounds()[0]);
}

/** @type {(step: Step) => import('../types.js').Span | null} */
const spanOf = (step) => (step.kind === 'instruction' ? step.span : step.kind === 'call' ? step.call.span : null);

function show() {
  if (!state.details || state.tab !== 'call' || !state.recording.hasInstructions) return;
  const index = current();
  const isNearEnd =
    known && ((known.hasEarlier && index < MARGIN) || (known.hasLater && index >= known.steps.length - MARGIN));
  if (index < 0 || (isNearEnd && !isLoading)) load();
  if (known && index >= 0) showCurrent(known.steps, index);
}

async function load() {
  const { details } = state;
  if (!details) return;
  if (!known) countLines(details.call.place);
  // The current step keeps its height on the screen.
  const before = /** @type {HTMLElement | null} */ (known && list.querySelector('[aria-selected="true"]'));
  isLoading = true;
  const steps = await loader.load('steps', { ...placeQuery(details.call.place), around: position() }, 'Decoding');
  if (!steps || details !== state.details) return;
  const height = before?.isConnected ? before.offsetTop - list.scrollTop : list.clientHeight / 3;
  [known, isLoading] = [steps, false];
  if (!steps.steps.length) {
    showSource(null, []);
    return fill(list, message('No instruction ran in this call'));
  }
  list.style.setProperty(
    '--digits',
    `${count(steps.steps[steps.steps.length - 1].positions[0] - bounds()[0] + 1).length}ch`,
  );
  fill(list, ...steps.steps.map(row));
  const now = /** @type {HTMLElement | undefined} */ (list.children[current()]);
  list.scrollTop = (now?.offsetTop ?? 0) - height;
  return show();
}

/**
 * @param {Step[]} steps
 * @param {number} index
 */
function showCurrent(steps, index) {
  const [step, [first, last], shown] = [
    steps[index],
    bounds(),
    /** @type {HTMLElement | undefined} */ (list.children[index]),
  ];
  list.querySelector('[aria-selected="true"]')?.setAttribute('aria-selected', 'false');
  if (shown?.role === 'option') {
    shown.ariaSelected = 'true';
    list.setAttribute('aria-activedescendant', shown.id);
    keepInView(list, shown);
  }
  fill(counter, `${count(step.positions[0] - first + 1)} of ${count(last - first + 1)}`);
  buttons.back.disabled = step.positions[0] <= first;
  buttons.forward.disabled = step.positions[1] > last;
  buttons.into.disabled = step.kind !== 'call';
  buttons.out.disabled = !state.details?.stack[1];
  adjust({ cursor: spanOf(step) });
  // A callee has the line of the instruction that led to it.
  const instructions = steps.flatMap((it) => (it.kind === 'instruction' ? it : []));
  showSource(
    instructions.findLast((it) => it.positions[0] <= step.positions[0]) ?? instructions[0] ?? null,
    instructions,
  );
}

/**
 * @param {Step} step
 * @param {number} index
 * @param {Step[]} steps
 */
function row(step, index, steps) {
  const [start, end] = step.positions;
  const made = make(
    'div',
    {
      id: `step-${index}`,
      class: `is-step ${step.kind}`,
      role: 'option',
      onclick: () => adjust({ step: start }),
      ondblclick: stepInto,
    },
    make('span', { class: 'number' }, count(start - bounds()[0] + 1)),
  );
  /** @type {(name: string, text: string) => HTMLElement} */
  const cell = (name, text) => make('span', { class: name }, text);
  if (step.kind === 'instruction') {
    const [{ source }, before] = [step, steps[index - 1]];
    const isSameLine = before?.kind === 'instruction' && JSON.stringify(before.source) === JSON.stringify(source);
    const line = source && !isSameLine ? `${baseName(source.file)}:${source.line}` : '';
    made.append(cell('dim address', step.address), cell('text', step.text), cell('end', line));
  } else if (step.kind === 'call') {
    const { function: fn, weight } = step.call;
    const costs = [counted(weight.instructions, 'insn'), weight.time !== null && length(weight.time)].filter(Boolean);
    made.append(
      cell('text callee', `↳ ${fn.label}${step.entrance === 'call' ? '' : ` [${step.entrance}]`}`),
      cell('end', costs.join(', ')),
    );
  } else {
    made.append(cell('text dim', `${counted(end - start, 'instruction')} on a CPU that is not selected`));
  }
  return made;
}
