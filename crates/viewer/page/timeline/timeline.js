// Keeps the parts of the timeline in step with the state.

import { groupBy, toggleFolding } from '../actions.js';
import { onNextFrame } from '../canvas.js';
import { element, fill, make, message } from '../dom.js';
import { counted, length, time } from '../format.js';
import { waiting } from '../loading.js';
import { adjust, isEmptyRecording, state, watch } from '../state.js';
import { hideTooltip } from '../tooltip.js';
import { onArrow } from './arrows.js';
import { showLabels } from './labels.js';
import { layOut } from './layout.js';
import { startMinimap } from './minimap.js';
import { Fetcher } from './picture.js';
import { startPointer } from './pointer.js';
import { drawRuler } from './ruler.js';
import { Scale } from './scene.js';
import { drawTracks } from './tracks.js';

/** @import {Band} from './layout.js' */

/** The tracks within so many pixels of the screen are fetched too. */
const MARGIN = 150;

/** @param {(value?: unknown) => void} onPicture Is called whenever a picture has come. */
export function startTimeline(onPicture) {
  const [canvas, ruler, minimap] = ['tracks', 'ruler', 'minimap'].map(
    (id) => /** @type {HTMLCanvasElement} */ (element(id)),
  );
  const scroller = element('scroller');
  /** @type {Band[]} */
  let bands = [];
  /** @param {number} margin */
  const shown = (margin) =>
    bands.filter(
      ({ top, height }) => top + height > state.top - margin && top < state.top + canvas.clientHeight + margin,
    );
  const scene = () => ({
    picture: fetcher.picture,
    scale: new Scale(canvas.clientWidth),
    bands: shown(0),
    height: canvas.clientHeight,
  });
  const redraw = onNextFrame(() => {
    drawRuler(ruler, scene().scale);
    drawTracks(canvas, scene());
  });
  const fetcher = new Fetcher(() => {
    redraw();
    onPicture();
  });
  const refresh = () => {
    hideTooltip();
    redraw();
    fetcher.want(shown(MARGIN));
  };
  const noteScroll = () => adjust({ top: Math.max(0, Math.round(scroller.scrollTop)) });
  const scroll = () => {
    if (!bands.length || Math.round(scroller.scrollTop) === state.top) return;
    scroller.scrollTop = state.top;
    // It may not go so far.
    noteScroll();
  };
  const arrange = () => {
    showLabels((bands = layOut()));
    scroll();
    element('timeline').style.setProperty('--scroll-bar', `${scroller.offsetWidth - scroller.clientWidth}px`);
    refresh();
  };

  watch(['recording'], () => {
    fetcher.forget();
    describe();
  });
  watch(['recording', 'by', 'folded', 'deep'], arrange);
  watch(['view', 'top'], () => {
    scroll();
    refresh();
  });
  watch(['range', 'dragged', 'details', 'cursor', 'name', 'module', 'compared', 'tab', 'theme'], redraw);
  scroller.addEventListener('scroll', noteScroll);
  addEventListener('resize', arrange);
  new ResizeObserver(refresh).observe(canvas);

  for (const by of ['thread', 'cpu']) {
    element(`by-${by}`).addEventListener('click', () => groupBy(by));
    watch(['by'], () => (element(`by-${by}`).ariaPressed = String(state.by === by)));
  }
  element('fold-all').addEventListener('click', toggleFolding);
  watch(['folded'], () => fill(element('fold-all'), state.folded.length ? 'Unfold' : 'Fold'));
  canvas.addEventListener('keydown', (event) => onArrow(event, scene()));
  startPointer(scene);
  startMinimap(minimap);
}

/** What is said around the tracks, or in their place. */
function describe() {
  const { unit, tracks, hasInstructions, hasKernel, notes } = state.recording;
  const isEmpty = isEmptyRecording();
  const advice = notes.length ? 'The notes below say why, and what to do.' : 'The terminal that runs unspool says why.';
  const nothing = hasInstructions
    ? message('No instructions could be decoded', advice)
    : message(
        'There is nothing to put on a timeline',
        'That takes instruction trace, or exception trace with local timestamps. ',
        make('code', {}, 'unspool profile'),
        ' shows PC samples.',
      );
  element('timeline-message').hidden = !isEmpty;
  fill(
    element('timeline-message'),
    isEmpty && (state.stage === 'whole' ? nothing : waiting('Indexing the recording', 'index')),
  );
  fill(element('extent'), `${length(state.recording.length)} in ${counted(tracks.length, 'track')}`);
  fill(element('origin'), unit ? `${time(0)}${unit === 'ns' ? ' s' : ' ticks'} +` : 'no timing: instructions');
  const legend = [hasKernel && 'user', hasKernel && 'kernel', 'untraced', 'switch', 'interrupt', 'write', 'gap'];
  /** @type {(name: string) => HTMLElement} */
  const entry = (name) =>
    make('li', {}, make('span', { class: `swatch ${name}` }), name === 'write' ? 'ptwrite' : name);
  fill(element('legend'), ...legend.map((name) => name && entry(name)));
}
