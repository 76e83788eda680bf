// Small tools for editing the record of a step. It has messages by method under
// server, client and handlers, and what the client's API returned or threw.

export const messages = (byMethod) => Object.values(byMethod).flat();

// results are those on the wire and the one that the client's API returned.
export function results(record) {
  return [...messages(record.client).map((message) => message.result), ...[record.returned].flat()].filter((result) => result?.constructor === Object);
}

export function dropMethods(byMethod, pattern) {
  for (const method of Object.keys(byMethod)) {
    if (pattern.test(method)) delete byMethod[method];
  }
}

// dropMeta also takes away a _meta that this leaves empty.
export function dropMeta(holder, pattern) {
  const keys = Object.keys(holder?._meta ?? {}).filter((key) => pattern.test(key));
  for (const key of keys) delete holder._meta[key];
  if (keys.length > 0 && Object.keys(holder._meta).length === 0) delete holder._meta;
}

// questions are the parameters of what the client was asked, on the wire and in its handlers.
export function questions(record) {
  const requests = [
    ...messages(record.client).flatMap((message) => [message, ...Object.values(message.result?.inputRequests ?? {})]),
    ...messages(record.handlers),
  ];
  const errors = [...messages(record.client).map((message) => message.error), record.threw];
  return [
    ...requests.filter(({ method }) => /^(elicitation\/create|sampling\/|roots\/)/.test(method)).flatMap((request) => request.params ?? []),
    ...errors.flatMap((error) => error?.data?.elicitations ?? []),
  ];
}
