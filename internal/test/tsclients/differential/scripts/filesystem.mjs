import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

import { begin, callStep, generatedCalls, installed } from './common.mjs';

// A file's times differ from run to run, so get_file_info looks at a folder that outlasts both.
const lasting = (site) => join(site.dir, 'lasting');

export const filesystem = {
  name: 'filesystem',
  transport: 'stdio',

  launch(site) {
    mkdirSync(join(lasting(site), 'unread'), { recursive: true });
    writeFileSync(join(site.data, 'notes.md'), '\ufeffone\r\ntwo <&>\nthree 🙂\n');
    writeFileSync(join(site.data, 'dot.png'), Buffer.from([0x89, 0x50, 0x4e, 0x47, 0, 0xff]));
    writeFileSync(join(site.data, 'large.txt'), 'A line of a large file.\n'.repeat(20_000));
    return { args: [installed('@modelcontextprotocol/server-filesystem/dist/index.js'), site.data, lasting(site)] };
  },

  async all(run) {
    const { data } = run.site;
    const at = (path) => join(data, path);
    await begin(run);
    await callStep(run, 'list_allowed_directories');
    await callStep(run, 'read_file', { path: at('notes.md') });
    await callStep(run, 'read_text_file', { path: 'notes.md', tail: 2 });
    await callStep(run, 'read_text_file', { path: at('large.txt') });
    await callStep(run, 'read_text_file', { path: at('missing.md') });
    await callStep(run, 'read_media_file', { path: at('dot.png') });
    await callStep(run, 'read_multiple_files', { paths: [at('notes.md'), at('missing.md')] });
    await callStep(run, 'create_directory', { path: at('new folder/') });
    await callStep(run, 'write_file', { path: at('new folder/Zoë.txt'), content: 'a\u0000b\n' });
    await callStep(run, 'edit_file', { path: at('notes.md'), edits: [{ oldText: 'two', newText: '2' }] });
    await callStep(run, 'move_file', { source: at('dot.png'), destination: at('new folder/./dot.png') });
    await callStep(run, 'list_directory', { path: data });
    await callStep(run, 'list_directory_with_sizes', { path: at('new folder'), sortBy: 'size' });
    await callStep(run, 'directory_tree', { path: data });
    await callStep(run, 'search_files', { path: data, pattern: '**/*.png' });
    // Writing over the folder itself fails with a random name in the message.
    await generatedCalls(run, { fixed: { get_file_info: { path: join(lasting(run.site), 'unread') }, write_file: { path: 'written.txt' } } });
    await run.step('the files afterwards', () => {
      const entries = readdirSync(data, { recursive: true, withFileTypes: true });
      return entries.map((entry) => [entry.name, entry.isFile() && readFileSync(join(entry.parentPath, entry.name), 'base64')]).sort();
    });
  },

  // The server asks for roots as it starts, and takes them in place of its arguments.
  async roots(run) {
    run.roots = [{ uri: pathToFileURL(run.site.data).href, name: 'Data' }];
    await begin(run, () => {
      if (run.speaksNew) return run.until('server', 'answer');
      return run.waitFor('the server to take the roots', () => run.log.some((line) => line.includes('Updated allowed directories')));
    });
    await callStep(run, 'list_allowed_directories', {});
  },
};
