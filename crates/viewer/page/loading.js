// Filling an element from an answer, with what stands there meanwhile.

import { Channel, Refusal } from './api.js';
import { fill, make, message } from './dom.js';

/** @import {Query} from './api.js' */
/** @import {Answers} from './types.js' */

/** An answer that comes within so many milliseconds replaces the last with no flicker. */
const PATIENCE = 150;

/**
 * @param {string} heading
 * @param {string} question Whose progress it shows, or `index`.
 */
export function waiting(heading, question) {
  return message(heading, make('progress', { value: 0, 'data-question': question, 'aria-label': heading }));
}

/** Asks on behalf of an element, which says so if that takes long or fails. */
export class Loader {
  #channel = new Channel();
  #timer = 0;
  #parent;

  /** @param {HTMLElement} parent */
  constructor(parent) {
    this.#parent = parent;
  }

  /**
   * Gives `null` if there is nothing for the caller to show.
   * @template {keyof Answers} Name
   * @param {Name} name
   * @param {Query} query
   * @param {string} heading
   */
  async load(name, query, heading) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => fill(this.#parent, waiting(heading, name)), PATIENCE);
    this.#parent.ariaBusy = 'true';
    try {
      const answer = await this.#channel.ask(name, query);
      if (answer) this.stop();
      return answer;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.show(message(error.message));
      return null;
    }
  }

  /**
   * Stops waiting, and shows something else.
   * @param {Node} content
   */
  show(content) {
    this.stop();
    fill(this.#parent, content);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#channel.withdraw();
    this.#parent.ariaBusy = 'false';
  }
}
