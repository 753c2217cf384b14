// Starts all but the timeline.

import { element } from '../dom.js';
import { startKeys } from '../keys.js';
import { startSearch } from '../search.js';
import { startCall } from './call.js';
import { startDurations } from './durations.js';
import { startFlame } from './flame.js';
import { startFunctions } from './functions.js';
import { startNotes } from './notes.js';
import { startTabs } from './tabs.js';

export function startPanels() {
  startTabs();
  startFunctions();
  startFlame();
  startDurations();
  startCall();
  startNotes();
  startSearch();
  startKeys();
  element('details').ariaBusy = 'false';
}
