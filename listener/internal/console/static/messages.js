// Browsing a queue. A list that has messages holds still until the user asks for it again.

import * as api from './api.js';
import { h, onSubmit } from './dom.js';
import { bytes, count, hexDump, plural, prose, span, visible, when } from './format.js';
import { action, attempt, badge, confirm, empty, facts, linkTo, pager, problem } from './parts.js';
import { redraw, refresh, state } from './state.js';

const pageSize = 25, bodyBytes = 16 << 10, previewLength = 200;

const reasons = {
  2030: 'Too long', 2035: 'Not authorised', 2045: 'Wrong type of queue', 2048: 'Not persistent', 2051: 'Puts inhibited', 2053: 'Queue full',
  2085: 'Unknown queue', 2087: 'Unknown manager', 2362: 'Backed out', 9006: 'Too many hops', 9007: 'In doubt', 9012: 'Would loop', 9013: 'Has attachments',
};
const reasonName = code => reasons[code] ?? `Reason ${code}`;

// subscriptionIn gives the name of the subscription that is read at an address, if it is one's.
const subscriptionIn = queue => state.site && queue.match(/^subscription=(.+)/s)?.[1];

async function depthOf(queue) {
  const name = subscriptionIn(queue);
  if (name) return (await api.get(api.pathOf('subscriptions', name))).depth;
  return state.site?.queue.has(queue) ? (await api.get(api.pathOf('queues', queue))).depth : null;
}

// depthRead is that at the last reading.
const depthRead = queue => (subscriptionIn(queue) ? state.view.own?.found : state.site?.queue.get(queue))?.depth;

// read gives the page that begins at first or, if the queue no longer reaches so far, an earlier one.
async function read(queue, first, wanted) {
  const query = new URLSearchParams({ limit: pageSize + 1, skip: first, body_bytes: bodyBytes });
  if (wanted) query.set('search', wanted);
  const path = api.pathOf('queues', queue), readPage = () => api.getExactly(`${path}/messages?${query}`);
  // It is taken before the list, so that a change between the two is reported and not missed.
  const depth = await depthOf(queue);
  let list = await readPage();
  for (const earlier of [first - pageSize, 0]) {
    if (list.length > 0 || first === 0) break;
    first = Math.max(0, earlier);
    query.set('skip', first);
    list = await readPage();
  }
  const dead = !wanted && (queue === state.site?.manager.dead_letter_queue && list.length > 0 || list.some(m => m.dead_letter));
  const tally = dead ? await api.get(`${path}/causes`) : null;
  const movable = !subscriptionIn(queue) && (await api.get(api.pathOf('session/queues', queue))).move;
  return { first, list: list.slice(0, pageSize), more: list.length > pageSize, depth, tally, movable, time: Date.now() };
}

// load reads the messages that have an id, if one is wanted.
async function load(queue, first = 0, wanted = '') {
  const { view } = state, turn = view.turn = Symbol();
  view.reading = true;
  const page = await read(queue, first, wanted).catch(error => ({ first, list: [], error }));
  if (view.turn === turn) Object.assign(view, { page: { wanted, ...page }, reading: false });
  redraw();
}

// depthSince is the queue's depth, if a reading has been made since the page and we may know it.
const depthSince = (queue, page) => state.site?.began > page.time ? depthRead(queue) : undefined;

// show is load for whatever is in the search box. A new search begins at its first page.
function show(queue, first = 0) {
  const { typed = '', page } = state.view, wanted = typed.trim();
  return load(queue, wanted === page?.wanted ? first : 0, wanted);
}

export function messages(queue) {
  const { view } = state, { page } = view;
  if (!view.turn) show(queue);
  else if (!view.reading && !page.wanted && !page.error && page.list.length === 0 && state.readAt > page.time && depthRead(queue) !== 0) load(queue);
  const oninput = ({ target }) => {
    view.typed = target.value;
    if (!view.typed) show(queue);
  };
  const hint = 'Find by id or correlation id';
  return h('section.card.messages',
    h('div.toolbar', h('h2', page?.wanted ? 'Messages found' : 'Messages'), page?.time && h('small', `as at ${new Date(page.time).toLocaleTimeString()}`),
      h('form', { onsubmit: onSubmit(() => show(queue)) }, h('input', { type: 'search', value: view.typed, oninput, placeholder: hint, 'aria-label': hint })),
      action('Refresh', () => show(queue, page?.first)),
      page?.movable && page.tally?.causes.length > 0 && action('Replay all', () => replayAll(queue, {}, 'every dead letter'), { class: 'primary' })),
    !page ? empty('Reading…') : page.error ? problem(page.error.message) : [
      changed(queue, page),
      causes(queue, page),
      page.list.length === 0 ? empty(whyNone(queue, page)) : h('ol', page.list.map((m, i) => h('li', { 'data-key': m.id ?? i }, message(queue, m, page.movable)))),
      pager(page.first, page.list.length, page.more, first => show(queue, first), pageSize),
    ]);
}

function whyNone(queue, page) {
  if (page.wanted) return ['No message has the id or correlation id ', h('code', visible(page.wanted)), '.'];
  if (page.depth > 0) return `None of the ${plural(page.depth, 'message')} can be listed just now. One that is being put is listed once it is committed.`;
  return depthSince(queue, page) > 0 ? 'Reading…' : 'There are no messages.';
}

// changed explains why a list disagrees with the live figures above it.
function changed(queue, page) {
  const depth = depthSince(queue, page) ?? page.depth;
  return page.list.length > 0 && depth !== page.depth && h('p.changed', `The queue now has ${plural(depth, 'message')}. Refresh to bring this list up to date.`);
}

// causes groups the queue's dead letters by what went wrong, since one fix mends a group.
function causes(queue, { tally, movable }) {
  const row = ({ reason, destination, text, count: n }) => h('li', { 'data-key': `${reason} ${destination}` },
    h('div', badge('bad', reasonName(reason)), ' ', h('strong', `${tally.complete ? '' : 'at least '}${count(n)} for ${visible(destination)}`), h('small', prose(text))),
    movable && action('Replay these', () => replayAll(queue, { reason, destination }, `the dead letters for ${visible(destination)} with reason ${reason}`)));
  return tally?.causes.length > 0 && [
    h('ul.causes', tally.causes.map(row)),
    tally.others > 0 && h('p.cut', `Other causes account for ${plural(tally.others, 'more dead letter')}.`),
    !tally.complete && h('p.cut', `Only the first ${plural(tally.examined, 'message')} were counted.`),
  ];
}

const fromBase64 = text => Uint8Array.from(atob(text), c => c.charCodeAt(0));
const hex = data => [...data].map(b => b.toString(16).padStart(2, '0')).join(' ');

// binaryOf returns a body's bytes, unless it is text. A C struct can be valid UTF-8, but has NULs inside.
function binaryOf(m) {
  if (m.body_base64) return fromBase64(m.body_base64);
  return /\0[^]/.test(m.body) ? new TextEncoder().encode(m.body) : null;
}

// drawn spares each redraw the work on bodies, which do not change.
const drawn = new WeakMap();

function bodyOf(m) {
  if (!drawn.has(m)) {
    const binary = binaryOf(m), text = binary ? hexDump(binary) : visible(m.body ?? '');
    drawn.set(m, { binary, text, preview: binary ? hex(binary.subarray(0, previewLength / 4)) : text.slice(0, previewLength) });
  }
  return drawn.get(m);
}

function message(queue, m, movable) {
  const { binary, text, preview } = bodyOf(m), dead = m.dead_letter;
  return h('details.message',
    h('summary',
      h('span.preview', binary && badge('idle', 'Binary'), ' ', m.length ? h('bdi', preview) : h('em', 'empty')),
      dead && badge('bad', reasonName(dead.reason)),
      h('small', [when(m.put_time), bytes(m.length)].filter(Boolean).join(' · '))),
    dead && h('p.problem', `Reason ${dead.reason}, at ${when(dead.time)}. `, prose(dead.text)),
    m.length > 0 && h('pre', { class: binary && 'binary', tabindex: 0, role: 'group', 'aria-label': 'Body' }, text),
    m.truncated && h('p.cut', `This is the first ${bytes(bodyBytes)} of ${bytes(m.length)}.`),
    facts([
      ['Id', m.id], ['Topic', m.topic],
      ['Going to', m.destination], ['From', [m.user, m.origin].filter(Boolean).join(' at ')], ['Type', m.type], ['Priority', m.priority],
      ['Persistent', m.persistent ? 'yes' : 'no'],
      ['Correlation id', m.correl_id_base64 ? hex(fromBase64(m.correl_id_base64))
        : m.correl_id?.replace(/([^\0])\0+$/, '$1')], // which IBM MQ's programs pad
      ['Reply to', m.reply_to], ['Backouts', m.backouts || null], ['Redelivered', m.redelivered && 'yes'],
      ['Expires in', m.expiry_seconds && span(m.expiry_seconds)],
      ...Object.entries(m.properties ?? {}).map(([name, value]) => [`Property ${name}`, value || '(empty)']),
      ...(m.attachments ?? []).map(a => ['Attachment', `${a.name}, ${bytes(a.size)}`]),
    ].map(pair => pair.map(part => typeof part === 'string' ? visible(part) : part))),
    m.id && h('div.actions',
      movable && dead && action('Replay', () => move(queue, { id: m.id }), { class: 'primary' }),
      movable && action('Move to…', () => moveElsewhere(queue, m)),
      action('Save the body', () => attempt(`save ${m.id}`, () => save(queue, m))),
      state.site && h('a', { href: linkTo('trace', m.id) }, 'Trace')));
}

async function replayAll(queue, selection, what) {
  if (await confirm('Replay dead letters?', 'Replay', h('p', `This sends ${what} to where each was going. Any that are refused again stay here.`))) {
    await move(queue, selection);
  }
}

async function moveElsewhere(queue, m) {
  const fields = await confirm('Move this message', 'Move', h('label', 'To QUEUE or QUEUE@MANAGER', h('input', { name: 'to', required: true, autocapitalize: 'off', spellcheck: 'false' })));
  if (fields) await move(queue, { id: m.id, to: fields.to.trim() });
}

// move tells the outcome only once the list agrees with it.
function move(queue, order) {
  const { view } = state;
  return attempt(`move ${queue} ${JSON.stringify(order)}`, async tell => {
    const { moved, left, problem } = await api.post(`${api.pathOf('queues', queue)}/move`, order).finally(() => {
      refresh();
      return view === state.view && show(queue, order.id ? view.page.first : 0);
    });
    if (left > 0) tell('bad', `moved ${plural(moved, 'message')} and left ${count(left)}, starting with ${problem}`);
    else if (moved === 0) tell('bad', 'nothing was moved: it has gone already, or a program or a channel is holding it');
    else tell('good', `moved ${plural(moved, 'message')}`);
  });
}

async function save(queue, m) {
  const href = URL.createObjectURL(await api.getBytes(`${api.pathOf('queues', queue)}/messages/${m.id}/body`));
  h('a', { href, download: m.id }).click();
  URL.revokeObjectURL(href);
}
