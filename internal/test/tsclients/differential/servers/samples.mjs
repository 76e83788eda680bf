// What the servers on both SDKs offer.
import { z } from 'zod';

// The order of an object's keys means nothing, so it must not show in a text.
const sortKeys = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value);

export const text = (value) => ({ content: [{ type: 'text', text: JSON.stringify(value, sortKeys) }] });

export const order = z.object({
  customer: z.string(),
  priority: z.enum(['low', 'high']).default('low'),
  note: z.string().nullable().optional(),
  lines: z.array(z.object({ item: z.string(), count: z.number().int().min(1), price: z.number() })),
  delivery: z.object({ express: z.boolean().default(false), day: z.iso.date().optional() }).optional(),
  payment: z.union([z.literal('cash'), z.object({ account: z.uuid() })]).optional(),
  labels: z.record(z.string(), z.string()).optional(),
});

const icons = [{ src: 'data:image/png;base64,AAAA', mimeType: 'image/png', sizes: ['16x16'], theme: 'dark' }];

export const described = {
  title: 'Every <kind> & more',
  description: 'Returns each kind of content.',
  annotations: { readOnlyHint: false, destructiveHint: false, idempotentHint: false, openWorldHint: false },
  icons,
  _meta: { 'example.test/ui': { resourceUri: 'notes://folder' } },
};

export const everyKind = {
  content: [
    { type: 'text', text: '', annotations: { audience: ['user'], priority: 0, lastModified: '2025-01-02T03:04:05Z' } },
    { type: 'image', data: 'AAEC', mimeType: 'image/png', _meta: { 'example.test/width': 1 } },
    { type: 'audio', data: 'AAECAw==', mimeType: 'audio/wav' },
    { type: 'resource_link', uri: 'notes://folder', name: 'folder', size: 0, icons },
    { type: 'resource', resource: { uri: 'notes://folder/empty', text: '' } },
    { type: 'resource', resource: { uri: 'notes://folder/bytes', blob: '' } },
  ],
  isError: false,
  _meta: { 'example.test/cost': 0.1 },
};

export const form = {
  message: 'Who is it for?',
  requestedSchema: {
    type: 'object',
    properties: {
      name: { type: 'string', title: 'Name', minLength: 1 },
      age: { type: 'integer', minimum: 0, default: 30 },
      size: { type: 'string', oneOf: [{ const: 's', title: 'Small' }, { const: 'l', title: 'Large' }] },
    },
    required: ['name'],
  },
};

export const link = { message: 'Sign in first.', url: 'http://127.0.0.1/sign-in?a=1&b=2' };

export const sampling = {
  messages: [{ role: 'user', content: { type: 'text', text: 'Is it raining?' } }],
  maxTokens: 50,
  temperature: 0,
  systemPrompt: 'Be brief.',
  stopSequences: ['END'],
  modelPreferences: { hints: [{ name: 'small' }], costPriority: 0, speedPriority: 1 },
  metadata: { purpose: 'test' },
};

export const samplingWithTools = {
  ...sampling,
  tools: [{ name: 'weather', inputSchema: { type: 'object', properties: { city: { type: 'string' } } } }],
  toolChoice: { mode: 'required' },
};

export const logs = [
  { level: 'debug', data: 'Starting.' },
  { level: 'error', logger: 'disk', data: { free: 0, devices: ['a', null] } },
];

export const cities = (start) => ['Oslo', 'Osaka', 'Lima'].filter((city) => city.startsWith(start));
export const note = (uri) => ({ contents: [{ uri: uri.href, mimeType: 'text/plain', text: `The note at ${uri.href}` }] });
export const trip = ({ city }) => ({ description: 'A trip', messages: [{ role: 'user', content: { type: 'text', text: `Plan a day in ${city}.` } }] });
