// What a table says if there is nothing in it.

import { message } from '../dom.js';
import { state } from '../state.js';

export function nothingRan() {
  if (!state.range) return message('Nothing ran', state.recording.notes.length > 0 && 'The notes say why.');
  const advice =
    'A range goes by the timestamps of the trace, so one that lies between two holds nothing. Drag a wider one.';
  return message('Nothing ran in this range', state.recording.unit && advice);
}
