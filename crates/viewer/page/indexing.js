// Follows the server while it indexes the recording, and notices when it has gone.

import { ask, ignoreRefusal } from './api.js';
import { element } from './dom.js';
import { baseName } from './format.js';
import { adjust, state } from './state.js';

/** @import {Status} from './types.js' */

/** Milliseconds between two looks at the status: at first, while anything is under way, and otherwise. */
const [EAGER, BUSY, IDLE] = [30, 200, 2000];

export async function followServer() {
  for (let waited = IDLE; ; waited += BUSY) {
    if (state.stage !== 'whole' || waited >= IDLE || document.querySelector('progress[data-question]')) {
      await look().catch(ignoreRefusal);
      waited = 0;
    }
    await new Promise((resume) => setTimeout(resume, state.stage === 'nothing' ? EAGER : BUSY));
  }
}

async function look() {
  const status = await ask('status', { known: state.stage });
  if (!status) return;
  element('title').textContent = status.title;
  document.title = `${baseName(status.title)} · unspool`;
  const { stage, recording } = status;
  if (recording) {
    const isFresh = stage === 'whole' && location.hash.length < 2;
    const selected =
      isFresh && recording.selected && recording.selected[0] < recording.selected[1] && recording.selected;
    adjust({ stage, recording, ...(selected && { range: selected, view: selected }) });
  }
  showProgress(status);
}

/** @param {Status} status */
function showProgress({ stage, share, work }) {
  element('indexing').hidden = stage !== 'beginning';
  element('indexing-text').textContent =
    `Indexing the recording: ${Math.floor(100 * share)}%. Until that is done, this is only its beginning.`;
  element('indexing-share').setAttribute('value', String(share));
  for (const bar of document.querySelectorAll('progress')) {
    const done = bar.dataset.question === 'index' ? share : work[bar.dataset.question ?? ''];
    if (done > 0) bar.value = done;
  }
}
