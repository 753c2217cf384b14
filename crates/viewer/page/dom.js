// Making elements. Text only ever becomes text nodes, so no name can be markup.

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * A key that starts with `on` adds a listener, and `style` sets properties. `null` and `false` set nothing.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | EventListener | Record<string, string>>} attributes
 * @param {Child[]} children
 */
export function make(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (value === null || value === false) continue;
    if (typeof value === 'function') made.addEventListener(key.slice(2), value);
    else if (typeof value !== 'object') made.setAttribute(key, String(value));
    else Object.entries(value).forEach(([name, setting]) => made.style.setProperty(name, setting));
  }
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/** @type {(id: string) => HTMLElement} */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(...children: Child[]) => HTMLElement} */
export const dim = (...children) => make('span', { class: 'dim' }, ...children);

/** @type {(text: string, onclick: () => void, title?: string) => HTMLButtonElement} */
export const button = (text, onclick, title) => make('button', { onclick, title: title ?? null }, text);

/** @type {(text: string, onclick: () => void, title?: string) => HTMLButtonElement} */
export const link = (text, onclick, title) => make('button', { class: 'link', onclick, title: title ?? null }, text);

/**
 * What stands in the place of something that is not there.
 * @param {string} heading
 * @param {Child[]} advice
 */
export function message(heading, ...advice) {
  return make('div', { class: 'message' }, make('b', {}, heading), make('p', {}, ...advice));
}

/**
 * A row of large numbers, without those that are `null`.
 * @param {[name: string, value: string | null][]} named
 */
export function figures(named) {
  const known = named.filter(([, value]) => value !== null);
  const items = known.map(([name, value]) => make('div', {}, make('dt', {}, name), make('dd', {}, value)));
  return make('dl', { class: 'figures' }, ...items);
}

/**
 * Scrolls a list just so far that a row and some of its neighbours are in view.
 * @param {HTMLElement} list
 * @param {HTMLElement} row
 */
export function keepInView(list, row) {
  const margin = Math.min(3 * row.offsetHeight, list.clientHeight / 3);
  const [least, most] = [row.offsetTop + row.offsetHeight + margin - list.clientHeight, row.offsetTop - margin];
  list.scrollTop = Math.min(Math.max(list.scrollTop, least), most);
}
