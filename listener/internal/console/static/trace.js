// What became of a message. A trace asks other sites, so it is made only when the user asks.

import * as api from './api.js';
import { h, onSubmit } from './dom.js';
import { capital, count, prose, visible } from './format.js';
import { badge, empty, heading, linkTo, pager, problem } from './parts.js';
import { redraw, setView, state } from './state.js';

const moment = new Intl.DateTimeFormat([], {
  year: 'numeric', month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3,
});
const tones = new Map([['delivered', 'good'], ['dead-lettered', 'bad'], ['expired', 'bad'], ['waiting', 'busy'], ['in doubt', 'busy']]);

async function load(id) {
  const { view } = state, turn = view.turn = Symbol();
  view.trace = null;
  const trace = await api.get(`trace?${new URLSearchParams({ id })}`).then(events => ({ events }), error => ({ error }));
  if (view.turn === turn) view.trace = trace;
  redraw();
}

export function tracePage(id) {
  if (id && !state.view.turn) load(id);
  const ask = ({ typed }) => {
    // Spaces around a pasted id are a slip, but those around a key are part of it.
    const wanted = /^\s*[\da-f]{48}\s*$/i.test(typed) ? typed.trim() : typed;
    if (wanted === id) load(id);
    else location.hash = linkTo('trace', wanted);
    redraw();
  };
  const hint = 'A message’s id, key or correlation id';
  return [
    heading('Trace'),
    h('p.lead', 'See where a message is and what became of it, here and where it went.'),
    h('form.ask', { onsubmit: onSubmit(ask) },
      h('input', { name: 'typed', value: id, required: true, placeholder: hint, 'aria-label': hint, autocapitalize: 'off', spellcheck: 'false' }),
      h('button.primary', 'Trace')),
    id && outcome(state.view.trace),
  ];
}

function outcome(trace) {
  if (!trace) return empty('Tracing…');
  if (trace.error) return problem(trace.error.message);
  return [...Map.groupBy(trace.events, e => e.id)].map(([id, events]) => story(id, events));
}

// A message for more targets than toldInFull has one row for each, with those that lack it first.
const toldInFull = 5, rowsShown = 50;
const outcomes = new Map([
  ['missed', ['bad', 'missed it']], ['pending', ['busy', 'yet to get it']], ['unknown', ['idle', 'not known']],
  ['confirmed', ['good', 'confirmed it, and could not say more']], ['reached', ['good', 'reached']],
]);

function story(id, events) {
  const ends = Map.groupBy(events.filter(e => outcomes.has(e.outcome)), e => e.outcome);
  const inOrder = [...outcomes.keys()].flatMap(name => ends.get(name) ?? []);
  const brief = inOrder.length > toldInFull;
  const rows = brief ? [events[0], ...events.filter(e => e.event === 'omitted'), ...inOrder] : events;
  const key = `first of ${id}`, size = brief ? rowsShown : rows.length;
  const first = state.view[key] < rows.length ? state.view[key] : 0, shown = rows.slice(first, first + size);
  const tally = ([name, [tone, words]]) => ends.has(name) && [badge(tone, `${count(ends.get(name).length)} ${words}`), ' '];
  return h('section.card.trace', { 'data-key': id },
    h('h2', 'Message ', h('code', id)),
    ends.size > 0 && h('p.outcomes', [...outcomes].map(tally)),
    h('table', h('thead', h('tr', h('th', 'When'), h('th', 'Site'), h('th', 'Event'))), h('tbody', shown.map(row))),
    pager(first, shown.length, first + size < rows.length, to => setView({ [key]: to }), size, rows.length));
}

const row = e => h('tr',
  h('td', e.time ? moment.format(new Date(e.time)) : 'now'),
  h('td', visible(e.site)),
  h('td', badge(tones.get(e.event) ?? 'idle', visible(capital(e.event))), ' ', visible(describe(e)),
    e.text && h('small', e.reason > 0 && `Reason ${e.reason}. `, prose(e.text))));

function describe(e) {
  const feeder = !e.queue?.startsWith('subscription=') && e.subscription;
  const phrases = [...particulars(e), ['on topic', e.topic], ['for', e.destination], ['by subscription', feeder]];
  return phrases.filter(([, value]) => value).map(phrase => phrase.join(' ')).join(' ');
}

function particulars({ event, partner, queue: address, who }) {
  const queue = address?.replace(/^subscription=/, 'subscription ');
  if (event === 'retained') return [['for', 'later subscriptions']];
  if (event === 'crossed' || event === 'sent') return [['to', partner]];
  if (event === 'delivered') return [['from', queue], ['to', who]];
  if (event === 'received' || event === 'dead-lettered') return [['from', partner], ['on', queue]];
  return [['by', who], ['on', queue]];
}
