// The selected call: its cost and its stack, beside its source and its steps.

import { chooseFunction, fitting, selectCall, selectRange } from '../actions.js';
import { placeQuery } from '../api.js';
import { button, dim, element, figures, fill, link, make, message } from '../dom.js';
import { baseName, count, ipc, length, time, trackLabel } from '../format.js';
import { Loader, waiting } from '../loading.js';
import { adjust, go, state, watch } from '../state.js';
import { swatch } from '../theme.js';
import { sourcePane } from './source.js';
import { startSteps, stepsPane } from './steps.js';

/** @import {CallDetails} from '../types.js' */

/** @type {Record<string, string>} */
const ENTRANCES = {
  'tail-call': 'Entered by a tail call.',
  exception: 'Entered by an interrupt, a fault or a system call.',
  handler: 'Inferred to be a handler.',
  task: 'The first function of its task.',
  inlined: 'Inlined.',
  continued: 'A later part of an inlined call.',
  unseen: 'Its start was not traced.',
};

/** @type {Record<string, string>} */
const ENDINGS = {
  unwind: 'Unwound.',
  gap: 'Cut by a gap.',
  lost: 'Its stack was lost.',
  untraced: 'It ended while tracing was off.',
  end: 'Still running when the trace ends.',
};

export function startCall() {
  const loader = new Loader(element('panel-call'));
  const summary = make('div', { id: 'call-summary', class: 'padded' });
  const columns = make('div', { class: 'columns' }, summary, sourcePane, stepsPane);
  watch(['details', 'theme'], () => state.details && fill(summary, ...describe(state.details)));
  startSteps();

  // The timeline needs the details too, so they are fetched whichever tab is shown.
  watch(['recording', 'call'], async () => {
    adjust({ details: null, cursor: null });
    if (!state.call)
      return loader.show(
        message('No call is selected', 'Click one in the timeline to see its stack, and to step through it.'),
      );
    if (state.stage !== 'whole') return loader.show(waiting('Indexing the recording', 'index'));
    const details = await loader.load('call', placeQuery(state.call), 'Finding the call');
    if (!details) return undefined;
    sourcePane.hidden = stepsPane.hidden = !state.recording.hasInstructions;
    if (!columns.isConnected) loader.show(columns);
    return adjust({ details });
  });
}

/** @param {CallDetails} details */
function describe({ call, entrance, ending, isWhole, stack }) {
  const { function: fn, weight, span, place } = call;
  const start = state.recording.unit ? `from ${time(span[0])}` : `after ${count(place[2])} instructions`;
  const compare = () => go({ name: fn.name, module: fn.module, compared: place, range: null, tab: 'durations' });
  const frames = stack.map((frame) => {
    const where = frame.source ? `${baseName(frame.source.file)}:${frame.source.line}` : baseName(frame.module);
    const title = frame.source ? `${frame.source.file}:${frame.source.line}` : frame.module;
    // A caller opens at the step that leads here.
    return make(
      'li',
      {},
      link(frame.label, () => selectCall(frame.place, place[2]), frame.label),
      make('span', { class: 'dim', title }, where),
    );
  });
  return [
    make('h2', { title: fn.name }, swatch(fn), fn.label, ' ', dim(baseName(fn.module))),
    figures([
      ['Duration', weight.time === null ? null : length(weight.time)],
      ['Instructions', state.recording.hasInstructions ? count(weight.instructions) : null],
      ['Cycles', weight.cycles === null ? null : count(weight.cycles)],
      ['IPC', ipc(weight)],
    ]),
    make(
      'p',
      { class: 'dim small' },
      [`In ${trackLabel(place[0])}, ${start}.`, ENTRANCES[entrance], ENDINGS[ending]].join(' '),
    ),
    make(
      'div',
      { class: 'actions' },
      button('Fit', () => go(fitting(span)), 'Zoom to this call (F)'),
      button('As range', () => selectRange(call.part), 'Add up what ran during this call'),
      button('All calls', () => chooseFunction(fn), 'Show how long the calls of this function took'),
      isWhole && entrance !== 'inlined' && button('Compare', compare, 'Compare with a median call'),
    ),
    make('div', {}, make('h3', {}, 'Stack'), make('ol', { class: 'stack' }, ...frames)),
  ];
}
