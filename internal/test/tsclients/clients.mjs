import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

import { Client as NewClient, StreamableHTTPClientTransport as NewHTTP } from '@modelcontextprotocol/client';
import { StdioClientTransport as NewStdio } from '@modelcontextprotocol/client/stdio';
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as OldStdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as OldHTTP } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

export const generations = {
  old: { Client: OldClient, Stdio: OldStdio, HTTP: OldHTTP, elicit: ElicitRequestSchema },
  new: { Client: NewClient, Stdio: NewStdio, HTTP: NewHTTP, elicit: 'elicitation/create', versionNegotiation: { mode: 'auto' } },
};

export async function listen(t, command, args, env) {
  const server = spawn(command, [...args, '-http', ':0'], { env, stdio: ['ignore', 'ignore', 'pipe'] });
  t.after(() => server.kill() && once(server, 'exit'));
  for await (const line of createInterface({ input: server.stderr })) {
    const url = line.match(/listening on (\S+)/);
    if (url) return new URL(url[1]);
  }
  throw new Error(`${command} did not listen`);
}
