// What is wrong with the recording, and what to do about it.

import { element, fill, make, message } from '../dom.js';
import { count, counted } from '../format.js';
import { adjust, isEmptyRecording, state, watch } from '../state.js';

export function startNotes() {
  const badge = element('tab-notes').appendChild(make('span', { class: 'badge' }));
  watch(['recording'], () => {
    const { tracks, maxDepth } = state.recording;
    const notes = [...state.recording.notes];
    if (tracks.some((track) => track.depth > maxDepth)) {
      const text = `a stack is over ${count(maxDepth)} frames deep, and the timeline shows only so many`;
      notes.push({ text, remedy: 'step into the deepest call that it shows', gaps: 0 });
    }
    const gapCount = notes.reduce((sum, note) => sum + note.gaps, 0);
    badge.hidden = !notes.length;
    fill(badge, gapCount ? counted(gapCount, 'gap') : count(notes.length));
    const items = notes.map(({ text, remedy, gaps }) => {
      const heading = make('b', {}, gaps ? `${counted(gaps, 'gap')}: ` : 'Warning: ');
      return make(
        'li',
        {},
        make('p', {}, heading, text),
        remedy && make('p', { class: 'dim' }, `What to do: ${remedy}.`),
      );
    });
    const nothing = message(
      'Nothing to note',
      state.stage === 'whole' && 'The trace was decoded with no gaps and no warnings.',
    );
    fill(element('panel-notes'), items.length ? make('ul', { class: 'notes' }, ...items) : nothing);
    if (state.stage === 'whole' && notes.length && isEmptyRecording()) adjust({ tab: 'notes' });
  });
}
