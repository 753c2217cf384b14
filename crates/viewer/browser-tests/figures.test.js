// Every figure of the page equals the command's.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import test from 'node:test';

import { assertFunctions, assertSlowest, selectLongest } from './checks.js';
import { click, drag, duration, figuresOf, grouped, pointAt, press, printed, report, rows, sample } from './harness.js';
import { scratch, search, stateOf, tableOf, tooltipAt, view } from './harness.js';

for (const [name, ...options] of [['x86-64'], ['aarch64', '--inlined']]) {
  const input = [...sample(name), ...options];

  test(`${name}: the table of functions is the profile, of everything and of a dragged range`, async (t) => {
    const { page } = await view(t, input);
    await assertFunctions(page, input);
    const { length } = (await stateOf(page)).recording;
    await drag(page, await pointAt(page, 0.3 * length, 1), await pointAt(page, 0.99 * length, 1));
    const selection = (await page.locator('#range code').textContent()).split(' ');
    assert.ok(report('profile', ...input, ...selection).instructions < report('profile', ...input).instructions);
    await assertFunctions(page, [...input, ...selection]);
  });

  test(`${name}: a search gives the slowest calls, and one click says why`, async (t) => {
    const { page } = await view(t, input);
    await assertSlowest(page, input, 'handle_get');
  });
}

const input = sample('x86-64');

test('a selected call has the cost, the stack and the lines of the command', async (t) => {
  const { page } = await view(t, input);
  const call = await selectLongest(page, input, 'selection_sort');
  assert.deepEqual(await figuresOf(page, '#call-summary'), {
    Duration: duration(call.duration),
    Instructions: grouped(call.instructions),
    Cycles: grouped(call.cycles),
    IPC: (call.instructions / call.cycles).toFixed(2),
  });

  const middle = String(call.time + (call.duration >> 1)).replace(/\d{9}$/, '.$&');
  const [{ frames }] = report('backtrace', ...input, '--at', middle).threads;
  assert.deepEqual(
    await page.locator('.stack button').allTextContents(),
    frames.map((frame) => frame.function),
  );
  const lines = await page.locator('.stack .dim').allTextContents();
  assert.deepEqual(
    lines.slice(1),
    frames.slice(1).map((frame) => `requests.c:${frame.line}`),
  );

  const ran = report('annotate', ...input, '--function', 'selection_sort').functions[0].lines.filter(
    (line) => line.count,
  );
  await page.locator('#source .is-step').first().waitFor();
  const shown = await page
    .locator('#source .is-step')
    .evaluateAll((all) => all.map((row) => [...row.children].map((it) => it.textContent)));
  assert.deepEqual(
    shown,
    ran.map((line) => [`${grouped(line.count)}×`, String(line.line), line.text]),
  );
});

test('stepping goes through the instructions that ran, forward and back, into and out', async (t) => {
  const { page } = await view(t, input);
  const call = await selectLongest(page, input, 'handle_get');
  const addresses = printed('insns', ...input, '--format', 'addr')
    .split('\n')
    .slice(call.position);
  const current = (part) => page.locator(`#steps [aria-selected="true"] ${part}`).textContent();
  let step = 0;
  for (; (await page.locator('#steps [aria-selected="true"].instruction').count()) > 0; step++) {
    assert.equal(await current('.address'), addresses[step]);
    await press(page, '.');
  }
  assert.equal(await current('.callee'), '↳ find_item');
  assert.match(await page.locator('#source [aria-current="true"]').textContent(), /= find_item\(/);
  await press(page, 'i', '.', '.', ',');
  assert.equal(await current('.address'), addresses[step + 1]);
  await press(page, 'o', '.');
  const inner = rows('calls', ...input).find((row) => row.position === call.position + step);
  assert.equal(await current('.address'), addresses[step + inner.instructions]);

  // This one has far more steps than are fetched at once.
  const sort = await selectLongest(page, input, 'selection_sort');
  await page.locator('#steps').focus();
  await press(page, 'End', ...Array(12).fill('PageUp'));
  assert.equal(await current('.address'), addresses[sort.position - call.position + sort.instructions - 1 - 12 * 15]);
});

test('the flame graph has the weights of the folded stacks', async (t) => {
  const { page } = await view(t, input);
  await click(page, '#tab-flame');
  await click(page, '#panel-flame button:text("Instructions")');
  const folded = printed('export', ...input, '--format', 'folded', '-o', '-')
    .trim()
    .split('\n')
    .map((line) => line.split(' '));
  const way = folded.find(([stack]) => stack.endsWith('selection_sort'))[0].split(';');
  const { x, y, width } = await page.locator('#panel-flame canvas').boundingBox();
  for (const [depth, name] of way.entries()) {
    const within = folded.filter(([stack]) => `${stack};`.startsWith(`${way.slice(0, depth + 1).join(';')};`));
    const total = within.reduce((sum, [, weight]) => sum + Number(weight), 0);
    const [label, costs] = await tooltipAt(page, [x + width / 2, y + 18 * (depth + 1.5)]);
    assert.deepEqual([label, costs.split(', ')[1]], [name, `${grouped(total)} instructions`]);
  }
});

test('short calls merge into a summary of the longest, and zooming reveals them and their instructions', async (t) => {
  const { page, url } = await view(t, input);
  const origin = Number((await stateOf(page)).recording.origin);
  const calls = rows('calls', ...input).filter((row) => row.kind === 'call');
  const call = calls.findLast((row) => row.function === 'append_number' && row.instructions < 30);
  const start = call.time - origin;
  const [, summary] = await tooltipAt(page, await pointAt(page, start, 4));
  assert.match(summary, /^\d+ ns, the longest of \d+ calls here$/);

  await page.goto(`${url}#view=${start - 1},${start + call.duration + 2}`);
  await press(page, 'Shift');
  const point = await pointAt(page, start + (call.duration + 1) / 2, call.depth);
  assert.deepEqual((await tooltipAt(page, point)).slice(0, 2), ['append_number', duration(call.duration)]);
  const below = await pointAt(page, start + (call.duration + 1) / 2, call.depth + 1);
  const [, address] = await tooltipAt(page, below);
  await click(page, below);
  const { call: place, step } = await stateOf(page);
  assert.deepEqual(place, [0, call.depth, call.position]);
  assert.equal(address, `0x${printed('insns', ...input, '--format', 'addr').split('\n')[step]}`);
});

test('untraced time and IPC are those of the list of calls', async (t) => {
  const { page } = await view(t, input);
  const origin = Number((await stateOf(page)).recording.origin);
  const all = rows('calls', ...input).sort((one, other) => other.duration - one.duration);
  const middle = (row) => row.time - origin + row.duration / 2;
  const untraced = all.find((row) => row.kind === 'untraced');
  const told = await tooltipAt(page, await pointAt(page, middle(untraced), 'strip'));
  assert.deepEqual(told, ['Untraced: in a kernel that was not traced', duration(untraced.duration)]);
  const sort = all.find((row) => row.function === 'selection_sort');
  const [, work] = await tooltipAt(page, await pointAt(page, middle(sort), 'ipc'));
  assert.equal(work, `${grouped(sort.instructions)} instructions in ${grouped(sort.cycles)} cycles`);
});

test('--time becomes the range, and columns sort as --sort does', async (t) => {
  const [slow] = report('profile', ...input, '--function', 'handle_get', '--slowest', '1').slowest;
  const { page } = await view(t, [...input, ...slow.arguments]);
  await assertFunctions(page, [...input, ...slow.arguments]);
  await click(page, '#sort-calls');
  const expected = report('profile', ...input, ...slow.arguments, '--sort', 'calls').functions.map((row) =>
    grouped(row.calls),
  );
  assert.deepEqual(
    (await tableOf(page, '#panel-functions')).map((row) => row.Calls),
    expected,
  );
  await search(page, 'append_number');
  const { calls } = report('profile', ...input, ...slow.arguments, '--function', 'append_number', '--slowest', '1');
  assert.equal((await figuresOf(page, '#panel-durations'))['Whole calls'], grouped(calls));
});

test('a ptwrite and a gap are marked where they happened', async (t) => {
  const [code, trace] = ['code', 'trace'].map((name) => `${scratch(t)}/${name}`);
  // Nine nops around `ptwrite eax`, and then `jmp rax` to where there is no code.
  writeFileSync(code, `${'90'.repeat(3)}f30faee0${'90'.repeat(6)}ffe0`, 'hex');
  writeFileSync(trace, `${'0282'.repeat(8)} 0223 9901 310010 0212efbeadde 2d0090 06 01`.replaceAll(' ', ''), 'hex');
  const raw = [trace, '--raw', `${code}@0x1000`];
  const { page } = await view(t, raw);
  const [write, gap] = ['ptwrite', 'gap'].map((kind) => rows('calls', ...raw).find((row) => row.kind === kind));
  const markAt = async ({ position }) => {
    const [x, y] = await pointAt(page, position, 'strip');
    return tooltipAt(page, [x - 2, y]);
  };
  assert.deepEqual(await markAt(write), ['ptwrite 0xdeadbeef', `at instruction ${write.position}`]);
  assert.deepEqual(await markAt(gap), [`Gap: ${gap.cause}`, `at instruction ${gap.position}`]);
});
