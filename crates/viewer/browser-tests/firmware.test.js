// The sample of firmware.

import assert from 'node:assert/strict';
import test from 'node:test';

import { assertFunctions } from './checks.js';
import { click, figuresOf, grouped, report, rows, search, stateOf, view } from './harness.js';

const firmware = (trace, ...options) => [
  `samples/cortex-m/${trace}`,
  '--elf',
  'samples/cortex-m/firmware.elf',
  ...options,
];

test('each task has a track with its name', async (t) => {
  const input = firmware('etm.bin', '--core', 'cortex-m7');
  const { page } = await view(t, input);
  await assertFunctions(page, input);
  const tasks = new Set(rows('calls', ...input).flatMap((row) => (row.task ? `${row.task_name}task ${row.task}` : [])));
  const shown = await page.locator('.label .fold').allTextContents();
  assert.ok(tasks.size > 1);
  assert.deepEqual(new Set(shown.filter((name) => name.includes('task '))), tasks);
});

test('exception trace has handlers with durations, and no instructions', async (t) => {
  const input = firmware('swo.bin', '--protocol', 'itm');
  const { page } = await view(t, input);
  const handlers = rows('calls', ...input).filter((row) => row.entrance === 'exception' && row.ending === 'return');
  const { function: name } = handlers.sort((one, other) => other.duration - one.duration)[0];
  const {
    calls,
    slowest: [slowest],
  } = report('profile', ...input, '--function', name, '--slowest', '1');
  await search(page, name);
  assert.equal((await figuresOf(page, '#panel-durations'))['Whole calls'], grouped(calls));
  await click(page, '.outlier');
  assert.match(await page.locator('#verdict').textContent(), /more than a median one/);
  await click(page, '#tab-call');
  assert.deepEqual(await figuresOf(page, '#call-summary'), { Duration: `${grouped(slowest.duration)} ticks` });
  const { details, recording } = await stateOf(page);
  assert.equal(details.call.span[0] + Number(recording.origin), slowest.time);
  assert.ok(await page.locator('#steps').isHidden());
});
