import { answerSteps, begin, callAndWait, callStep, completeStep, generatedCalls, installed, listResources, own, promptStep, readSteps } from './common.mjs';

const gzip = 'gzip-file-as-resource';
const slow = 'trigger-long-running-operation';
const log = 'notifications/message';
const document = 'demo://resource/static/document/features.md';

// Without data, the gzip tool fetches a public URL. Every call gives it, and the server may fetch from loopback only.
const data = 'data:text/plain,Hello%20again';
const env = { GZIP_ALLOWED_DOMAINS: '127.0.0.1' };

async function tools(run) {
  const fixed = {
    [gzip]: { data, name: 'generated.gz' },
    [slow]: { duration: 0.001, steps: 2 },
    'trigger-sampling-request': { maxTokens: 20 }, // with a fraction, the server's own request would be invalid
  };
  await generatedCalls(run, { fixed, skip: ['toggle-simulated-logging', 'toggle-subscriber-updates'] });
  await callStep(run, 'get-resource-reference', { resourceType: 'Blob', resourceId: 3 });
  await callStep(run, 'get-resource-links', { count: 3 });
  await callStep(run, 'echo', { message: 'with _meta' }, { _meta: { 'example.test/trace': { id: 7 } } });
  await run.step('progress', () => run.call(slow, { duration: 0.03, steps: 3 }, { onprogress() {} }));
  // The keys are sorted, as the tool prints them in the order in which they arrive.
  await answerSteps(run, 'trigger-elicitation-request', { check: false, integer: 7, name: 'Ann', number: 0.5, untitledMultipleSelectEnum: ['Piano'] });
  await callStep(run, 'trigger-url-elicitation', { url: 'http://127.0.0.1/sign-in', errorPath: true });
}

async function resources(run) {
  await readSteps(run, [document, 'demo://resource/dynamic/text/7', 'demo://resource/dynamic/blob/7', 'demo://resource/dynamic/text/0', 'demo://nothing']);
  await run.step('a new resource', () => callAndWait(run, gzip, { data, name: 'new.gz' }, 'notifications/resources/list_changed'));
  await run.step('list resources again', () => run.client.listResources());
  await readSteps(run, ['demo://resource/session/new.gz']);
}

async function prompts(run) {
  await run.step('list prompts', () => run.client.listPrompts());
  await promptStep(run, 'simple-prompt');
  await promptStep(run, 'args-prompt', { city: 'Zürich', state: '' });
  await promptStep(run, 'args-prompt', {});
  await promptStep(run, 'resource-prompt', { resourceType: 'Blob', resourceId: '2' });
  await run.step('unknown prompt', () => run.client.getPrompt({ name: 'no-such-prompt' }));
  const team = { type: 'ref/prompt', name: 'completable-prompt' };
  await completeStep(run, team, 'department', 'S');
  await completeStep(run, team, 'department', 'nothing');
  await completeStep(run, team, 'name', '', { arguments: { department: 'Sales' } });
  await completeStep(run, { type: 'ref/resource', uri: 'demo://resource/dynamic/text/{resourceId}' }, 'resourceId', '4');
}

// Each toggle acts at once and then every five seconds, so it is turned off again in the same step.
async function notifications(run) {
  await run.step('a log message', async () => [await callAndWait(run, 'toggle-simulated-logging', {}, log), await run.call('toggle-simulated-logging', {})]);
  await run.step('an update', async () => {
    await run.setLogLevel('emergency');
    await run.subscribe(document);
    return [await callAndWait(run, 'toggle-subscriber-updates', {}, 'notifications/resources/updated'), await run.call('toggle-subscriber-updates', {})];
  });
}

export const everything = {
  name: 'everything',
  transport: 'stdio',
  launch: () => ({ args: [installed('@modelcontextprotocol/server-everything/dist/index.js')], env }),
  neverSucceed: ['simulate-research-query'], // it runs only as a task

  async all(run) {
    await begin(run);
    await listResources(run);
    await resources(run);
    await tools(run);
    await prompts(run);
    await notifications(run);
    await run.step('cancel a call', async () => {
      const stop = new AbortController();
      const outcome = run.call(slow, { duration: 600, steps: 1 }, { signal: stop.signal }).catch((error) => error.message);
      await run.until('server', 'tools/call');
      stop.abort('Enough.');
      await run.until('server', 'notifications/cancelled');
      return [await outcome, await run.call('echo', { message: 'still there' })];
    });
  },

  // The server lists some tools only to a client that can answer their questions.
  capabilities: begin,

  // The server asks for roots shortly after it starts, and whenever they change.
  async roots(run) {
    run.roots = [{ uri: 'file:///projects/a', name: 'A' }];
    await begin(run, () => (run.speaksNew ? run.until('server', 'answer') : run.until('handlers', log)));
    await callStep(run, 'get-roots-list', {});
    if (run.generation === 'new') return; // the new protocol cannot announce a change
    await run.step('other roots', async () => {
      run.roots = [{ uri: 'file:///projects/b' }];
      await run.client.sendRootsListChanged();
      await run.until('handlers', log);
      return run.call('get-roots-list', {});
    });
  },
};

export const everythingOnSSE = { ...everything, name: 'everything-sse', transport: 'sse', launch: () => ({ args: [own('sse.mjs')], env }) };
