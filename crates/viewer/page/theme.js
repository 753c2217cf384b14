// Light and dark, and the colours of functions.

import { element, make } from './dom.js';
import { adjust, state } from './state.js';

/** @import {Fn} from './types.js' */

/** Kernel code has the warm hues, and user code never has those. */
const KERNEL_HUES = [20, 26, 32, 38];
const USER_HUES = [135, 160, 178, 192, 204, 216, 230, 246, 262, 280];

const preference = matchMedia('(prefers-color-scheme: dark)');
/** @type {Map<string, string>} */
const variables = new Map();

export function startTheme() {
  element('theme').addEventListener('click', toggleTheme);
  preference.addEventListener('change', showTheme);
  showTheme();
}

export function toggleTheme() {
  localStorage.setItem('theme', state.theme === 'dark' ? 'light' : 'dark');
  showTheme();
}

function showTheme() {
  const theme = localStorage.getItem('theme') ?? (preference.matches ? 'dark' : 'light');
  document.documentElement.dataset.theme = theme;
  variables.clear();
  adjust({ theme });
}

/**
 * A variable of the style sheet.
 * @param {string} name
 */
export function styled(name) {
  const value = variables.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  variables.set(name, value);
  return value;
}

/**
 * A fill on which text is legible. It depends on the name alone, so it is the same everywhere.
 * @param {string} name
 * @param {boolean} isKernel
 * @param {'full' | 'pale' | 'grey'} strength
 */
export function colour(name, isKernel, strength = 'full') {
  let hash = 0;
  for (let index = 0; index < name.length; index++) hash = Math.imul(hash ^ name.charCodeAt(index), 0x9e3779b1) >>> 3;
  const hues = isKernel ? KERNEL_HUES : USER_HUES;
  const [hue, shade] = [hues[(hash >>> 12) % hues.length], (hash >>> 4) % 3];
  const isDark = state.theme === 'dark';
  const vivid = isKernel
    ? isDark
      ? 58
      : 86
    : hue < 190
      ? isDark
        ? 42
        : 48
      : isDark
        ? hue > 240
          ? 30
          : 42
        : hue > 240
          ? 56
          : 70;
  const light = isDark ? (isKernel ? 28 : hue < 200 ? 26 : 34) + 2 * shade : (hue > 210 ? 81 : 73) + 3 * shade;
  const [saturation, fade] = { full: [vivid, 0], pale: [vivid * 0.7, 0.15], grey: [vivid * 0.15, 0.4] }[strength];
  return `hsl(${hue} ${saturation}% ${light + fade * ((isDark ? 10 : 100) - light)}%)`;
}

/** @type {(fn: Fn) => HTMLElement} */
export const swatch = (fn) => make('span', { class: 'swatch', style: { background: colour(fn.name, fn.kernel) } });
