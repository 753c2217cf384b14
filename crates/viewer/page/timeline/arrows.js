// Moving the selection among the calls on the screen with the arrow keys.

import { selectCall } from '../actions.js';
import { weigh } from '../format.js';
import { state } from '../state.js';
import { touching } from './picture.js';

/** @import {Bar, CallPlace} from '../types.js' */
/** @import {Scene} from './scene.js' */

/**
 * @param {KeyboardEvent} event
 * @param {Scene} scene
 */
export function onArrow(event, scene) {
  if (!event.key.startsWith('Arrow') || event.altKey || state.stage !== 'whole') return;
  event.preventDefault();
  const place = neighbour(event.key, scene);
  if (place) selectCall(place);
}

/**
 * @param {string} key
 * @param {Scene} scene
 * @returns {CallPlace | undefined}
 */
function neighbour(key, { picture, scale, bands }) {
  /** @type {(track: number, depth: number, choose: (bars: Bar[]) => Bar | undefined) => CallPlace | undefined} */
  const pick = (track, depth, choose) => {
    const bar = choose(touching(picture.bars(track, depth), scale.span));
    return bar && [track, depth, bar[7]];
  };
  /** @type {(bars: Bar[]) => Bar | undefined} */
  const longest = (bars) => bars.sort((one, other) => other[5] - one[5])[0];
  if (!state.details)
    return bands
      .flatMap((band) => band.tracks)
      .map((track) => pick(track, 0, longest))
      .find(Boolean);

  const {
    call: {
      place: [track, depth, position],
      weight,
    },
    stack,
  } = state.details;
  if (key === 'ArrowUp') return stack[1]?.place;
  if (key === 'ArrowLeft') return pick(track, depth, (bars) => bars.findLast((bar) => bar[7] < position));
  if (key === 'ArrowRight') return pick(track, depth, (bars) => bars.find((bar) => bar[7] > position));
  return pick(track, depth + 1, (bars) =>
    longest(bars.filter((bar) => bar[7] >= position && bar[7] < position + (weight.instructions || weigh(weight)))),
  );
}
