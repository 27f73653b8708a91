// Drives rhea by the commands that driver_test.go describes.
'use strict';
const assert = require('node:assert');
const {EventEmitter, once} = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const rhea = require('rhea');

const {types, message: sections} = rhea;
const id = Buffer.from('00112233445566778899aabbccddeeff', 'hex');

const simple = {
  null: null, true: true, false: false, boolean: types.Boolean(1),
  ubyte: types.Ubyte(255), ushort: types.Ushort(65535), uint: types.Uint(2 ** 32 - 1),
  ulong: types.Ulong(Buffer.alloc(8, 0xff)), uint0: types.Uint0(), ulong0: types.Ulong0(),
  smalluint: types.SmallUint(7), smallulong: types.SmallUlong(7), wideuint: types.Uint(7),
  byte: types.Byte(-128), short: types.Short(-32768), int: types.Int(-(2 ** 31)), long: types.Long(-(2 ** 40)),
  smallint: types.SmallInt(-7), smalllong: types.SmallLong(-7), float: types.Float(1.5), double: 0.1,
  decimal32: types.Decimal32(id.subarray(0, 4)), decimal64: types.Decimal64(id.subarray(0, 8)),
  decimal128: types.Decimal128(id), char: types.CharUTF32(0x1f6a2), timestamp: new Date(1700000000123),
  uuid: types.Uuid(id), binary: Buffer.from([0, 255]), widebinary: types.Vbin32(id),
  string: 'é\u{1f6a2}', empty: '', widestring: types.Str32('s'),
  symbol: types.Sym8('sym'), widesymbol: types.Sym32('s'),
};

// It is a function because rhea marks a value that it has described.
const every = () => ({
  ...simple,
  list: [1, 'two', [null], []],
  map: {a: {b: 1}},
  array: types.wrap_array([1, 2, 3], types.Int.typecode),
  described: types.wrap_described([1.5, 2.5], 'example:point'),
});

// Each has an id, so that every type of id is tried, and a body.
const samples = {
  'text': () => ['id', 'héllo'],
  'binary': () => [types.wrap_binary(id), Buffer.from([0, 255])],
  'number': () => [7, types.Short(7)],
  'map': () => [id, every()],
  'list': () => ['id', Object.values(every())],
  'null': () => [undefined, null],
  'data': () => ['id', sections.data_section(Buffer.from([0, 255]))],
  'several-data': () => ['id', sections.data_sections([Buffer.from('one'), Buffer.alloc(0), Buffer.from('three')])],
  'sequences': () => ['id', sections.sequence_sections([Object.values(every()), ['more']])],
  'long-data': () => ['id', sections.data_section(Buffer.alloc(5e6, id.subarray(3)))],
  'long-text': () => ['id', 'élan, '.repeat(720000)],
};

function sample(name) {
  const [messageID, body] = samples[name]();
  return {
    durable: true, priority: 7,
    message_annotations: Object.fromEntries(Object.entries(every()).map(([key, value]) => ['x-opt-' + key, value])),
    message_id: messageID, user_id: Buffer.from('app'), to: 'ORDERS', subject: 'subject', reply_to: 'REPLIES@SHOP',
    correlation_id: messageID, content_type: 'application/x-sample', content_encoding: 'identity',
    absolute_expiry_time: new Date(4102444800000), creation_time: new Date(1700000000123),
    group_id: 'group', group_sequence: 3, reply_to_group_id: 'replies',
    application_properties: simple,
    body,
    footer: {'x-opt-digest': Buffer.from([1, 2])}, // which rhea writes before the body
  };
}

// lasting leaves out the fields of the header that a manager sets.
function lasting({ttl, first_acquirer, delivery_count, ...rest}) {
  return rest;
}

function connect({address, mechanism, user, password, ca, certificate, idle}) {
  const [host, port] = address.split(':');
  const options = {host, port, reconnect: false, tcp_no_delay: true, idle_time_out: idle / 2 || undefined};
  if (mechanism) {
    options.sasl_mechanisms = rhea.sasl.client_mechanisms();
    options.sasl_mechanisms['enable_' + mechanism.toLowerCase()](user, password);
  }
  if (ca) {
    Object.assign(options, {transport: 'tls', servername: '', ca: fs.readFileSync(ca)});
  }
  if (certificate) {
    Object.assign(options, {cert: fs.readFileSync(certificate), key: fs.readFileSync(certificate)});
  }
  return rhea.connect(options);
}

const connection = connect(JSON.parse(process.argv[2]));
const changes = new EventEmitter();
const arrived = [];
const unsettled = [];
let sender, receiver, failure, drained;

rhea.on('message', (context) => arrived.push(context));
rhea.on('receiver_drained', () => drained = true);
rhea.on('connection_error', (context) => failure ??= context.error);
rhea.on('disconnected', () => failure ??= connection.error ?? {condition: 'disconnected'});
for (const event of ['connection_open', 'connection_close', 'connection_error', 'disconnected', 'sender_open',
  'sender_close', 'receiver_open', 'receiver_close', 'receiver_drained', 'sendable', 'settled', 'message']) {
  rhea.on(event, () => changes.emit('change'));
}

async function until(done, link) {
  while (!done()) {
    if (link?.error || failure) {
      throw link?.error ?? failure;
    }
    await once(changes, 'change');
  }
}

async function send(message) {
  await until(() => sender.sendable(), sender);
  const delivery = sender.send(message);
  if (delivery.settled) {
    return 'sent';
  }
  await until(() => delivery.remote_settled, sender);
  const state = delivery.remote_state;
  return state.error ? 'rejected ' + state.error.condition : state.constructor.composite_type;
}

async function receive() {
  await until(() => arrived.length > 0, receiver);
  const {message, delivery} = arrived.shift();
  if (receiver.options.snd_settle_mode === 1) {
    assert(delivery.remote_settled);
    delivery.update(true); // or rhea keeps it, and its session's window closes
  } else {
    unsettled.push(delivery);
  }
  return message;
}

const outcomes = {
  accepted: (delivery) => delivery.accept(),
  released: (delivery) => delivery.release(),
  rejected: (delivery) => delivery.reject({condition: 'example:unwanted', description: 'not today'}),
  modified: (delivery) => delivery.modified({}),
  failed: (delivery) => delivery.modified({delivery_failed: true}),
  undeliverable: (delivery) => delivery.modified({delivery_failed: true, undeliverable_here: true}),
};

const commands = {
  async 'connect'() {
    await until(() => connection.is_open());
  },
  async 'sender'(address, mode) {
    sender = connection.open_sender({target: address, snd_settle_mode: mode === 'settled' ? 1 : undefined});
    await until(() => sender.target?.address, sender);
  },
  async 'receiver'(address, mode) {
    receiver = connection.open_receiver({
      source: address === 'dynamic' ? {dynamic: true} : address,
      snd_settle_mode: mode === 'settled' ? 1 : undefined,
      rcv_settle_mode: mode === 'second' ? 1 : undefined,
      credit_window: 0,
      autoaccept: false,
    });
    await until(() => receiver.source?.address, receiver);
    return receiver.source.address;
  },
  'send': (body, replyTo) => send({body, durable: true, reply_to: replyTo}),
  'send-sample': (name) => send(sample(name)),
  'credit': (count) => receiver.add_credit(Number(count)),
  async 'drain'() {
    drained = false;
    receiver.drain_credit();
    await until(() => drained, receiver);
    receiver.drain = false;
  },
  async 'receive'() {
    const message = await receive();
    return `${message.body} ${message.delivery_count ?? 0} ${message.reply_to ?? ''}`.trim();
  },
  async 'receive-sample'(name) {
    const message = await receive();
    await commands.settle('accepted');
    assert.deepStrictEqual(lasting(message), lasting(sections.decode(sections.encode(sample(name)))));
    return 'same';
  },
  async 'settle'(outcome) {
    const delivery = unsettled.shift();
    outcomes[outcome](delivery);
    await until(() => delivery.settled, receiver);
  },
  async 'close'() {
    connection.close();
    await until(() => connection.is_closed());
    if (connection.error) {
      throw connection.error;
    }
  },
};

async function answer(line) {
  const [verb, ...args] = line.trim().split(' ');
  try {
    console.log(await commands[verb](...args) ?? 'ok');
  } catch (error) {
    if (!error.condition) {
      throw error;
    }
    console.log('error ' + error.condition);
  }
}

async function main() {
  await answer('connect');
  for await (const line of readline.createInterface({input: process.stdin})) {
    await answer(line);
  }
  process.exit();
}

main();
