// What the page says when something is missing, how legible it is, and that names stay text.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';

import { selectLongest } from './checks.js';
import { REPOSITORY, click, press, sample, scratch, settled, stateOf, view } from './harness.js';

const input = sample('x86-64');

test('a search that finds nothing says so, and suggests a name', async (t) => {
  const { page } = await view(t, input);
  await page.locator('#search-text').fill('handel_get');
  await page.getByText('No function that ran matches. Did you mean handle_get').waitFor();
});

test('missing source and missing code name their remedies', async (t) => {
  const { page } = await view(t, [...input, '--source-map', `.=${scratch(t)}`]);
  await selectLongest(page, input, 'find_item');
  assert.match(await page.locator('#source').innerText(), /The source is not here.*requests\.c.*--source-map/s);
  assert.ok((await page.locator('#steps .instruction').count()) > 10);

  const codeless = (await view(t, [input[0], '--symfs', scratch(t), '--buildid-dir', scratch(t)])).page;
  assert.match(await codeless.locator('#timeline-message').innerText(), /No instructions could be decoded/);
  assert.match(
    await codeless.locator('#panel-notes:visible').innerText(),
    /gaps: .* in \/opt\/sample\/requests.*--symfs/s,
  );
});

test('loading shows its progress, and a server that has gone is reported', async (t) => {
  const { page, server } = await view(t, input);
  const { recording } = await stateOf(page);
  for (const [stage, where] of [
    ['nothing', '#timeline-message'],
    ['beginning', '#indexing'],
  ]) {
    const json = { title: '', stage, share: 0.25, work: {}, recording: stage === 'beginning' ? recording : null };
    await page.route('**/api/status?*', (route) => route.fulfill({ json }));
    await page.reload();
    await page.locator(`${where} progress[value="0.25"]:visible`).waitFor();
    await page.unrouteAll();
    await settled(page);
    assert.ok(await page.locator(where).isHidden());
  }
  server.kill();
  await once(server, 'exit');
  await page.locator('#gone:visible').waitFor();
  await click(page, '#tab-flame');
  assert.match(await page.locator('#panel-flame').innerText(), /The server has gone/);
});

test('names and source stay text', async (t) => {
  const [folder, name, line] = [scratch(t), '<img src=x/>&x', '</div><script>alert(1)</script>'];
  const program = readFileSync(join(REPOSITORY, input[2], 'opt/sample/requests'), 'latin1');
  mkdirSync(join(folder, 'opt/sample'), { recursive: true });
  writeFileSync(join(folder, 'opt/sample/requests'), program.replaceAll('selection_sort', name), 'latin1');
  writeFileSync(join(folder, 'requests.c'), `${line}\n`.repeat(300));
  const { page, problems } = await view(t, [input[0], '--symfs', folder, '--source-map', `./samples=${folder}`]);
  await click(page, '#panel-functions td button');
  await click(page, '.outlier');
  await click(page, 'text=Step through this call');
  assert.equal(await page.locator('.stack button').first().textContent(), name);
  assert.ok((await page.locator('#source [aria-current="true"]').textContent()).endsWith(line));
  assert.equal(await page.locator('main img, main script').count(), 0);
  assert.deepEqual(problems, []);
  page.removeAllListeners('console');
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = '<b>')),
    /TrustedHTML/,
  );
});

test('text has a contrast of 4.5 to 1 in both themes', async (t) => {
  const { page } = await view(t, input, { colorScheme: 'dark' });
  for (const theme of ['dark', 'light']) {
    assert.equal(await page.locator('html').getAttribute('data-theme'), theme);
    const faint = await page.evaluate(async () => {
      const { colour, styled } = await import('./theme.js');
      const context = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
      const luminance = (fill) => {
        context.fillStyle = fill;
        context.fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map(
          (it) => ((it / 255 + 0.055) / 1.055) ** 2.4,
        );
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
      };
      const grounds = ['page', 'raised', 'accent-wash', 'bad-wash'].map(styled);
      const fills = Array.from({ length: 400 }, (_, number) => colour(`f${number}`, number % 4 === 0));
      const pairs = ['text', 'dim', 'accent', 'bad', 'good'].flatMap((text) =>
        grounds.map((ground) => [styled(text), ground]),
      );
      pairs.push(...[...fills, styled('running')].map((fill) => [styled('text'), fill]));
      return pairs.filter((pair) => Math.max(...pair.map(luminance)) / Math.min(...pair.map(luminance)) < 4.5);
    });
    assert.deepEqual(faint, []);
    await press(page, 't');
  }
});
