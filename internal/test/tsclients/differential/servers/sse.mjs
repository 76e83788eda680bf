// The everything server on the HTTP+SSE transport of 2024. Its own launcher listens on every interface.
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js';

import { serve } from './http.mjs';
import { record } from './tap.mjs';

let transport; // all sessions have one id here, so the newest is the only one

serve('/sse', async (request, response, body) => {
  if (request.method === 'GET') {
    transport = new SSEServerTransport('/sse/message', response);
    await createServer().server.connect(transport);
  } else if (request.method === 'POST' && request.url.startsWith('/sse/message')) {
    record(body);
    await transport.handlePostMessage(request, response, body);
  } else {
    response.writeHead(404).end();
  }
});
