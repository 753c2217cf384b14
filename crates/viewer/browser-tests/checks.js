// Holds a part of the page to the command, for any recording.

import assert from 'node:assert/strict';

import { click, duration, figuresOf, grouped, report, search, stateOf, tableOf, viewOf } from './harness.js';

/** What the axis counts, as the page writes it. */
function measure(unit, value) {
  if (value === null) return '–';
  return unit === 'ns' ? duration(value) : `${grouped(value)} ${unit ? 'tick' : 'insn'}${value === 1 ? '' : 's'}`;
}

export async function assertFunctions(page, input) {
  const profile = report('profile', ...input);
  const [shown, unit] = [await tableOf(page, '#panel-functions'), profile.time_unit];
  assert.ok(shown.length > 0);
  assert.equal(shown.length, Math.min(profile.functions.length, 100));
  assert.ok((await page.locator('#totals').textContent()).includes(` ${grouped(profile.instructions)} instructions`));
  for (const [index, { Function: name, Self: share, ...cells }] of shown.entries()) {
    const row = profile.functions[index];
    const [own, whole] = unit
      ? [row.self_time, profile.time - profile.untraced_time]
      : [row.self_instructions, profile.instructions];
    assert.deepEqual([name, share], [row.name, `${((100 * own) / whole).toFixed(1)}%`]);
    assert.deepEqual(cells, {
      ...(unit && { 'Self time': measure(unit, row.self_time), 'Total time': measure(unit, row.total_time) }),
      ...(profile.untraced_time && { Untraced: measure(unit, row.untraced_time) }),
      ...(profile.cycles !== null && {
        IPC: row.self_cycles ? (row.self_instructions / row.self_cycles).toFixed(2) : '–',
      }),
      'Self insns': grouped(row.self_instructions),
      'Total insns': grouped(row.total_instructions),
      Calls: grouped(row.calls),
      Median: measure(unit, row.median),
      p99: measure(unit, row.p99),
      Longest: measure(unit, row.longest),
    });
  }
}

export async function assertSlowest(page, input, name) {
  await search(page, name);
  const { calls, slowest, time_unit: unit } = report('profile', ...input, '--function', name, '--slowest', '20');
  const [{ median, p99, longest }] = report('profile', ...input, '--function', name).functions;
  const [Median, P99, Longest] = [median, p99, longest].map((value) => measure(unit, value));
  assert.deepEqual(await figuresOf(page, '#panel-durations'), {
    'Whole calls': grouped(calls),
    Median,
    p99: P99,
    Longest,
  });
  const listed = (await tableOf(page, '#slowest')).map((row) => row.Slowest);
  assert.deepEqual(
    listed,
    slowest.map((call) => measure(unit, call.duration ?? call.instructions)),
  );
  const bins = await page
    .locator('.bins button')
    .evaluateAll((all) => all.map((bin) => parseInt(bin.ariaLabel.replaceAll(',', ''))));
  assert.equal(
    bins.reduce((sum, count) => sum + count),
    calls,
  );

  await click(page, '.outlier');
  const [{ call, span }, [start, end]] = [
    await stateOf(page).then((it) => ({ call: it.call, span: it.details.call.span })),
    await viewOf(page),
  ];
  assert.equal(call[2], slowest[0].position);
  assert.ok(start <= span[0] && span[1] <= end && end - start < 2 * (span[1] - span[0]));
  const diff = report('diff', ...input, '--function', name);
  const total = (cost) =>
    cost.calls || cost.total_time ? measure(unit, cost.total_time ?? cost.total_instructions) : '–';
  const expected = diff.stacks.map(({ name: stack, a, b }) =>
    [stack, total(a), total(b), `${grouped(a.calls)} → ${grouped(b.calls)}`].join(),
  );
  const shown = (await tableOf(page, '#comparison')).map((row) =>
    [row.Stack, row.Median, row['This call'], row.Calls].join(),
  );
  assert.ok(shown.length >= diff.cause.length && shown.length > 0);
  assert.deepEqual(
    shown.filter((row) => !expected.includes(row)),
    [],
  );
  assert.ok(
    (await page.locator('#verdict').textContent()).includes(diff.cause.length > 1 ? diff.cause.at(-1) : 'median'),
  );
}

/** Opens the longest call of a function in its tab, and gives the command's row for it. */
export async function selectLongest(page, input, name) {
  await search(page, name);
  await click(page, '.outlier');
  await click(page, 'text=Step through this call');
  return report('profile', ...input, '--function', name, '--slowest', '1').slowest[0];
}
