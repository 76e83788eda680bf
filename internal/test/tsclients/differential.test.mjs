// Runs real servers directly and through a gateway that allows everything. What the
// server receives and what the client gets must be equal, but for the listed exceptions.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';

import { compare, unneeded } from './differential/compare.mjs';
import { exceptions } from './differential/exceptions.mjs';
import { everything, everythingOnSSE } from './differential/scripts/everything.mjs';
import { filesystem } from './differential/scripts/filesystem.mjs';
import { memory } from './differential/scripts/memory.mjs';
import { notion } from './differential/scripts/notion.mjs';
import { sdk1, sdk2 } from './differential/scripts/sdks.mjs';
import { directly, throughGateway } from './differential/sides.mjs';

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'differential-')));
after(() => rmSync(scratch, { recursive: true }));
const gateway = join(scratch, 'gateway');
execFileSync('go', ['build', '-o', gateway, './examples/gateway'], { cwd: join(import.meta.dirname, '../../..') });

const answers = { elicitation: { form: {}, url: {} }, sampling: { tools: {} }, extensions: { 'example.test/ui': { mimeTypes: ['text/html'] } } };
const answersAndRoots = { ...answers, roots: { listChanged: true } };

// Each runs with both clients. By default it plays the server's script "all", with the gateway on stdio.
const scenarios = [
  { server: filesystem },
  { server: filesystem, play: 'roots', capabilities: answersAndRoots },
  { server: memory },
  { server: memory, note: 'without validation', policy: { defaults: { validate: false } } },
  { server: notion },
  { server: everything },
  { server: everything, front: 'http' },
  { server: everything, play: 'roots', capabilities: answersAndRoots },
  { server: everything, play: 'capabilities', capabilities: {} },
  { server: everythingOnSSE },
  { server: sdk1, capabilities: answersAndRoots },
  { server: sdk1, play: 'capabilities', capabilities: {} },
  // Else the gateway would speak the old protocol for the old client, and have nothing to translate.
  { server: sdk2, protocol: 'new', capabilities: answersAndRoots },
  { server: sdk2, protocol: 'new', capabilities: answersAndRoots, front: 'http' },
  { server: sdk2, protocol: 'new', play: 'capabilities', capabilities: {} },
].flatMap((scenario) => ['old', 'new'].map((generation) => ({ play: 'all', front: 'stdio', capabilities: answers, generation, ...scenario })));

async function runBoth(t, scenario, needed) {
  const { server, play } = scenario;
  const dir = mkdtempSync(join(scratch, 'site-'));
  const setUp = { ...scenario, script: server[play], site: { dir, data: join(dir, 'data'), api: await server.startAPI?.(t) } };
  const direct = await directly(setUp);
  const proxied = await throughGateway(setUp, direct, gateway);
  return { direct, proxied, differences: compare(scenario, direct, proxied, exceptions, needed) };
}

const needed = new Set();
let compared = 0;

describe('a server behaves as it does without the gateway', { concurrency: 3 }, () => {
  for (const scenario of scenarios) {
    const { server, play, note, generation, front } = scenario;
    test([server.name, play, `${generation} client`, front, note].filter(Boolean).join(', '), { timeout: 180_000 }, async (t) => {
      const { direct, proxied, differences } = await runBoth(t, scenario, needed);
      compared++;
      if (differences.length > 0) assert.fail([`${differences.length} differences:`, ...differences.slice(0, 40), "The gateway's log ends:", ...proxied.log.slice(-10)].join('\n'));

      // Two runs in which everything fails would be equal too.
      if (play !== 'all') return;
      const failing = direct.tools.map((tool) => tool.name).filter((name) => !direct.succeeded.has(name) || !proxied.succeeded.has(name));
      assert.deepEqual(failing, server.neverSucceed ?? []);
    });
  }
});

test('each exception is still needed', (t) => {
  if (compared < scenarios.length) return t.skip('not every scenario ran');
  assert.deepEqual(unneeded(exceptions, needed), []);
});

test('a policy that edits a result is noticed', { timeout: 180_000 }, async (t) => {
  const policy = { redact: { patterns: { weather: '<cold>' } } };
  const { differences } = await runBoth(t, { ...scenarios.find(({ server }) => server === memory), policy }, new Set());
  assert.match(differences.join('\n'), /call search_nodes .*: \.returned\.structuredContent.*\n +direct: .*<cold>/);
});
