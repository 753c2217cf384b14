// The box that follows the pointer.

import { element, fill, make } from './dom.js';

const OFFSET = 14;
const box = element('tooltip');

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {(string | false)[]} lines
 */
export function showTooltip({ clientX, clientY }, lines) {
  fill(box, ...lines.map((line) => line && make('div', {}, line)));
  box.hidden = false;
  box.style.left = '0';
  const { offsetWidth: width, offsetHeight: height } = box;
  box.style.left = `${Math.max(0, Math.min(clientX + OFFSET, innerWidth - width - 4))}px`;
  box.style.top = `${clientY + OFFSET + height > innerHeight ? clientY - height - OFFSET : clientY + OFFSET}px`;
}

export function hideTooltip() {
  box.hidden = true;
}
