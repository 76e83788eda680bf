// Every server loads this first, with node --import. It records what the server
// receives, makes two runs repeat each other, and keeps the server on loopback.
import crypto from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { Socket } from 'node:net';

export function record(message) {
  appendFileSync(process.env.TAP_FILE, JSON.stringify(message) + '\n');
}

// A listener of our own would start the stream before the server reads it.
const emit = process.stdin.emit;
process.stdin.emit = function (event, chunk) {
  if (event === 'data') appendFileSync(process.env.TAP_FILE, chunk);
  if (event === 'end') process.exit(); // else a timer would make the client wait
  return emit.apply(this, arguments);
};

process.env = Object.fromEntries(Object.entries(process.env).sort()); // one server prints it
Math.random = () => 0.5;
Date.prototype.toLocaleTimeString = () => 'noon';
crypto.randomUUID = () => '00000000-0000-4000-8000-000000000000';
syncBuiltinESMExports();

const connect = Socket.prototype.connect;
Socket.prototype.connect = function (...args) {
  const [{ host }] = args.flat();
  if (host !== '127.0.0.1') throw new Error(`a server under test may not connect to ${host}`);
  return connect.apply(this, args);
};
