// Asking the server.

import { element } from './dom.js';
import { state } from './state.js';

/** @import {Answers, CallPlace} from './types.js' */
/** @typedef {Record<string, string | number>} Query */

/** The server has answered with a sentence that says why it has no answer. */
export class Refusal extends Error {}

/**
 * Gives `null` if the question was withdrawn.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name] | null>}
 * @throws {Refusal}
 */
export async function ask(name, query = {}, signal) {
  const fields = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  let response, text;
  try {
    response = await fetch(`api/${name}?${fields}`, { signal });
    text = await response.text();
  } catch {
    if (signal?.aborted) return null;
  }
  // Another server on the same port has another token.
  const isGone = text === undefined || response?.status === 403;
  element('gone').hidden = !isGone;
  if (text === undefined || isGone) throw new Refusal('The server has gone.');
  if (!response?.ok) throw new Refusal(text);
  return signal?.aborted ? null : JSON.parse(text);
}

/**
 * For a question whose refusal needs no more than the banner of a server that has gone.
 * @param {unknown} error
 */
export function ignoreRefusal(error) {
  if (error instanceof Refusal) return null;
  throw error;
}

/** Questions of which only the latest matters. Each withdraws the one before, and the server then stops working on that. */
export class Channel {
  #controller = new AbortController();

  /**
   * @template {keyof Answers} Name
   * @param {Name} name
   * @param {Query} query
   */
  ask(name, query) {
    this.withdraw();
    return ask(name, query, this.#controller.signal);
  }

  withdraw() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }
}

/** @type {(place: CallPlace) => Query} */
export const placeQuery = ([track, depth, position]) => ({ track, depth, position });

/** @type {() => Query} */
export const rangeQuery = () =>
  state.range ? { from: state.range[0], to: state.range[1] } : /** @type {Query} */ ({});
