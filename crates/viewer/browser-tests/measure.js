// For the benchmark, and no test: runs `node measure.js UNSPOOL view ARGUMENTS...`, and prints a figure on each line.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

import { launch } from './browser.js';

/** The shares of the recording that are zoomed to. */
const TARGETS = [0.13, 0.52, 0.87];

const browser = await launch();
const context = await browser.newContext({ viewport: { width: 1920, height: 1080 } });
// A user's browser is running already, so this one starts its processes and reads its fonts before the clock does.
await (await context.newPage()).setContent('<b>Ready</b> <code>now</code>');
const page = await context.newPage();
page.setDefaultTimeout(600_000);
await page.waitForTimeout(2000);

const began = Date.now();
const server = spawn(process.argv[2], [...process.argv.slice(3), '--no-open'], { stdio: ['ignore', 'pipe', 'ignore'] });
let peak = 0;
const sampler = setInterval(() => {
  peak = Math.max(peak, 1024 * readFileSync(`/proc/${server.pid}/status`, 'utf8').match(/RssAnon:\s*(\d+)/)[1]);
}, 20);

try {
  await page.goto((await once(createInterface(server.stdout), 'line'))[0]);
  const [first, indexed] = await page.evaluate(async () => {
    const { state } = await import('./state.js');
    const drawn = async (stages) => {
      while (!stages.includes(state.stage) || document.getElementById('timeline').ariaBusy === 'true') {
        await new Promise((resume) => setTimeout(resume, 10));
      }
      await new Promise(requestAnimationFrame);
      return Date.now();
    };
    return [await drawn(['beginning', 'whole']), await drawn(['whole'])];
  });
  // The table of functions is still being added up meanwhile, as it is for a user.
  const moves = await page.evaluate(zoomAndPan, TARGETS);
  await page.locator('#totals', { hasText: 'whole' }).waitFor();
  const beforeFlame = peak;
  await page.locator('#tab-flame').click();
  await page.locator('#panel-flame canvas').waitFor();

  const spread = (key) => {
    const times = moves.map((move) => move[key]).sort((one, other) => one - other);
    return `${times[times.length >> 1].toFixed(0)}, ${times.at(-1).toFixed(0)}`;
  };
  const seconds = [first, indexed].map((time) => ((time - began) / 1000).toFixed(2));
  const coarse = `${moves.filter((move) => move.isCoarse).length} of ${moves.length}`;
  const megabytes = [beforeFlame, peak].map((bytes) => (bytes / 1e6).toFixed(0));
  console.log([...seconds, spread('answer'), spread('drawn'), coarse, ...megabytes].join('\n'));
} finally {
  clearInterval(sampler);
  server.kill();
  await browser.close();
}

/** Halves the view until it is a few units wide, and pans by half of it at every third step. It runs in the page. */
async function zoomAndPan(targets) {
  const [{ moveView }, { state }] = await Promise.all([import('./actions.js'), import('./state.js')]);
  const frame = () => new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
  const entries = (name) =>
    performance.getEntriesByType('resource').filter((entry) => entry.name.includes(`/api/${name}?`));
  const time = async (span) => {
    performance.clearResourceTimings();
    const start = performance.now();
    moveView(span);
    const calm = async (isDone) => {
      while (!isDone()) await new Promise((resume) => setTimeout(resume));
    };
    const isIdle = () => document.getElementById('timeline').ariaBusy === 'false';
    await calm(() => entries('timeline').length > 0);
    await frame();
    const drawn = performance.now() - start;
    await calm(isIdle);
    return { answer: entries('timeline')[0].duration, drawn, isCoarse: entries('full-timeline').length > 0 };
  };
  const moves = [];
  for (const middle of targets.map((share) => share * state.recording.length)) {
    for (let [step, width] = [0, state.recording.length / 2]; width >= 8; step++, width /= 2) {
      const start = Math.max(0, Math.min(middle - width / 2, state.recording.length - width));
      moves.push(await time([start, start + width]));
      const shift = (start > state.recording.length / 4 ? -width : width) / 2;
      if (step % 3 === 0) moves.push(await time([start + shift, start + width + shift]));
    }
  }
  return moves;
}
