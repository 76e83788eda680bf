import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { begin, callAndWait, callStep, generatedCalls, installed, listResources, readSteps } from './common.mjs';

const graph = 'memory://knowledge-graph';
const store = (site) => join(site.data, 'memory.jsonl');

export const memory = {
  name: 'memory',
  transport: 'stdio',
  launch: (site) => ({ args: [installed('@modelcontextprotocol/server-memory/dist/index.js')], env: { MEMORY_FILE_PATH: store(site) } }),

  async all(run) {
    await begin(run);
    await listResources(run);
    const entities = ['Oslo', 'Zürich'].map((name) => ({ name, entityType: 'city', observations: ['has a lake'] }));
    await callStep(run, 'create_entities', { entities });
    await callStep(run, 'create_relations', { relations: [{ from: 'Oslo', to: 'Zürich', relationType: 'is north of' }] });
    await callStep(run, 'add_observations', { observations: [{ entityName: 'Oslo', contents: ['<cold> & "dark"'] }] });
    await callStep(run, 'search_nodes', { query: 'lake' });
    await callStep(run, 'open_nodes', { names: ['Zürich'] });
    await generatedCalls(run);
    await readSteps(run, [graph, 'memory://nothing']);
    let unsubscribe;
    await run.step('an update', async () => {
      unsubscribe = await run.subscribe(graph);
      return callAndWait(run, 'delete_entities', { entityNames: ['Oslo'] }, 'notifications/resources/updated');
    });
    await run.step('no more updates', async () => {
      await unsubscribe();
      await run.until('server', 'resources/unsubscribe');
      return run.call('delete_entities', { entityNames: ['Zürich'] });
    });
    await run.step('the store afterwards', () => readFileSync(store(run.site), 'utf8'));
  },
};
