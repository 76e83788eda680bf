import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';

import { generations, listen } from './clients.mjs';

const dir = mkdtempSync(join(tmpdir(), 'tsclients-'));
after(() => rmSync(dir, { recursive: true }));
execFileSync('go', ['build', '-o', dir, './examples/runsql', './examples/narrowed'], { cwd: join(import.meta.dirname, '../../..') });
const allowlist = join(dir, 'allowlist.json');
writeFileSync(allowlist, '{"tools": ["count_orders", "list_customers", "delete_order"]}');

// connect starts an example on a fresh database. Without a person the client cannot elicit.
async function connect(t, generation, transport, example, { args = [], env = {}, person } = {}) {
  const { Client, Stdio, HTTP, elicit, versionNegotiation } = generations[generation];
  const client = new Client({ name: 'tsclients', version: '1' }, { capabilities: person ? { elicitation: {} } : {}, versionNegotiation });
  if (person) client.setRequestHandler(elicit, async (request) => person(request.params.message));
  t.after(() => client.close());
  const command = join(dir, example);
  env = { ...env, TMPDIR: dir };
  await client.connect(transport === 'stdio' ? new Stdio({ command, args, env, stderr: 'ignore' }) : new HTTP(await listen(t, command, args, env)));
  if (versionNegotiation) assert.equal(client.getNegotiatedProtocolVersion(), '2026-07-28');
  const { tools } = await client.listTools(); // from here on the client checks output schemas
  const call = (name, input) => client.callTool({ name, arguments: input });
  return {
    tools,
    call,
    orders: async () => (await call('count_orders', {})).structuredContent.count,
    async refused(code, name, input) {
      const result = await call(name, input);
      assert.equal(result.isError, true);
      assert.equal(result._meta['mcpguard/refusal'].code, code);
      return result;
    },
  };
}

for (const generation of Object.keys(generations)) {
  for (const transport of ['stdio', 'http']) {
    describe(`${generation} protocol on ${transport}`, () => {
      const narrowed = (t, args = [], person) => connect(t, generation, transport, 'narrowed', { args: ['-allowlist', allowlist, ...args], person });

      test('lists only what is allowed, and refuses bad calls', async (t) => {
        const server = await narrowed(t);
        assert.deepEqual(server.tools.map((tool) => tool.name), ['count_orders', 'delete_order', 'list_customers']);
        assert.equal(server.tools[1].inputSchema.properties.confirm.type, 'boolean');
        await assert.rejects(server.call('cancel_test_order', { id: 31 }), { code: -32602 });
        await server.refused('invalid_arguments', 'list_customers', { limit: 0 });
        await server.refused('malformed_arguments', 'delete_order', { id: 1, ID: 2, confirm: true });
        await server.refused('arguments_too_large', 'count_orders', JSON.parse('{"a":'.repeat(65) + '1' + '}'.repeat(65)));
        await server.refused('not_found', 'delete_order', { id: 999, confirm: true });
        assert.equal(await server.orders(), 36);
      });

      test('limits the rate', async (t) => {
        const server = await narrowed(t, ['-rate', '1']);
        await server.orders();
        const result = await server.refused('rate_limited', 'count_orders', {});
        assert.ok(result._meta['mcpguard/refusal'].retry_after_ms > 0);
      });

      test('asks the person', async (t) => {
        const prompts = [];
        const answers = [{ action: 'decline' }, { action: 'accept', content: { approve: true } }];
        const server = await narrowed(t, [], (prompt) => answers[prompts.push(prompt) - 1]);
        await server.refused('confirmation_declined', 'delete_order', { id: 7, confirm: true });
        assert.equal(await server.orders(), 36);
        assert.deepEqual((await server.call('delete_order', { id: 7 })).structuredContent, { deleted: 7 });
        assert.equal(await server.orders(), 35);
        assert.equal(prompts.filter((prompt) => /order 7/.test(prompt)).length, 2);
      });

      test('confirms by argument where nobody can be asked', async (t) => {
        const server = await narrowed(t);
        const preview = await server.refused('confirmation_required', 'delete_order', { id: 7, confirm: 'true' });
        assert.match(preview.content[0].text, /order 7/);
        assert.equal(await server.orders(), 36);
        await server.call('delete_order', { id: 7, confirm: true });
        assert.equal(await server.orders(), 35);
      });

      test('refuses where only asking will do', async (t) => {
        const server = await narrowed(t, ['-confirm', 'ask']);
        await server.refused('confirmation_unavailable', 'delete_order', { id: 7, confirm: true });
        assert.equal(await server.orders(), 36);
      });

      test('refuses a write on the read-only connection', async (t) => {
        const server = await connect(t, generation, transport, 'runsql', { env: { MCP_READ_ONLY: '1' } });
        await server.refused('read_only', 'run_sql', { sql: 'DROP TABLE orders' });
        assert.deepEqual((await server.call('run_sql', { sql: 'SELECT count(*) FROM orders' })).structuredContent.rows, [[36]]);
      });
    });
  }
}
