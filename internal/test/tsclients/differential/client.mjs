// A real client of either generation, with a tap on the bytes that reach it.
import { SSEClientTransport as NewSSE } from '@modelcontextprotocol/client';
import { SSEClientTransport as OldSSE } from '@modelcontextprotocol/sdk/client/sse.js';
import { CreateMessageRequestSchema, ListRootsRequestSchema } from '@modelcontextprotocol/sdk/types.js';

import { generations } from '../clients.mjs';

const kinds = {
  old: { ...generations.old, SSE: OldSSE, sample: CreateMessageRequestSchema, roots: ListRootsRequestSchema },
  new: { ...generations.new, SSE: NewSSE, sample: 'sampling/createMessage', roots: 'roots/list' },
};

// lines returns a function that takes chunks, and calls back with each whole line.
function lines(onLine) {
  const decoder = new TextDecoder();
  let rest = '';
  return (chunk) => {
    const parts = (rest + decoder.decode(chunk, { stream: true })).split('\n');
    rest = parts.pop();
    parts.forEach(onLine);
  };
}

function tappedStdio(kind, { command, args, env, cwd }, events) {
  class Tapped extends kind.Stdio {
    async start() {
      await super.start();
      this._process.stdout.prependListener('data', lines((line) => events.received(JSON.parse(line))));
      this.stderr.on('data', lines(events.logged));
    }
  }
  return new Tapped({ command, args, env, cwd, stderr: 'pipe' });
}

function tappedHTTP(kind, { url, sse }, events) {
  async function tappedFetch(url, init) {
    const response = await fetch(url, init);
    const type = response.headers.get('content-type') ?? '';
    if (type.startsWith('application/json')) events.received(await response.clone().json());
    if (!type.startsWith('text/event-stream')) return response;

    const feed = lines((line) => line.startsWith('data: {') && events.received(JSON.parse(line.slice('data: '.length))));
    const tap = new TransformStream({
      transform(chunk, stream) {
        feed(chunk);
        stream.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(tap), response);
  }
  return new (sse ? kind.SSE : kind.HTTP)(new URL(url), { fetch: tappedFetch });
}

// connect reaches a target, which has a command or a url. Its events are sent, received, asked, heard and logged.
export async function connect(generation, capabilities, target, events) {
  const kind = kinds[generation];
  const transport = target.url ? tappedHTTP(kind, target, events) : tappedStdio(kind, target, events);
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    events.sent(message);
    return send(message, options);
  };

  // The transport of 2024 has only the old protocol.
  const versionNegotiation = target.sse ? undefined : kind.versionNegotiation;
  const client = new kind.Client({ name: 'differential', version: '1.2.3' }, { capabilities, versionNegotiation });
  if (capabilities.elicitation) client.setRequestHandler(kind.elicit, events.asked);
  if (capabilities.sampling) client.setRequestHandler(kind.sample, events.asked);
  if (capabilities.roots) client.setRequestHandler(kind.roots, events.asked);
  client.fallbackNotificationHandler = async (notification) => events.heard(notification);
  await client.connect(transport);
  return client;
}
