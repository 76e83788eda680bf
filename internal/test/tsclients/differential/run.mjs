// One run of a script, directly or through the gateway, and the record of each of its steps.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { connect } from './client.mjs';

const patience = 10_000; // only a run that fails waits so long

export const emptyStep = () => ({ server: {}, client: {}, handlers: {} });

export class Run {
  steps = new Map();
  succeeded = new Set(); // names of tools
  speaksNew = false; // for the new client too, if it falls back
  log = [];
  roots = [];
  // What the client says to the next question. An Error is thrown.
  answer = { action: 'accept', content: { name: 'Zoë <&>' } };

  #methods = new Map(); // of the client's requests, by id
  #tapped = 0;
  #step;
  #logLevel = 'debug';

  // The options are direct, generation, capabilities, target, tapFile, site, and for a second run the first one's tools.
  constructor(options) {
    Object.assign(this, options);
  }

  async connect() {
    this.client = await connect(this.generation, this.capabilities, this.target, {
      sent: ({ id, method }) => method && this.#methods.set(id, method),
      received: (message) => file(this.#step.client, message.method ?? `reply to ${this.#methods.get(message.id) ?? 'no request'}`, message),
      heard: (notification) => file(this.#step.handlers, notification.method, notification),
      asked: (request) => this.#reply(request),
      logged: (line) => this.log.push(line),
    });
    this.speaksNew = this.client.getProtocolEra?.() === 'modern';
  }

  #reply(request) {
    file(this.#step.handlers, request.method, request);
    if (request.method === 'roots/list') return { roots: this.roots };
    if (this.answer instanceof Error) throw this.answer;
    if (request.method === 'elicitation/create') return this.answer;
    if (!request.params.tools) return { role: 'assistant', model: 'small', stopReason: 'endTurn', content: { type: 'text', text: 'No.' } };
    return { role: 'assistant', model: 'small', stopReason: 'toolUse', content: [{ type: 'tool_use', id: 'use-1', name: 'weather', input: { city: 'Oslo' } }] };
  }

  #readTap() {
    const lines = readFileSync(this.tapFile, 'utf8').split('\n').slice(0, -1);
    for (const line of lines.slice(this.#tapped)) {
      const message = JSON.parse(line);
      file(this.#step.server, message.method ?? 'answer', message);
    }
    this.#tapped = lines.length;
  }

  // step records what the action returns or throws, and by method what reaches the server, the client and its handlers meanwhile.
  async step(name, action) {
    assert.ok(!this.steps.has(name), `two steps are named ${name}`);
    const step = emptyStep();
    this.#step = step;
    this.steps.set(name, step);
    try {
      step.returned = await action();
    } catch (error) {
      if (this.direct && error instanceof assert.AssertionError) throw new Error(`the step "${name}" fails without the gateway`, { cause: error });
      step.threw = { name: error.name, code: error.code, message: error.message, data: error.data };
    }
    this.#readTap();
    return step.returned;
  }

  async waitFor(what, isDone) {
    const deadline = Date.now() + patience;
    for (this.#readTap(); !isDone(); this.#readTap()) {
      assert.ok(Date.now() < deadline, `waited in vain for ${what}`);
      await sleep(5);
    }
  }

  // until waits for messages that no reply waits for, so that they fall into the present step.
  until(place, method, count = 1) {
    return this.waitFor(`${count} of ${method} at the ${place}`, () => this.#step[place][method]?.length >= count);
  }

  // end keeps what is said while closing out of the last step.
  async end() {
    this.#step = emptyStep();
    await this.client?.close();
  }

  // params adds what the new protocol sends with each request in place of logging/setLevel.
  params(params) {
    return this.speaksNew ? { ...params, _meta: { ...params._meta, 'io.modelcontextprotocol/logLevel': this.#logLevel } } : params;
  }

  async setLogLevel(level) {
    this.#logLevel = level;
    if (!this.speaksNew) await this.client.setLoggingLevel(level);
  }

  async call(name, input, { _meta, ...options } = {}) {
    const params = this.params({ name, arguments: input, _meta });
    options.timeout = patience;
    const result = await (this.generation === 'new' ? this.client.callTool(params, options) : this.client.callTool(params, undefined, options));
    if (!result.isError) this.succeeded.add(name);
    return result;
  }

  // subscribe returns a function that ends the subscription.
  async subscribe(uri) {
    if (this.speaksNew) {
      const subscription = await this.client.listen({ resourceSubscriptions: [uri] });
      return () => subscription.close();
    }
    await this.client.subscribeResource({ uri });
    return () => this.client.unsubscribeResource({ uri });
  }
}

// Messages are kept by method, as on HTTP those of different streams arrive in any order.
function file(messages, method, message) {
  (messages[method] ??= []).push(structuredClone(message));
}
