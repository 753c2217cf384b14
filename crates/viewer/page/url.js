// The part of the state that the URL holds.

/** @import {CallPlace, Span} from './types.js' */

/**
 * @typedef {object} Shown
 * @property {Span | null} view What the timeline shows, unless that is everything.
 * @property {number} top How far it is scrolled.
 * @property {string} by `thread` or `cpu`.
 * @property {number[]} folded The tracks that show no calls.
 * @property {number[]} deep Those that show all depths.
 * @property {Span | null} range What the tables are of, unless that is everything.
 * @property {CallPlace | null} call The selected call.
 * @property {number | null} step The position in that which has been stepped to.
 * @property {string} name The function that was searched for, if any.
 * @property {string} module
 * @property {CallPlace | null} compared The call of that which is compared with a median one.
 * @property {string} tab
 * @property {string} sort The column by which functions are sorted.
 * @property {string} weight What the flame graph is weighed in.
 */

/** @type {Shown} */
const DEFAULTS = {
  view: null,
  top: 0,
  by: 'thread',
  folded: [],
  deep: [],
  range: null,
  call: null,
  step: null,
  name: '',
  module: '',
  compared: null,
  tab: 'functions',
  sort: 'self',
  weight: 'instructions',
};

/**
 * Whatever is malformed gets its default.
 * @param {string} hash
 * @returns {Shown}
 */
export function fromHash(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  /** @type {(key: string, isGood?: (value: number) => boolean) => number[]} */
  const numbers = (key, isGood = Number.isSafeInteger) => {
    const values = (fields.get(key) || 'none').split(',').map(Number);
    return values.every((value) => value >= 0 && isGood(value)) ? values : [];
  };
  /** @type {(values: number[]) => Span | null} */
  const span = ([start, end]) => (start < end ? [start, end] : null);
  /** @type {(values: number[]) => CallPlace | null} */
  const place = ([track, depth, position]) => (position === undefined ? null : [track, depth, position]);
  return {
    view: span(numbers('view', Number.isFinite)),
    top: numbers('top')[0] ?? 0,
    by: fields.get('by') === 'cpu' ? 'cpu' : DEFAULTS.by,
    folded: numbers('folded'),
    deep: numbers('deep'),
    range: span(numbers('range')),
    call: place(numbers('call')),
    step: numbers('step')[0] ?? null,
    name: fields.get('name') ?? '',
    module: fields.get('module') ?? '',
    compared: place(numbers('compared')),
    tab: fields.get('tab') ?? DEFAULTS.tab,
    sort: fields.get('sort') ?? DEFAULTS.sort,
    weight: fields.get('weight') ?? DEFAULTS.weight,
  };
}

/** @param {Shown} shown */
export function toHash(shown) {
  const keys = /** @type {(keyof Shown)[]} */ (Object.keys(DEFAULTS));
  const changed = keys.filter((key) => String(shown[key]) !== String(DEFAULTS[key]));
  const fields = new URLSearchParams(changed.map((key) => [key, String(shown[key])]));
  return `#${String(fields).replaceAll('%2C', ',').replaceAll('%2F', '/')}`;
}
