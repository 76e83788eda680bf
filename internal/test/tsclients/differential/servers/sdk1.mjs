// A Streamable HTTP server on the TypeScript SDK 1.x, with a transport for each session.
import { once } from 'node:events';

import { completable } from '@modelcontextprotocol/sdk/server/completable.js';
import { McpServer, ResourceTemplate } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { isInitializeRequest, McpError, SubscribeRequestSchema, UnsubscribeRequestSchema, UrlElicitationRequiredError } from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';

import { serve } from './http.mjs';
import * as samples from './samples.mjs';
import { record } from './tap.mjs';

const { text } = samples;

function build() {
  const mcp = new McpServer({ name: 'sdk1', version: '1.0.0' }, { capabilities: { logging: {}, resources: { subscribe: true } }, instructions: 'Order with care.' });
  const { server } = mcp;
  const tool = (name, handler) => mcp.registerTool(name, {}, handler);

  mcp.registerTool('order', { inputSchema: samples.order, outputSchema: samples.order }, (order) => ({ ...text(order), structuredContent: order }));
  mcp.registerTool('every-kind', samples.described, () => samples.everyKind);
  tool('capabilities', () => text(server.getClientCapabilities()));
  tool('fail', () => {
    throw new Error('The shop is closed.');
  });
  tool('log', async (extra) => {
    for (const params of samples.logs) await mcp.sendLoggingMessage(params, extra.sessionId);
    await server.ping(); // on the same stream, so the reply cannot overtake the messages
    return text('logged');
  });
  tool('hang', async (extra) => {
    const canceled = once(extra.signal, 'abort');
    await extra.sendNotification({ method: 'notifications/progress', params: { progressToken: extra._meta.progressToken, progress: 0, total: 2.5, message: 'Waiting' } });
    await canceled;
    return text('canceled');
  });
  tool('add-tool', () => {
    tool('added', () => text('added'));
    return text('done');
  });

  // These name no request, so their questions travel on the GET stream.
  tool('ask', async () => text(await server.elicitInput(samples.form)));
  tool('sample', async () => text(await server.createMessage(samples.sampling)));
  tool('sample-with-tools', async () => text(await server.createMessage(samples.samplingWithTools)));
  tool('roots', async () => text(await server.listRoots()));
  tool('ask-url', async () => text(await server.elicitInput({ ...samples.link, mode: 'url', elicitationId: 'asked' })));
  tool('require-url', () => {
    throw new UrlElicitationRequiredError([{ ...samples.link, mode: 'url', elicitationId: 'required' }]);
  });
  tool('finish-url', async () => {
    for (const id of ['asked', 'required']) await server.createElicitationCompletionNotifier(id)();
    return text('finished');
  });

  const subscribed = new Set();
  server.setRequestHandler(SubscribeRequestSchema, ({ params }) => {
    subscribed.add(params.uri);
    return {};
  });
  server.setRequestHandler(UnsubscribeRequestSchema, ({ params }) => {
    subscribed.delete(params.uri);
    return {};
  });
  mcp.registerTool('touch', { inputSchema: { uri: z.string() } }, async ({ uri }) => {
    if ([...subscribed].some((folder) => uri.startsWith(folder))) await server.sendResourceUpdated({ uri });
    return text('touched');
  });

  mcp.registerResource('folder', 'notes://folder', { mimeType: 'text/plain', size: 0 }, samples.note);
  mcp.registerResource('locked', 'notes://locked', {}, () => {
    throw new McpError(4711, 'It is locked.', { until: 'Monday' });
  });
  mcp.registerResource('note', new ResourceTemplate('notes://folder/{city}', { list: undefined, complete: { city: samples.cities } }), {}, samples.note);
  mcp.registerPrompt('trip', { argsSchema: { city: completable(z.string(), samples.cities) } }, samples.trip);
  return mcp;
}

const sessions = new Map();
let started = 0;
let unknownStatus = 404;

serve('/mcp', async (request, response, body) => {
  // The test's way to make the server forget, and to choose how it says so.
  if (request.url === '/mcp/forget') {
    unknownStatus = body.status;
    sessions.clear();
    return response.end();
  }
  const id = request.headers['mcp-session-id'];
  let transport = sessions.get(id);
  if (!id && isInitializeRequest(body)) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: () => `session-${++started}`,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await build().connect(transport);
  }
  if (!transport) {
    const status = id ? unknownStatus : 400;
    const error = status === 404 ? { code: -32001, message: 'Session not found' } : { code: -32000, message: 'Bad Request: No valid session ID provided' };
    return response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ jsonrpc: '2.0', error, id: null }));
  }
  if (body) record(body);
  // What the server says while no stream is open is lost, so scripts wait for this.
  if (request.method === 'GET') record({ method: 'GET' });
  await transport.handleRequest(request, response, body);
});
