// Steps that suit every server.
import { join } from 'node:path';

import { validArguments } from '../generate.mjs';

const seed = process.env.DIFFERENTIAL_SEED ?? '1';
const callsPerTool = 4;

// begin connects and reads every list. settle waits for whatever the server does by itself at the start.
export async function begin(run, settle) {
  await run.step('connect', async () => {
    await run.connect();
    await run.client.listTools(); // the gateway may answer before it has reached the server
    await settle?.();
    const { client } = run;
    if (run.speaksNew) await client.listen({ toolsListChanged: true, resourcesListChanged: true });
    return { serverInfo: client.getServerVersion(), capabilities: client.getServerCapabilities(), instructions: client.getInstructions() };
  });
  const listed = await run.step('list tools', () => listTools(run));
  run.tools ??= listed.tools;
}

export const listTools = (run) => run.client.listTools(undefined, { cacheMode: 'refresh' });

export async function listResources(run) {
  await run.step('list resources', () => run.client.listResources());
  await run.step('list templates', () => run.client.listResourceTemplates());
}

export function callStep(run, name, input, options) {
  return run.step(`call ${name} ${JSON.stringify(input)}`, () => run.call(name, input, options));
}

export async function readSteps(run, uris) {
  for (const uri of uris) await run.step(`read ${uri}`, () => run.client.readResource({ uri }));
}

export function promptStep(run, name, input) {
  return run.step(`prompt ${name} ${JSON.stringify(input)}`, () => run.client.getPrompt({ name, arguments: input }));
}

export function completeStep(run, ref, name, value, context) {
  return run.step(`complete ${ref.name ?? ref.uri} ${name}=${value}`, () => run.client.complete({ ref, argument: { name, value }, context }));
}

// callAndWait is a call whose effect is a message that the reply does not wait for.
export async function callAndWait(run, name, input, method, count) {
  const result = await run.call(name, input);
  await run.until('handlers', method, count);
  return result;
}

// generatedCalls calls each tool with arguments made from its schema, and once with an argument of the wrong type.
// fixed has, by tool, arguments that must not be left to chance; skip has the tools that the script calls itself.
export async function generatedCalls(run, { fixed = {}, skip = [] } = {}) {
  for (const { name, inputSchema } of run.tools.filter((tool) => !skip.includes(tool.name))) {
    const inputs = validArguments(inputSchema, `${seed} ${name}`, callsPerTool).map((input) => ({ ...input, ...fixed[name] }));
    for (const [i, input] of inputs.entries()) await run.step(`generated ${name} ${i} ${JSON.stringify(input)}`, () => run.call(name, input));

    const key = Object.keys(inputSchema.properties ?? {}).find((key) => inputSchema.properties[key].type && !fixed[name]?.[key]);
    if (key) await run.step(`invalid ${name} ${key}`, () => run.call(name, { ...inputs[0], [key]: inputSchema.properties[key].type === 'boolean' ? 1 : true }));
  }
  await run.step('unknown tool', () => run.call('no-such-tool', {}));
}

// answerSteps gives each kind of answer to a tool's question.
export async function answerSteps(run, name, content) {
  const usual = run.answer;
  const answers = { decline: { action: 'decline' }, cancel: { action: 'cancel' }, accept: { action: 'accept', content } };
  for (const [label, answer] of Object.entries(answers)) {
    run.answer = answer;
    await run.step(`${label} ${name}`, () => run.call(name, {}));
  }
  run.answer = usual;
}

export const installed = (path) => join(import.meta.dirname, '../../node_modules', path);
export const own = (path) => join(import.meta.dirname, '../servers', path);
