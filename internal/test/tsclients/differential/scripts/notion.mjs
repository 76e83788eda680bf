import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

import { begin, callStep, generatedCalls, installed } from './common.mjs';

// startAPI stands in for Notion's API. It answers with the request, so a result shows what reached it.
async function startAPI(t) {
  const api = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const authorized = headers.authorization === `Bearer ${token}`;
    const echo = { object: 'mock', method, url, authorized, version: headers['notion-version'], body: await text(request) };
    response.writeHead(url.includes('missing') ? 404 : 200, { 'content-type': 'application/json' }).end(JSON.stringify(echo));
  });
  await once(api.listen(0, '127.0.0.1'), 'listening');
  t.after(() => api.close());
  return `http://127.0.0.1:${api.address().port}`;
}

const token = 'ntn_a-token-that-only-the-mock-takes';

export const notion = {
  name: 'notion',
  transport: 'stdio',
  startAPI,

  // On stdio every request of this server goes to BASE_URL.
  launch({ api }) {
    assert.match(api, /^http:\/\/127\.0\.0\.1:\d+$/);
    return { args: [installed('@notionhq/notion-mcp-server/bin/cli.mjs')], env: { BASE_URL: api, NOTION_TOKEN: token } };
  },

  async all(run) {
    await begin(run);
    await callStep(run, 'API-retrieve-a-page', { page_id: 'missing' });
    await callStep(run, 'API-post-search', { query: 'plans', filter: { property: 'object', value: 'page' } });
    // Some clients send an object as a JSON text, which this server takes.
    await callStep(run, 'API-post-page', { parent: '{"page_id": "123e4567-e89b-42d3-a456-426614174000"}', properties: { title: [{ text: { content: 'Plans' } }] } });
    await generatedCalls(run);

    // This server reports the API's errors as successes, so look for the mock's answer.
    for (const { name } of run.tools) {
      const results = [...run.steps].filter(([step]) => step.startsWith(`generated ${name} `)).map(([, step]) => step.returned?.content[0].text);
      assert.ok(results.some((result) => /^\{"object":"mock".*"authorized":true/.test(result)), `no call of ${name} reached the API`);
    }
  },
};
