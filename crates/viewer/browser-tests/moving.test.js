// The mouse, the keys and the URL.

import assert from 'node:assert/strict';
import test from 'node:test';

import { click, drag, pointAt, press, sample, settled, stateOf, view, viewOf } from './harness.js';

const width = ([start, end]) => end - start;
const assertNear = (found, expected, tolerance) =>
  assert.ok(Math.abs(found - expected) <= tolerance, `${found} is not ${expected}`);

test('W, A, S and D, the wheel and dragging move the view around the pointer', async (t) => {
  const { page } = await view(t, sample('x86-64'));
  const whole = await viewOf(page);
  const point = await pointAt(page, 0.25 * whole[1], 1);
  await page.mouse.move(...point);
  await press(page, 'w', 'w', 'w');
  const zoomed = await viewOf(page);
  assert.ok(width(zoomed) < 0.6 * width(whole));
  assertNear((await pointAt(page, 0.25 * whole[1], 1))[0], point[0], 2);
  await press(page, 'd');
  const panned = await viewOf(page);
  assert.ok(panned[0] > zoomed[0]);
  assertNear(width(panned), width(zoomed), 2);
  await press(page, 'a', 's');
  assert.ok((await viewOf(page))[0] < panned[0] && width(await viewOf(page)) > width(panned));
  await press(page, '0');
  assert.deepEqual(await viewOf(page), whole);

  await page.keyboard.down('Control');
  await page.mouse.wheel(0, -100);
  await page.keyboard.up('Control');
  await settled(page);
  const pinched = await viewOf(page);
  assert.ok(width(pinched) < width(whole));
  await page.mouse.wheel(100, 0);
  await settled(page);
  const swiped = await viewOf(page);
  assert.ok(swiped[0] > pinched[0]);
  await page.keyboard.down('Shift');
  await drag(page, point, [point[0] + 100, point[1]]);
  assertNear((await viewOf(page))[0], pinched[0], width(pinched) / 500);
  assert.equal((await stateOf(page)).range, null);
});

test('the URL holds the view, so reloading and Back work', async (t) => {
  const { page } = await view(t, sample('x86-64'));
  const shown = async () => [await viewOf(page), await page.locator('[role="tabpanel"]:visible').innerText()];
  const first = await shown();
  await click(page, '#panel-functions button:text-is("handle_get")');
  const second = await shown();
  await click(page, '.outlier');
  const third = await shown();
  assert.notDeepEqual(third[0], second[0]);
  await page.reload();
  await settled(page);
  assert.deepEqual(await shown(), third);
  for (const earlier of [second, first]) {
    await page.goBack();
    await settled(page);
    assert.deepEqual(await shown(), earlier);
  }
});

test('a malformed URL shows everything', async (t) => {
  const hash = '#view=9,x&range=5,1&call=7,7,7&top=-3&tab=%3Cb%3E&sort=&folded=1e99&by=what&compared=1';
  const { page } = await view(t, sample('x86-64'), { hash });
  assert.deepEqual(await viewOf(page), [0, (await stateOf(page)).recording.length]);
  assert.match(await page.locator('#totals').textContent(), /^The whole recording/);
  await click(page, '#tab-call');
  assert.equal(await page.locator('#panel-call').innerText(), 'There is no call at that place.');
});

test('the keyboard alone selects calls, with the focus in sight', async (t) => {
  const { page } = await view(t, sample('x86-64'));
  const focused = () =>
    page.evaluate(() => [document.activeElement.id, getComputedStyle(document.activeElement).outlineStyle]);
  for (let tabs = 0; (await focused())[0] !== 'tracks'; tabs++) {
    await page.keyboard.press('Tab');
    assert.ok(tabs < 12 && (await focused())[1] === 'solid');
  }
  const selected = async () => (await stateOf(page)).details.call;
  await press(page, 'ArrowDown', 'ArrowDown', 'ArrowDown');
  const request = await selected();
  assert.equal(request.function.name, 'serve_request');
  await press(page, 'ArrowRight');
  assert.ok((await selected()).span[0] >= request.span[1]);
  await press(page, 'ArrowUp');
  assert.equal((await selected()).function.name, 'main');
  await press(page, '?');
  assert.match(await page.locator('dialog[open]').innerText(), /Zoom in and out/);
  await press(page, 'Escape', 'Escape');
  assert.equal((await stateOf(page)).call, null);
});

test('views that pass while an answer is awaited are never asked for', async (t) => {
  const { page } = await view(t, sample('x86-64'));
  const asked = [];
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route('**/api/timeline?*', async (route) => {
    asked.push(new URL(route.request().url()).searchParams);
    await held;
    await route.continue();
  });
  for (let presses = 0; presses < 8; presses++) await page.keyboard.press('w');
  release();
  await settled(page);
  const [start, end] = await viewOf(page);
  assert.equal(asked.length, 2);
  assertNear(asked[1].get('end') - asked[1].get('start'), 1.2 * (end - start), 1);
});
