// The ways in which the gateway may differ. docs/gateway.md has the same list.
//
// An edit takes one difference out of a step's two records, direct and gateway. It
// leaves anything else in place, and the test fails if it has nothing left to take out.
import { clientInOneForm, serverInOneForm } from './generations.mjs';
import { dropMeta, dropMethods, messages, questions, results } from './records.mjs';

const both = (edit) => (context) => [context.direct, context.gateway].forEach((record) => edit(record, context));
const isEmpty = (value) => value !== undefined && Object.keys(value).length === 0;

// dropOutcome is for a request that the gateway answered and the server never got.
function dropOutcome(context, method) {
  if (context.gateway.server[method]) return;
  for (const record of [context.direct, context.gateway]) {
    delete record.server[method];
    delete record.client[`reply to ${method}`];
    delete record.returned;
    delete record.threw;
  }
}

// fill gives a set of capabilities those of another too.
function fill(capabilities, more) {
  for (const [name, value] of Object.entries(more)) {
    if (typeof value === 'object') fill((capabilities[name] ??= {}), value);
    else capabilities[name] ??= value;
  }
}

export const exceptions = [
  {
    name: 'generations',
    reason: 'The gateway speaks the new protocol with whoever can, and translates. Directly, both sides would fall back to the old one.',
    edits: {
      client: both((record, { directRun, gatewayRun }) => directRun.speaksNew !== gatewayRun.speaksNew && clientInOneForm(record)),
      server: both((record, { protocol, directRun }) => protocol === 'new' && !directRun.speaksNew && serverInOneForm(record)),
      probe: both(({ server, client }) => {
        delete server['server/discover'];
        for (const reply of client['reply to server/discover'] ?? []) delete reply.result?.supportedVersions;
      }),
    },
  },
  {
    name: 'identity',
    reason: 'Clients see one server and servers one client, which is the gateway.',
    edits: {
      clientInfo: both(({ server }) => {
        for (const { params } of messages(server)) {
          delete params?.clientInfo;
          dropMeta(params, /\/clientInfo$/);
        }
      }),
      serverInfo: both((record) => {
        for (const result of results(record)) {
          delete result.serverInfo;
          dropMeta(result, /\/serverInfo$/);
        }
      }),
      // It declares what any server behind it may come to offer.
      serverCapabilities: ({ direct }) => {
        const offered = { logging: {}, completions: {}, tools: { listChanged: true }, prompts: { listChanged: true }, resources: { subscribe: true, listChanged: true } };
        for (const { capabilities } of results(direct)) fill(capabilities ?? {}, offered);
      },
      // On HTTP all clients share its connection.
      clientCapabilities: both(({ server }, { front }) => front === 'http' && delete server.initialize?.[0].params.capabilities),
    },
  },
  {
    name: 'ids',
    reason: 'The gateway numbers the requests that it sends, as those of several clients would collide.',
    edits: {
      requests: both(({ server, client, handlers }) => {
        for (const message of [...messages(server), ...messages(client), ...messages(handlers)]) delete message.id;
        for (const { params } of server['notifications/cancelled'] ?? []) delete params?.requestId;
      }),
      progressTokens: both(({ server }) => {
        for (const { params } of messages(server)) {
          if (params?._meta?.progressToken !== undefined) params._meta.progressToken = 'a token';
        }
      }),
    },
  },
  {
    name: 'lists',
    reason: 'The gateway reads lists for itself, answers from its sorted copy, and announces only real changes. Steps that make one wait for the announcement.',
    edits: {
      reads: both(({ server }) => {
        dropMethods(server, /\/list$/);
        server['subscriptions/listen'] = server['subscriptions/listen']?.flatMap(({ params }) => params.notifications.resourceSubscriptions ?? []) ?? [];
      }),
      order({ direct }) {
        for (const [list, key] of Object.entries({ tools: 'name', prompts: 'name', resources: 'uri', resourceTemplates: 'uriTemplate' })) {
          for (const result of results(direct)) result[list]?.sort((a, b) => (a[key] < b[key] ? -1 : 1));
        }
      },
      changes: both(({ client, handlers }) => [client, handlers].forEach((byMethod) => dropMethods(byMethod, /\/list_changed$/))),
    },
  },
  {
    name: 'refusals',
    reason: 'The gateway itself refuses a name that no server offers and, unless validate is false, arguments that break the schema.',
    edits: {
      unknownTool: (context) => context.step === 'unknown tool' && context.gateway.threw?.code === -32602 && dropOutcome(context, 'tools/call'),
      unknownPrompt: (context) => context.step === 'unknown prompt' && context.gateway.threw?.code === -32602 && dropOutcome(context, 'prompts/get'),
      invalidArguments(context) {
        const validates = context.policy?.defaults?.validate !== false;
        const refused = context.gateway.returned?._meta?.['mcpguard/refusal']?.code === 'invalid_arguments';
        if (context.step.startsWith('invalid ') && validates && refused) dropOutcome(context, 'tools/call');
      },
    },
  },
  {
    name: 'marked questions',
    reason: "A server's question names the server, so that it cannot pass for a guard's.",
    edits: {
      message({ gateway, server }) {
        for (const question of questions(gateway)) question.message &&= question.message.replace(`The server "${server.name}" asks:\n`, '');
      },
      meta: ({ gateway }) => questions(gateway).forEach((question) => dropMeta(question, /^mcpguard\/server$/)),
    },
  },
  {
    name: 'log level',
    reason: "The gateway asks a server for all its log messages, and applies each client's level itself.",
    edits: {
      setLevel: both(({ server }) => delete server['logging/setLevel']),
    },
  },
  {
    name: 'roots outside a call',
    reason: 'A client of the new protocol can be asked only within a call. A server that asks for roots as it starts gets an error.',
    edits: {
      question: both(({ server, client, handlers }, { play, gatewayRun }) => {
        if (play !== 'roots' || !gatewayRun.speaksNew) return;
        delete server.answer;
        for (const byMethod of [client, handlers]) dropMethods(byMethod, /^(roots\/list|notifications\/message)$/);
      }),
      // The filesystem server never asks again, and keeps the folders of its command line.
      effect({ gateway, play, gatewayRun }) {
        if (play !== 'roots' || !gatewayRun.speaksNew) return;
        for (const { content, structuredContent } of results(gateway).filter((result) => result.structuredContent)) {
          content[0].text = content[0].text.replace(/\n.*\/lasting$/, '');
          structuredContent.content = structuredContent.content.replace(/\n.*\/lasting$/, '');
        }
      },
    },
  },
  {
    name: 'tasks',
    reason: 'The gateway does not relay tasks, and so does not declare them.',
    edits: {
      capability: ({ direct }) => results(direct).forEach((result) => delete result.capabilities?.tasks),
    },
  },
  {
    name: 'environment',
    reason: "A server gets only some of the gateway's variables.",
    edits: {
      variables: both((record, { step }) => {
        if (!step.startsWith('generated get-env ')) return;
        for (const [block] of results(record).map((result) => result.content)) {
          const { SHELL, TERM, ...passed } = JSON.parse(block.text);
          block.text = passed;
        }
      }),
    },
  },
  {
    name: 'spelt-out defaults',
    reason: 'A member that is absent and one that is empty, or has its default, mean the same.',
    edits: {
      params: both(({ server, client, handlers }) => {
        const rounds = messages(client).flatMap((message) => Object.values(message.result?.inputRequests ?? {}));
        for (const message of [...messages(server), ...messages(client), ...messages(handlers), ...rounds]) {
          if (isEmpty(message.params)) delete message.params;
        }
      }),
      content: ({ gateway }) => results(gateway).forEach((result) => result.inputRequests && isEmpty(result.content) && delete result.content),
      mode: both((record) => questions(record).forEach((question) => question.mode === 'form' && delete question.mode)),
    },
  },
];
