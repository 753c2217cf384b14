// Whole systems and firmware, from the corpus.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import test from 'node:test';

import { assertFunctions, assertSlowest } from './checks.js';
import {
  REPOSITORY,
  click,
  corpus,
  drag,
  grouped,
  pointAt,
  press,
  report,
  rows,
  scratch,
  stateOf,
  tooltipAt,
  view,
} from './harness.js';

test('a threaded server with its kernel, by thread and by CPU', async (t) => {
  const symfs = `${scratch(t)}/symfs`;
  execFileSync(`${REPOSITORY}/.ci/relink`, [corpus('system/symfs'), symfs]);
  const input = [corpus('system/sys-kernel/perf.data'), '--symfs', symfs];
  const { page } = await view(t, input);
  await assertFunctions(page, input);
  const { tracks, streams } = (await stateOf(page)).recording;
  assert.equal(await page.locator('.label').count(), tracks.length);
  assert.equal(
    tracks.reduce((sum, track) => sum + track.instructions, 0),
    report('stats', ...input).instructions,
  );

  await assertSlowest(page, input, 'ksys_write');
  const { call } = (await stateOf(page)).details;
  assert.ok(call.function.kernel);
  await press(page, 'c', 'x');
  assert.deepEqual(await page.locator('.label b').allTextContents(), streams);
  const { tid } = tracks.find((track) => track.number === call.place[0]);
  const told = [];
  for (const share of [0.1, 0.3, 0.5, 0.7, 0.9]) {
    const place = call.span[0] + share * (call.span[1] - call.span[0]);
    told.push((await tooltipAt(page, await pointAt(page, place, 'strip', call.stream)))[0]);
  }
  assert.ok(
    told.some((text) => text.endsWith(` ${tid} ran in ${streams[call.stream]}`)),
    told.join('\n'),
  );
});

test('firmware with tasks and no timing has an axis of instructions', async (t) => {
  const folder = corpus('faults/firmware/freertos-resume');
  const input = [`${folder}/trace.bin`, '--elf', `${folder}/fw.elf`, '--core', 'cortex-r5'];
  const { page } = await view(t, input);
  await assertFunctions(page, input);
  const { length, unit } = (await stateOf(page)).recording;
  assert.deepEqual([length, unit], [report('stats', ...input).instructions, null]);
  const all = rows('calls', ...input);
  assert.equal(await page.locator('.label').count(), new Set(all.map((row) => row.task ?? row.stream)).size);
  assert.equal(await page.locator('.badge').textContent(), `${all.filter((row) => row.kind === 'gap').length} gaps`);

  await drag(page, await pointAt(page, 0.2 * length, 0), await pointAt(page, 0.7 * length, 0));
  const [from, to] = (await stateOf(page)).range;
  assert.ok((await page.locator('#totals').textContent()).includes(` ${grouped(to - from)} instructions`));
  await click(page, '#range >> text=Clear');
  const busiest = report('profile', ...input, '--sort', 'calls').functions[0];
  await assertSlowest(page, input, busiest.name);
});
