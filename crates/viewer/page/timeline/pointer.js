// The mouse and the trackpad, as in Perfetto.

import { fitting, pan, selectRange, zoom } from '../actions.js';
import { element } from '../dom.js';
import { adjust, go, state } from '../state.js';
import { hideTooltip, showTooltip } from '../tooltip.js';
import { hitAt } from './hit.js';
import { aimAt } from './motion.js';

/** @import {Span} from '../types.js' */
/** @import {Scene} from './scene.js' */

/** A press that moves so many pixels is a drag, and no click. */
const DRAG = 4;

/** @param {() => Scene} scene */
export function startPointer(scene) {
  const canvas = element('tracks');
  [canvas, element('ruler')].forEach((target) => listenForDrags(target, scene));
  element('timeline').addEventListener('wheel', (event) => onWheel(event, canvas), { passive: false });

  canvas.addEventListener('pointermove', (event) => {
    const hit = event.buttons ? undefined : hitAt(scene(), event.offsetX, event.offsetY);
    aimAt(event.offsetX / canvas.clientWidth);
    canvas.classList.toggle('is-over-call', Boolean(hit?.call) && state.stage === 'whole');
    if (hit) showTooltip(event, hit.lines);
    else hideTooltip();
  });
  canvas.addEventListener('pointerleave', () => {
    aimAt(null);
    hideTooltip();
  });
  canvas.addEventListener('dblclick', ({ offsetX, offsetY }) => {
    const hit = hitAt(scene(), offsetX, offsetY);
    if (hit) go(fitting(hit.span));
  });
}

/**
 * @param {HTMLElement} target
 * @param {() => Scene} scene
 */
function listenForDrags(target, scene) {
  let press = { x: 0, y: 0, place: 0, isPan: false, isDrag: false };
  /** @type {(x: number) => Span} */
  const dragged = (x) => {
    const place = scene().scale.place(Math.max(0, Math.min(x, target.clientWidth)));
    return [Math.min(press.place, place), Math.max(press.place, place)];
  };
  target.addEventListener('pointerdown', ({ button, shiftKey, pointerId, pointerType, offsetX: x, offsetY: y }) => {
    if (button > 1) return;
    press = {
      x,
      y,
      place: scene().scale.place(x),
      isPan: shiftKey || button === 1 || pointerType === 'touch',
      isDrag: false,
    };
    target.setPointerCapture(pointerId);
  });
  target.addEventListener('pointermove', ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!target.hasPointerCapture(pointerId)) return;
    press.isDrag ||= Math.abs(x - press.x) >= DRAG || (press.isPan && Math.abs(y - press.y) >= DRAG);
    if (!press.isDrag) return;
    if (!press.isPan) return adjust({ dragged: dragged(x) });
    target.classList.add('is-panning');
    pan((press.x - x) / target.clientWidth);
    element('scroller').scrollTop += press.y - y;
    [press.x, press.y] = [x, y];
  });
  target.addEventListener('pointerup', ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!target.hasPointerCapture(pointerId)) return;
    if (press.isDrag && !press.isPan) selectRange(dragged(x));
    // The tracks of a beginning have other numbers than they will have.
    const hit = !press.isDrag && target.id === 'tracks' && state.stage === 'whole' && hitAt(scene(), x, y);
    if (hit && hit.call) go({ call: hit.call, step: hit.step ?? null, tab: 'call' });
  });
  target.addEventListener('lostpointercapture', () => {
    target.classList.remove('is-panning');
    adjust({ dragged: null });
  });
}

/**
 * A pinch comes as the wheel with Ctrl. Turning it alone scrolls.
 * @param {WheelEvent} event
 * @param {HTMLElement} canvas
 */
function onWheel(event, canvas) {
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
  const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
  const { left, width } = canvas.getBoundingClientRect();
  if (event.ctrlKey || event.metaKey) {
    zoom(2 ** (Math.max(-40, Math.min(down, 40)) / 70), Math.max(0, Math.min((event.clientX - left) / width, 1)));
  } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
    pan((across || down) / width);
  } else {
    return;
  }
  event.preventDefault();
}
