// Starts the command and a browser. UNSPOOL names the command, and UNSPOOL_CORPUS the corpus.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';

import { launch } from './browser.js';

export const REPOSITORY = resolve(import.meta.dirname, '../../..');
const UNSPOOL = resolve(REPOSITORY, process.env.UNSPOOL ?? 'target/release/unspool');

export const sample = (name) => [`samples/${name}/perf.data`, '--symfs', `samples/${name}/symfs`];

export function corpus(path) {
  assert.ok(process.env.UNSPOOL_CORPUS, 'set UNSPOOL_CORPUS to the corpus');
  return resolve(process.env.UNSPOOL_CORPUS, path);
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), 'unspool-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export const printed = (...words) =>
  execFileSync(UNSPOOL, words, {
    cwd: REPOSITORY,
    encoding: 'utf8',
    maxBuffer: 1 << 30,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
export const report = (...words) => JSON.parse(printed(...words, '--format', 'json'));
export const rows = (...words) =>
  printed(...words, '--format', 'jsonl')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

const browser = await launch();
after(() => browser.close());

/** Opens a recording for one test, which fails if the page has an error or asks anyone else for anything. */
export async function view(test, input, { hash = '', cwd = REPOSITORY, ...options } = {}) {
  const server = spawn(UNSPOOL, ['view', ...input, '--no-open'], { cwd, stdio: ['ignore', 'pipe', 'ignore'] });
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, ...options });
  const problems = [];
  test.after(async () => {
    await context.close();
    server.kill();
    assert.deepEqual(problems, []);
  });
  const [url] = await once(createInterface(server.stdout), 'line');
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  page.on('pageerror', (error) => problems.push(error.stack));
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
  page.on(
    'console',
    (line) => line.type() === 'error' && !line.text().startsWith('Failed to load') && problems.push(line.text()),
  );
  await page.goto(url + hash);
  await settled(page);
  return { page, server, url, problems };
}

/** Waits until the recording is indexed, and all that was asked for is on the screen. */
export async function settled(page) {
  await page.evaluate(async () => {
    const { state } = await import('./state.js');
    for (let calm = 0; calm < 3;) {
      await new Promise(requestAnimationFrame);
      calm = state.stage === 'whole' && !document.querySelector('[aria-busy="true"]') ? calm + 1 : 0;
    }
  });
}

export const stateOf = (page) => page.evaluate(async () => (await import('./state.js')).state);
export const viewOf = (page) => page.evaluate(async () => (await import('./actions.js')).view());

/** Where on the page a place on the axis lies, in a row of calls or in the `strip` or the `ipc` of a band. */
export function pointAt(page, place, row, band = 0) {
  return page.evaluate(
    async ([at, depth, index]) => {
      const [{ ROW, STRIP, layOut }, { Scale }] = await Promise.all([
        import('./timeline/layout.js'),
        import('./timeline/scene.js'),
      ]);
      const [{ left, top, width }, found] = [
        document.getElementById('tracks').getBoundingClientRect(),
        layOut()[index],
      ];
      const y = { strip: found.top + STRIP / 2, ipc: found.rowsTop - 6 }[depth] ?? found.rowsTop + (depth + 0.5) * ROW;
      return [left + new Scale(width).x(at), top + y - document.getElementById('scroller').scrollTop];
    },
    [place, row, band],
  );
}

/** The lines of the tooltip at a point. */
export async function tooltipAt(page, [x, y]) {
  await page.mouse.move(x, y + 1);
  await page.mouse.move(x, y);
  return page.locator('#tooltip:visible > div').allTextContents();
}

export async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

export async function click(page, target) {
  await (Array.isArray(target) ? page.mouse.click(...target) : page.locator(target).first().click());
  await settled(page);
}

export async function drag(page, from, to) {
  await page.mouse.move(...from);
  await page.mouse.down();
  await page.mouse.move(...to, { steps: 4 });
  await page.mouse.up();
  await settled(page);
}

export async function search(page, text) {
  await page.keyboard.press('/');
  await page.keyboard.type(text);
  await page.keyboard.press('Enter');
  await page.locator('#panel-durations .figures').waitFor();
  await settled(page);
}

/** The rows of a table, each by the headings of its columns. */
export const tableOf = (page, selector) =>
  page.locator(`${selector} table, table${selector}`).evaluate((table) => {
    const [headings, ...lines] = [...table.rows].map((row) =>
      [...row.cells].map((cell) => (cell.querySelector('button') ?? cell).textContent),
    );
    return lines.map((cells) => Object.fromEntries(cells.map((cell, index) => [headings[index], cell])));
  });

export const figuresOf = (page, selector) =>
  page
    .locator(`${selector} .figures`)
    .evaluate((list) =>
      Object.fromEntries([...list.children].map((it) => [...it.children].map((part) => part.textContent))),
    );

export const grouped = (number) => number.toLocaleString('en-US');

/** Nanoseconds as the command prints them, but for the µ. */
export function duration(time) {
  const digits = String(time);
  const unit = Math.min(Math.floor((digits.length - 1) / 3), 3);
  const point = digits.length - 3 * unit;
  return unit
    ? `${digits.slice(0, point)}.${digits.slice(point, point + 3)} ${['µs', 'ms', 's'][unit - 1]}`
    : `${time} ns`;
}
