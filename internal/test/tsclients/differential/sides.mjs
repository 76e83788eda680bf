// Starts a server, alone or behind the gateway, and runs a script against it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

import { listen } from '../clients.mjs';
import { Run } from './run.mjs';

const tap = new URL('servers/tap.mjs', import.meta.url).href;

// All that a client, and so the gateway, has in its environment.
const clientEnv = { PATH: process.env.PATH, HOME: '/nonexistent', USER: 'tester', LOGNAME: 'tester', SHELL: '/bin/sh', TERM: 'dumb' };

// startServer returns how to reach the server. Both runs use one folder, so that paths are equal.
async function startServer(scope, { server, site }, tapFile) {
  rmSync(site.data, { recursive: true, force: true });
  mkdirSync(site.data);
  writeFileSync(tapFile, '');
  const launch = server.launch(site);
  const args = ['--import', tap, ...launch.args];
  const env = { ...launch.env, TAP_FILE: tapFile };
  if (server.transport === 'stdio') return { command: process.execPath, args, env };

  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  scope.after(() => child.kill() && once(child, 'exit'));
  for await (const url of createInterface({ input: child.stdout })) return { url, sse: server.transport === 'sse' };
  throw new Error(`${server.name} did not listen`);
}

// play ends its processes before it returns, or they would write to the next run's tap.
async function play(scenario, reach, options) {
  const cleanups = [];
  const scope = { after: (cleanup) => cleanups.unshift(cleanup) };
  const { generation, capabilities, site, script } = scenario;
  const tapFile = join(site.dir, 'tap.jsonl');
  try {
    const origin = await startServer(scope, scenario, tapFile);
    const run = new Run({ generation, capabilities, site, tapFile, origin, target: await reach(scope, origin), ...options });
    scope.after(() => run.end());
    await script(run);
    return run;
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

export function directly(scenario) {
  const reach = (_, origin) => ({ ...origin, env: { ...clientEnv, ...origin.env }, cwd: scenario.site.dir });
  return play(scenario, reach, { direct: true });
}

// throughGateway repeats a direct run under a policy that allows whatever that run was offered.
export function throughGateway(scenario, direct, gateway) {
  async function reach(scope, { url, command, args, env }) {
    const offered = (list) => [...direct.steps.values()].flatMap((step) => step.returned?.[list] ?? []).map((item) => item.name);
    const address = url ? { url } : { command: [command, ...args], env };
    const policy = {
      version: 1,
      servers: { [scenario.server.name]: { ...address, allow: ['sampling', 'roots'], protocol: scenario.protocol } },
      tools: Object.fromEntries(offered('tools').map((name) => [name, {}])),
      prompts: [...new Set(offered('prompts'))],
      resources: ['**'],
      ...scenario.policy,
    };
    const file = join(scenario.site.dir, 'policy.json');
    writeFileSync(file, JSON.stringify(policy));
    if (scenario.front === 'http') return { url: await listen(scope, gateway, ['-c', file], clientEnv) };
    return { command: gateway, args: ['-c', file], env: clientEnv };
  }
  return play(scenario, reach, { direct: false, tools: direct.tools });
}
