import { emptyStep } from './run.mjs';

const isContainer = (value) => typeof value === 'object' && value !== null;

// differences lists the smallest parts in which two JSON values differ.
function differences(direct, gateway, path = '') {
  if (!isContainer(direct) || !isContainer(gateway) || Array.isArray(direct) !== Array.isArray(gateway)) {
    return direct === gateway ? [] : [{ path, direct, gateway }];
  }
  const keys = new Set([...Object.keys(direct), ...Object.keys(gateway)]);
  return [...keys].flatMap((key) => differences(direct[key], gateway[key], `${path}.${key}`));
}

const show = (value) => (JSON.stringify(value) ?? 'nothing').slice(0, 600);

// remaining makes the edits to copies of one step's records, and compares those.
function remaining(context, edits) {
  const [direct, gateway] = [context.directRun, context.gatewayRun].map((run) => JSON.parse(JSON.stringify(run.steps.get(context.step) ?? emptyStep())));
  for (const edit of edits) edit({ ...context, direct, gateway });
  return differences(direct, gateway);
}

// compare returns a text for each difference between two runs that no exception explains.
// It adds to needed each edit without which there would be more.
export function compare(scenario, directRun, gatewayRun, exceptions, needed) {
  const edits = exceptions.flatMap((exception) => Object.values(exception.edits));
  const found = [];
  for (const step of new Set([...directRun.steps.keys(), ...gatewayRun.steps.keys()])) {
    const context = { ...scenario, step, directRun, gatewayRun };
    const left = remaining(context, edits);
    for (const edit of edits.filter((edit) => !needed.has(edit))) {
      if (remaining(context, edits.filter((other) => other !== edit)).length > left.length) needed.add(edit);
    }
    found.push(...left.map((part) => `${step.slice(0, 100)}: ${part.path}\n    direct:  ${show(part.direct)}\n    gateway: ${show(part.gateway)}`));
  }
  return found;
}

export function unneeded(exceptions, needed) {
  return exceptions.flatMap(({ name, edits }) => Object.keys(edits).filter((key) => !needed.has(edits[key])).map((key) => `${name}: ${key}`));
}
