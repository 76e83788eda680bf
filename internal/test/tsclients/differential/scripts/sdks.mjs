// The scripts for the HTTP servers on the two TypeScript SDKs.
import assert from 'node:assert/strict';

import { answerSteps, begin, callAndWait, callStep, completeStep, generatedCalls, listResources, listTools, own, promptStep, readSteps } from './common.mjs';

const folder = 'notes://folder';
const updated = 'notifications/resources/updated';
const scripted = ['log', 'hang', 'add-tool', 'ask', 'ask-url', 'require-url', 'finish-url'];

const streamOpen = (run) => run.until('server', 'GET');

async function capabilities(run, settle) {
  await begin(run, settle);
  for (const name of ['capabilities', 'ask', 'sample-with-tools']) await callStep(run, name, {});
}

async function cancelAtProgress(run) {
  const stop = new AbortController();
  let progress;
  const onprogress = (first) => {
    progress = first;
    stop.abort('Enough.');
  };
  const error = await run.call('hang', {}, { signal: stop.signal, onprogress }).catch((error) => error.message);
  await run.until('server', 'notifications/cancelled');
  return [progress, error, await run.call('every-kind', {})];
}

async function shared(run, settle) {
  run.roots = [{ uri: 'file:///projects/a', name: 'A' }];
  await begin(run, settle);
  await listResources(run);
  await generatedCalls(run, { skip: scripted });
  await callStep(run, 'every-kind', undefined, { _meta: { 'example.test/trace': { id: 7 } } });

  await answerSteps(run, 'ask', { name: 'Ann', size: 's' });
  await answerSteps(run, 'ask-url');
  run.answer = Object.assign(new Error('The person said no.'), { code: -1 });
  await run.step('an error for an answer', () => run.call('sample', {}));

  await readSteps(run, [folder, `${folder}/Oslo`, `${folder}/S%C3%A3o%20Paulo`, 'notes://locked', 'notes://nothing']);
  await run.step('list prompts', () => run.client.listPrompts());
  await promptStep(run, 'trip', { city: 'Oslo' });
  await completeStep(run, { type: 'ref/prompt', name: 'trip' }, 'city', 'Os');
  await completeStep(run, { type: 'ref/resource', uri: `${folder}/{city}` }, 'city', 'x');

  await run.step('log messages', () => callAndWait(run, 'log', {}, 'notifications/message', 2));
  await run.step('log messages from a level up', async () => {
    await run.setLogLevel('warning');
    return callAndWait(run, 'log', {}, 'notifications/message');
  });
  await run.step('a new tool', async () => {
    await callAndWait(run, 'add-tool', {}, 'notifications/tools/list_changed');
    return listTools(run);
  });
  await callStep(run, 'added', {});
  await run.step('cancel a call', () => cancelAtProgress(run));
  await run.step('an update', async () => {
    await run.subscribe(folder);
    return callAndWait(run, 'touch', { uri: folder }, updated);
  });
}

// A client must start a new session when the server has forgotten its own. The
// SDK's clients leave that to their user, and the gateway does it for them.
async function forgottenSession(run, status) {
  await run.step(`a session forgotten with ${status}`, async () => {
    await fetch(`${run.origin.url}/forget`, { method: 'POST', body: JSON.stringify({ status }) });
    if (run.direct) {
      await assert.rejects(run.call('every-kind', {}), /session/i);
      await run.client.close();
      await run.connect();
      await run.setLogLevel('warning');
      await run.subscribe(folder);
    }
    const result = await run.call('every-kind', {});
    await run.until('server', 'resources/subscribe');
    await streamOpen(run);
    return result;
  });
  await run.step(`an update after ${status}`, () => callAndWait(run, 'touch', { uri: folder }, updated));
}

export const sdk1 = {
  name: 'sdk1',
  transport: 'http',
  launch: () => ({ args: [own('sdk1.mjs')] }),
  neverSucceed: ['fail', 'hang', 'require-url'],
  capabilities: (run) => capabilities(run, () => streamOpen(run)),

  async all(run) {
    await shared(run, () => streamOpen(run));
    await run.step('an update below a subscribed URI', () => callAndWait(run, 'touch', { uri: `${folder}/Oslo` }, updated));
    await callStep(run, 'require-url', {});
    await run.step('completed URL questions', () => (run.speaksNew ? run.call('finish-url', {}) : callAndWait(run, 'finish-url', {}, 'notifications/elicitation/complete', 2)));
    await forgottenSession(run, 404);
    await forgottenSession(run, 400);
  },
};

export const sdk2 = {
  name: 'sdk2',
  transport: 'http',
  launch: () => ({ args: [own('sdk2.mjs')] }),
  neverSucceed: ['fail', 'hang'],
  capabilities,
  all: shared,
};
