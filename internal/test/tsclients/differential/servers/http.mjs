import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

// serve listens on loopback and prints the endpoint. The handler also gets a POST's parsed body.
export function serve(path, handle) {
  const server = createServer(async (request, response) => {
    if (!request.url.startsWith(path)) return response.writeHead(404).end();
    await handle(request, response, request.method === 'POST' ? await json(request) : undefined);
  });
  server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}${path}`));
}
