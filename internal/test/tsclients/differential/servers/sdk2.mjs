// A Streamable HTTP server on the TypeScript SDK 2.x. It speaks the new protocol, and keeps a
// session for a client of the old one, which so shows how the SDK itself translates.
import { once } from 'node:events';

import { NodeStreamableHTTPServerTransport, toNodeHandler, toWebRequest } from '@modelcontextprotocol/node';
import { CLIENT_CAPABILITIES_META_KEY, completable, createMcpHandler, inputRequired, isInitializeRequest, isLegacyRequest, McpServer, ProtocolError, ResourceTemplate } from '@modelcontextprotocol/server';
import { z } from 'zod';

import { serve } from './http.mjs';
import * as samples from './samples.mjs';
import { record } from './tap.mjs';

const { text } = samples;
let hasAddedTool = false;

function build({ era }) {
  const mcp = new McpServer({ name: 'sdk2', version: '2.0.0' }, { capabilities: { logging: {}, resources: { subscribe: true } }, instructions: 'Order with care.' });
  const tool = (name, handler) => mcp.registerTool(name, {}, handler);

  mcp.registerTool('order', { inputSchema: samples.order, outputSchema: samples.order }, (order) => ({ ...text(order), structuredContent: order }));
  mcp.registerTool('every-kind', samples.described, () => samples.everyKind);
  tool('capabilities', ({ mcpReq }) => text(mcpReq.envelope?.[CLIENT_CAPABILITIES_META_KEY] ?? mcp.server.getClientCapabilities()));
  tool('fail', () => {
    throw new Error('The shop is closed.');
  });
  tool('log', async ({ mcpReq }) => {
    for (const { level, data, logger } of samples.logs) await mcpReq.log(level, data, logger);
    return text('logged');
  });
  tool('hang', async ({ mcpReq }) => {
    const canceled = once(mcpReq.signal, 'abort');
    await mcpReq.notify({ method: 'notifications/progress', params: { progressToken: mcpReq._meta.progressToken, progress: 0, total: 2.5, message: 'Waiting' } });
    await canceled;
    // On the new protocol a client cancels by hanging up, which leaves no message to record.
    if (era === 'modern') record({ jsonrpc: '2.0', method: 'notifications/cancelled' });
    return text('canceled');
  });
  const addTool = () => tool('added', () => text('added'));
  tool('add-tool', () => {
    hasAddedTool = true;
    if (era === 'modern') handler.notify.toolsChanged();
    else addTool();
    return text('done');
  });

  // Structured content that the old protocol has no room for.
  const tree = z.object({ name: z.string(), children: z.array(z.lazy(() => tree)) });
  mcp.registerTool('array', { outputSchema: z.array(tree) }, () => ({ content: [], structuredContent: [{ name: 'a', children: [{ name: 'b', children: [] }] }] }));
  mcp.registerTool('number', { outputSchema: z.number() }, () => ({ ...text('none'), structuredContent: 0 }));
  mcp.registerTool('object-or-null', { outputSchema: z.object({ id: z.number() }).nullable() }, () => ({ content: [], structuredContent: { id: 1 } }));
  tool('array-without-schema', () => ({ ...text('two'), structuredContent: [1, 2] }));

  const asking = (name, inputRequests) => tool(name, ({ mcpReq }) => (mcpReq.inputResponses ? text(mcpReq.inputResponses) : inputRequired({ inputRequests })));
  asking('ask', { who: inputRequired.elicit(samples.form) });
  asking('ask-url', { link: inputRequired.elicitUrl(samples.link) });
  asking('sample', { model: inputRequired.createMessage(samples.sampling) });
  asking('sample-with-tools', { model: inputRequired.createMessage(samples.samplingWithTools) });
  asking('roots', { roots: inputRequired.listRoots() });
  tool('ask-twice', ({ mcpReq }) => {
    const round = Number(mcpReq.requestState() ?? 0);
    if (round === 2) return text(mcpReq.inputResponses);
    return inputRequired({ inputRequests: { [`round-${round}`]: inputRequired.elicit(samples.form) }, requestState: String(round + 1) });
  });

  const subscribed = new Set();
  mcp.server.setRequestHandler('resources/subscribe', ({ params }) => {
    subscribed.add(params.uri);
    return {};
  });
  mcp.server.setRequestHandler('resources/unsubscribe', ({ params }) => {
    subscribed.delete(params.uri);
    return {};
  });
  mcp.registerTool('touch', { inputSchema: z.object({ uri: z.string() }) }, async ({ uri }) => {
    if (era === 'modern') handler.notify.resourceUpdated(uri);
    else if (subscribed.has(uri)) await mcp.server.sendResourceUpdated({ uri });
    return text('touched');
  });

  mcp.registerResource('folder', 'notes://folder', { mimeType: 'text/plain', size: 0 }, samples.note);
  mcp.registerResource('locked', 'notes://locked', {}, () => {
    throw new ProtocolError(4711, 'It is locked.', { until: 'Monday' });
  });
  mcp.registerResource('note', new ResourceTemplate('notes://folder/{city}', { list: undefined, complete: { city: samples.cities } }), {}, samples.note);
  mcp.registerPrompt('trip', { argsSchema: z.object({ city: completable(z.string(), samples.cities) }) }, samples.trip);
  if (hasAddedTool) addTool();
  return mcp;
}

const handler = createMcpHandler(build, { legacy: 'reject' });
const serveNew = toNodeHandler(handler);
let session;

serve('/mcp', async (request, response, body) => {
  if (body) record(body);
  if (!(await isLegacyRequest(await toWebRequest(request, body)))) return serveNew(request, response, body);
  if (isInitializeRequest(body)) {
    session = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: () => 'session' });
    await build({ era: 'legacy' }).connect(session);
  }
  if (!session) return response.writeHead(400).end();
  await session.handleRequest(request, response, body);
});
