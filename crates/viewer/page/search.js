// The box that finds a function.

import { chooseFunction } from './actions.js';
import { Channel, ignoreRefusal } from './api.js';
import { dim, element, fill, make } from './dom.js';
import { baseName, count } from './format.js';
import { state, watch } from './state.js';
import { swatch } from './theme.js';

/** @import {Fn} from './types.js' */

const input = /** @type {HTMLInputElement} */ (element('search-text'));
const list = element('search-found');
const channel = new Channel();
/** @type {Fn[]} */
let found = [];
let active = 0;
let searching = Promise.resolve();

export function startSearch() {
  const again = () => (searching = search());
  input.addEventListener('input', again);
  input.addEventListener('focus', () => {
    input.select();
    again();
  });
  input.addEventListener('blur', close);
  input.addEventListener('keydown', onKey);
  // A click on the list must not take the focus, which would close it.
  list.addEventListener('mousedown', (event) => event.preventDefault());
  watch(['name'], () => (input.value = state.name));
  watch(['stage'], () => document.activeElement === input && again());
}

async function search() {
  const text = input.value.trim();
  found = [];
  if (!text) return close();
  if (state.stage !== 'whole') return show(dim('Searching begins once the recording is indexed.'));
  const answer = await channel.ask('search', { text }).catch(ignoreRefusal);
  if (!answer) return undefined;
  found = answer.functions;
  const options = found.map((fn, index) => {
    const attributes = { id: `found-${index}`, role: 'option', title: fn.name, onclick: () => choose(fn) };
    return make('div', attributes, swatch(fn), make('span', { class: 'name' }, fn.label), dim(baseName(fn.module)));
  });
  const hint = answer.suggestions.length ? ` Did you mean ${answer.suggestions.join(' or ')}?` : '';
  const rest = answer.count - found.length;
  show(
    ...options,
    found.length ? rest > 0 && dim(`and ${count(rest)} more`) : dim(`No function that ran matches.${hint}`),
  );
  return activate(0);
}

/** @param {(HTMLElement | false)[]} rows */
function show(...rows) {
  fill(list, ...rows);
  list.hidden = false;
  input.ariaExpanded = 'true';
}

function close() {
  channel.withdraw();
  list.hidden = true;
  input.ariaExpanded = 'false';
}

/** @param {number} index */
function activate(index) {
  active = Math.max(0, Math.min(index, found.length - 1));
  found.forEach((_, place) => (list.children[place].ariaSelected = String(place === active)));
  list.children[active]?.scrollIntoView({ block: 'nearest' });
  input.setAttribute('aria-activedescendant', `found-${active}`);
}

/** @param {Fn} fn */
function choose(fn) {
  chooseFunction(fn);
  input.value = fn.name;
  input.blur();
}

/** @param {KeyboardEvent} event */
async function onKey(event) {
  if (event.key === 'ArrowDown' || event.key === 'ArrowUp') {
    event.preventDefault();
    activate(active + (event.key === 'ArrowDown' ? 1 : -1));
  } else if (event.key === 'Escape') {
    input.blur();
  } else if (event.key === 'Enter') {
    await searching;
    if (found[active]) choose(found[active]);
  }
}
