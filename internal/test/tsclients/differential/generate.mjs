// Makes arguments from a tool's input schema. One seed always gives the same ones.
import { createHash } from 'node:crypto';

import { AjvJsonSchemaValidator } from '@modelcontextprotocol/client/validators/ajv';

const strings = ['plain', 'two words', '', 'Zoë 日本語 🙂', 'e\u0301', '<a href="x">&amp;</a>', 'line\r\nbreak\ttab', 'back\\slash', '\u2028\u007f', '%41+b', '007', 'null', '{"a": 1}', 'slash/'];
const integers = [0, 1, 2, 3, 10, -1, 2 ** 31, Number.MAX_SAFE_INTEGER];
const fractions = [0.1, -2.5, 1e-7, 1 / 3];
const formats = {
  uuid: '123e4567-e89b-42d3-a456-426614174000',
  date: '2024-02-29',
  'date-time': '2024-02-29T12:00:00Z',
  email: 'someone@example.test',
  uri: 'data:text/plain,hello',
  json: '{"a": 1}',
};
const maxDepth = 5; // below it only what is required is made, so that recursive schemas end

class Generator {
  #draws = 0;

  constructor(root, seed) {
    this.root = root;
    this.seed = seed;
  }

  pick(choices) {
    const hash = createHash('sha256').update(`${this.seed} ${this.#draws++}`).digest();
    return choices[hash.readUInt32BE() % choices.length];
  }

  value(schema, depth) {
    if (schema.$ref) return this.value(schema.$ref.split('/').slice(1).reduce((parent, key) => parent[key], this.root), depth);
    if ('const' in schema) return schema.const;
    if (schema.enum) return this.pick(schema.enum);
    const alternatives = schema.anyOf ?? schema.oneOf;
    if (alternatives) return this.value(this.pick(alternatives), depth);

    switch (this.pick([schema.type ?? (schema.properties ? 'object' : ['string', 'number', 'boolean', 'null'])].flat())) {
      case 'object':
        return this.object(schema, depth + 1);
      case 'array':
        return this.array(schema, depth + 1);
      case 'string':
        return formats[schema.format] ?? this.pick(strings).padEnd(schema.minLength ?? 0, 'x');
      case 'integer':
        return this.number(schema, integers);
      case 'number':
        return this.number(schema, [...integers, ...fractions]);
      case 'boolean':
        return this.pick([true, false]);
      default:
        return null;
    }
  }

  number({ minimum = -Infinity, maximum = Infinity }, choices) {
    return Math.min(Math.max(this.pick(choices), minimum), maximum);
  }

  array({ items = {}, minItems = 0, maxItems = Infinity }, depth) {
    const wanted = depth > maxDepth ? 0 : this.pick([0, 1, 2, 2]);
    return Array.from({ length: Math.min(Math.max(wanted, minItems), maxItems) }, () => this.value(items, depth));
  }

  object({ properties, required = [], additionalProperties = true }, depth) {
    const object = {};
    for (const [key, schema] of Object.entries(properties ?? {})) {
      if (required.includes(key) || (depth <= maxDepth && this.pick([true, true, false]))) object[key] = this.value(schema, depth);
    }
    if (!properties && additionalProperties && depth <= maxDepth) object[this.pick(strings)] = this.value(Object(additionalProperties), depth);
    return object;
  }
}

const validators = new AjvJsonSchemaValidator();

// validArguments returns up to count different ones. A validator has the last word, as the generator knows only common keywords.
export function validArguments(schema, seed, count) {
  const generator = new Generator(schema, seed);
  const validate = validators.getValidator(schema);
  const found = new Map();
  for (let attempt = 0; attempt < 20 * count && found.size < count; attempt++) {
    const input = generator.value(schema, 0);
    if (validate(input).valid) found.set(JSON.stringify(input), input);
  }
  if (found.size === 0) throw new Error(`found no valid arguments for ${seed}`);
  return [...found.values()];
}
