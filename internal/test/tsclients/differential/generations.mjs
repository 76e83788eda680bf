// Where one run speaks the old protocol and the other the new, these put both records
// into one form: a request, its questions and their answers, and one final reply.
import { dropMeta, dropMethods, messages, questions, results } from './records.mjs';

const envelope = /^io\.modelcontextprotocol\//;
const setUp = '(initialize|server/discover|logging/setLevel|resources/(un)?subscribe|subscriptions/listen|notifications/(initialized|subscriptions/acknowledged))';

export function clientInOneForm(record) {
  const { client, handlers } = record;
  dropMethods(client, new RegExp(`^(reply to )?${setUp}$`));
  delete client['reply to no request']; // how a server of the old protocol on HTTP refuses server/discover
  dropMethods(handlers, new RegExp(`^${setUp}$`));
  for (const [method, replies] of Object.entries(client)) {
    const isRound = (reply) => reply.result?.resultType === 'input_required';
    client[method] = replies.filter((reply) => !isRound(reply));
    for (const question of replies.filter(isRound).flatMap((reply) => Object.values(reply.result.inputRequests))) {
      (client[question.method] ??= []).push({ jsonrpc: '2.0', ...question });
    }
  }
  for (const message of [...messages(client), ...messages(handlers)]) {
    delete message.id;
    dropMeta(message.params, envelope);
    // The client takes a request's id as its token, and each round has an id.
    if (message.params?.progressToken) message.params.progressToken = 'a token';
  }
  // Only the old protocol gives a URL question an id, and says when it is complete.
  for (const question of questions(record)) delete question.elicitationId;
  for (const byMethod of [client, handlers]) delete byMethod['notifications/elicitation/complete'];
  for (const result of results(record)) {
    dropMeta(result, envelope);
    for (const key of ['resultType', 'ttlMs', 'cacheScope']) delete result[key];
  }
  // On the new protocol, which has no tasks, the client leaves this out of what it returns.
  for (const tool of record.returned?.tools ?? []) delete tool.execution;
}

export function serverInOneForm(record) {
  const { server } = record;
  dropMethods(server, new RegExp(`^${setUp}$`));
  for (const [method, requests] of Object.entries(server)) {
    const isRetry = (request) => request.params?.inputResponses;
    server[method] = requests.filter((request) => !isRetry(request));
    for (const result of requests.filter(isRetry).flatMap((request) => Object.values(request.params.inputResponses))) {
      (server.answer ??= []).push({ jsonrpc: '2.0', result });
    }
  }
  for (const message of messages(server)) dropMeta(message.params, envelope);
  for (const cancellation of server['notifications/cancelled'] ?? []) delete cancellation.params;
  // Whoever translates a question for the old protocol makes up its id and token.
  for (const question of questions(record)) {
    question.elicitationId &&= 'an id';
    dropMeta(question, /^progressToken$/);
  }
}
