import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { appendFileSync, copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { generations, listen } from './clients.mjs';

const root = join(import.meta.dirname, '../../..');
const scratch = mkdtempSync(join(tmpdir(), 'gateway-'));
after(() => rmSync(scratch, { recursive: true }));
const command = join(scratch, 'gateway');
execFileSync('go', ['build', '-o', command, './examples/gateway'], { cwd: root });

for (const [generation, { Client, Stdio, HTTP, elicit, versionNegotiation }] of Object.entries(generations)) {
  for (const transport of ['stdio', 'http']) {
    test(`the official servers, for the ${generation} protocol on ${transport}`, { timeout: 120_000 }, async (t) => {
      const dir = mkdtempSync(join(scratch, 'site-'));
      const data = join(dir, 'data');
      mkdirSync(data);
      writeFileSync(join(data, 'notes.md'), 'Buy milk.');
      writeFileSync(join(data, 'keys.txt'), 'hunter2');
      const policy = join(dir, 'mcpguard.yaml');
      copyFileSync(join(root, 'examples/gateway/mcpguard.yaml'), policy);
      const args = ['-c', policy];
      const env = { DATA_DIR: data, PATH: join(import.meta.dirname, 'node_modules/.bin') + delimiter + process.env.PATH };
      // One gateway pins and checks, so the pins must hold for another that serves.
      appendFileSync(policy, 'pins: tools.lock\n');
      for (const step of ['pin', 'check']) execFileSync(command, [...args, step], { env, stdio: 'pipe' });

      const asked = [];
      let answer;
      const client = new Client({ name: 'tsclients', version: '1' }, { capabilities: { elicitation: {} }, versionNegotiation });
      client.setRequestHandler(elicit, async (request) => asked.push(request.params.message) && answer);
      t.after(() => client.close());
      await client.connect(transport === 'stdio' ? new Stdio({ command, args, env, stderr: 'ignore' }) : new HTTP(await listen(t, command, args, env)));
      if (versionNegotiation) assert.equal(client.getNegotiatedProtocolVersion(), '2026-07-28');
      const call = (name, input, options) => client.callTool({ name, arguments: input }, ...(versionNegotiation ? [options] : [undefined, options]));
      const refusal = (result) => result._meta?.['mcpguard/refusal']?.code;

      await t.test('listing', async () => {
        const { tools } = await client.listTools(); // from here on the client checks output schemas
        assert.deepEqual(tools.map((tool) => tool.name), ['read_text_file', 'write_file', 'trigger-long-running-operation', 'trigger-elicitation-request']);
        assert.match(client.getInstructions(), /From the server "everything"/);
        await assert.rejects(call('get-env', {}), { code: -32602 });
      });

      await t.test('a refusal', async () => {
        assert.equal((await call('read_text_file', { path: join(data, 'notes.md') })).structuredContent.content, 'Buy milk.');
        const result = await call('read_text_file', { path: join(data, 'keys.txt') });
        assert.equal(refusal(result), 'policy_denied');
        assert.doesNotMatch(JSON.stringify(result), /hunter2/);
      });

      await t.test('a confirmation', async () => {
        const input = { path: join(data, 'new.md'), content: 'Hello' };
        answer = { action: 'decline' };
        assert.equal(refusal(await call('write_file', input)), 'confirmation_declined');
        assert.equal(existsSync(input.path), false);
        answer = { action: 'accept', content: { approve: true } };
        await call('write_file', input);
        assert.equal(readFileSync(input.path, 'utf8'), 'Hello');
        assert.match(asked.at(-1), /new\.md/);
      });

      await t.test("the server's own question", async () => {
        answer = { action: 'accept', content: { name: 'Ann' } };
        assert.match(JSON.stringify(await call('trigger-elicitation-request', {})), /Name: Ann/);
        assert.match(asked.at(-1), /^The server "everything" asks:/);
      });

      await t.test('progress', async () => {
        const steps = [];
        const result = await call('trigger-long-running-operation', { duration: 0.6, steps: 3 }, { onprogress: (p) => steps.push(`${p.progress}/${p.total}`) });
        assert.match(result.content[0].text, /completed/);
        assert.equal(steps[0], '1/3'); // a client drops progress that arrives together with the result
      });

      await t.test('a resource', async () => {
        assert.match((await client.readResource({ uri: 'demo://resource/dynamic/text/7' })).contents[0].text, /Resource 7/);
        await assert.rejects(client.readResource({ uri: 'demo://resource/dynamic/blob/7' }), /not found/i);
        assert.deepEqual((await client.listResources()).resources, []);
      });

      await t.test('a prompt', async () => {
        assert.deepEqual((await client.listPrompts()).prompts.map((prompt) => prompt.name), ['args-prompt']);
        assert.match((await client.getPrompt({ name: 'args-prompt', arguments: { city: 'Oslo' } })).messages[0].content.text, /Oslo/);
        await assert.rejects(client.getPrompt({ name: 'simple-prompt' }), { code: -32602 });
      });

      await t.test('cancellation', { timeout: 30_000 }, async (t) => {
        const stop = new AbortController();
        await assert.rejects(call('trigger-long-running-operation', { duration: 600, steps: 6000 }, { signal: stop.signal, onprogress: () => stop.abort() }));
        const last = () => JSON.parse(readFileSync(join(dir, 'audit.jsonl'), 'utf8').trim().split('\n').at(-1));
        while (last().phase !== 'end') await sleep(20, null, { signal: t.signal });
        assert.equal(last().tool, 'trigger-long-running-operation');
        assert.equal(last().code, 'timeout');
      });
    });
  }
}
