// The ways in which the gateway may differ. docs/gateway.md has the same list.
//
// An edit takes one difference out of a step's two records, direct and gateway. It
// leaves anything else in place, and the test fails if it has nothing left to take out.
import { clientInOneForm, serverInOneForm } from './generations.mjs';
import { dropMeta, dropMethods, messages, questions, results } from './records.mjs';

const both = (edit) => (context) => [context.direct, context.gateway].forEach((record) => edit(record, context));
const isEmpty = (value) => value !== undefined && Object.keys(value).length === 0;

function dropReply(record, method) {
  delete record.client[`reply to ${method}`];
  delete record.returned;
  delete record.threw;
}

// dropRefused is for a request that the gateway answered. It must not have reached the server.
function dropRefused({ direct, gateway }, method) {
  delete direct.server[method];
  for (const record of [direct, gateway]) dropReply(record, method);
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
      // The new protocol cannot carry an error as an answer, so the call fails short of the server.
      errorAsAnswer({ step, direct, gateway, protocol, directRun, gatewayRun }) {
        const translates = !directRun.speaksNew && (gatewayRun.speaksNew || protocol === 'new');
        if (step !== 'an error for an answer' || !translates || !(gateway.threw || gateway.returned.isError)) return;
        delete direct.server.answer;
        for (const record of [direct, gateway]) dropReply(record, 'tools/call');
      },
      // The server words this refusal of its own by the protocol that it is speaking.
      wording({ direct }) {
        for (const block of results(direct).flatMap((result) => result.content ?? [])) {
          block.text &&= block.text.replace('the client on this 2025-era connection did not', "the request's client capabilities do not");
        }
      },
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
    name: 'two connections',
    reason: 'The gateway keeps its connection to the server by itself: it numbers requests, answers and sends pings, and replaces a forgotten session.',
    edits: {
      ping: ({ direct }) => delete direct.client.ping,
      pingAfterCancel: ({ gateway }) => gateway.server['notifications/cancelled'] && delete gateway.server.ping,
      // Directly, it is the script that starts the new session. The server must see the same.
      newSession: ({ step, direct }) => step.startsWith('a session forgotten') && dropMethods(direct.client, /^reply to (?!tools\/call)/),
      ids: both(({ server, client, handlers }) => {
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
    reason: 'The gateway reads lists for itself, answers from its copy, and announces only real changes. Steps that make one wait for the announcement.',
    edits: {
      reads: both(({ server }) => {
        dropMethods(server, /\/list$/);
        server['subscriptions/listen'] = server['subscriptions/listen']?.flatMap(({ params }) => params.notifications.resourceSubscriptions ?? []) ?? [];
      }),
      changes: both(({ client, handlers }) => [client, handlers].forEach((byMethod) => dropMethods(byMethod, /\/list_changed$/))),
    },
  },
  {
    name: 'refusals',
    reason: 'The gateway itself refuses a name that no server offers and, unless validate is false, arguments that break the schema.',
    edits: {
      unknownTool: (context) => context.step === 'unknown tool' && context.gateway.threw?.code === -32602 && dropRefused(context, 'tools/call'),
      unknownPrompt: (context) => context.step === 'unknown prompt' && context.gateway.threw?.code === -32602 && dropRefused(context, 'prompts/get'),
      invalidArguments(context) {
        const validates = context.policy?.defaults?.validate !== false;
        const refused = context.gateway.returned?._meta?.['mcpguard/refusal']?.code === 'invalid_arguments';
        if (context.step.startsWith('invalid ') && validates && refused) dropRefused(context, 'tools/call');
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
    reason: "Clients on HTTP or the new protocol each have their own level. For them the gateway asks a server for everything, and filters.",
    edits: {
      setLevel: both(({ server }, { front, gatewayRun }) => (front === 'http' || gatewayRun.speaksNew) && delete server['logging/setLevel']),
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
    name: 'cancellation',
    reason: "The Go SDK does not tell the gateway a cancellation's reason, and on HTTP replies to a canceled call.",
    edits: {
      reason: ({ direct }) => direct.server['notifications/cancelled']?.forEach(({ params }) => delete params?.reason),
      // That reply may fall into a later step.
      reply({ front, gateway: { client } }) {
        if (front !== 'http') return;
        const replies = client['reply to tools/call']?.filter(({ result }) => result?._meta?.['mcpguard/failure']?.code !== 'timeout');
        if (replies?.length) client['reply to tools/call'] = replies;
        else delete client['reply to tools/call'];
      },
    },
  },
  {
    name: 'spelling',
    reason: 'The gateway may write the same thing in another way: an absent member as empty or as its default, and a list of one block as that block.',
    edits: {
      arguments: ({ direct }) => direct.server['tools/call']?.forEach(({ params }) => (params.arguments ??= {})),
      samplingAnswer({ direct }) {
        for (const { result, params } of messages(direct.server)) {
          for (const answer of [result, ...Object.values(params?.inputResponses ?? {})]) {
            if (answer?.model && answer.content.length === 1) answer.content = answer.content[0];
          }
        }
        // The tools print the answer that they got.
        for (const block of results(direct).flatMap((result) => result.content ?? [])) {
          block.text &&= block.text.replace(/"content":\[(\{"id":"use-1"[^\]]*)\]/, '"content":$1');
        }
      },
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
