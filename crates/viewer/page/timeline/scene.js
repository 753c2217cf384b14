// What drawing the tracks and pointing at them have in common.

import { view } from '../actions.js';
import { state } from '../state.js';
import { touching } from './picture.js';

/** @import {Span} from '../types.js' */
/** @import {Band} from './layout.js' */
/** @import {Picture} from './picture.js' */

/** Turns places on the axis into pixels, and back. */
export class Scale {
  /**
   * @param {number} width
   * @param {Span} span
   */
  constructor(width, span = view()) {
    this.width = width;
    this.span = span;
    this.pixels = width / (span[1] - span[0]);
    this.density = devicePixelRatio;
  }

  /**
   * What lies far outside is brought near, since a canvas draws that badly.
   * @param {number} place
   */
  x(place) {
    return Math.max(-8, Math.min((place - this.span[0]) * this.pixels, this.width + 8));
  }

  /** @param {number} x */
  place(x) {
    return this.span[0] + x / this.pixels;
  }

  /**
   * The edges of a box on whole pixels of the screen. It is never so thin that it vanishes.
   * @param {number} start
   * @param {number} end
   */
  edges(start, end) {
    const left = Math.round(this.x(start) * this.density) / this.density;
    return [left, Math.max(Math.round(this.x(end) * this.density) / this.density, left + 1)];
  }
}

/**
 * @typedef {object} Scene
 * @property {Picture} picture
 * @property {Scale} scale
 * @property {Band[]} bands Those on the screen.
 * @property {number} height
 */

/** @typedef {{text: string, left: number, right: number, middle: number, isFaint?: boolean}} Text */
/** @typedef {Scene & {context: CanvasRenderingContext2D, texts: Text[]}} Brush Its texts are written last, over all else. */

/**
 * The parts of a span in which a band shows one track. A stream shows whichever runs in it.
 * @param {Picture} picture
 * @param {Band} band
 * @param {Span} span
 * @returns {{track: number, span: Span}[]}
 */
export function stretches(picture, band, span) {
  if (state.by !== 'cpu') return [{ track: band.number, span }];
  return touching(picture.streams.get(band.number) ?? [], span).map(([start, end, , , , , track]) => ({
    track: Number(track),
    span: [Math.max(start, span[0]), Math.min(end, span[1])],
  }));
}

/** @type {(picture: Picture, band: Band) => import('../types.js').Bar[]} */
export const runsOf = (picture, { number }) =>
  state.by === 'cpu' ? (picture.streams.get(number) ?? []) : picture.bars(number, 'runs');
