// Subscriptions and retained topics. There may be 100,000 of each, so the manager is asked for only a few,
// and only while their page is shown.

import * as api from './api.js';
import { attention } from './attention.js';
import { h, onSubmit } from './dom.js';
import { bytes, capital, count, span, visible, when } from './format.js';
import { messages } from './messages.js';
import { badge, card, empty, facts, figure, heading, linkTo, problem, table } from './parts.js';
import { refresh, state } from './state.js';

const mostRead = 500;

const addressOf = name => `subscription=${name}`;

const troubleNames = new Map([
  ['subscription_full', 'refusing'], ['subscription_dropping', 'dropping'], ['subscription_unread', 'unread'],
]);
export const subscriptionTroubles = site => site.troubles.filter(item => troubleNames.has(item.code));
const troublesOf = name => state.site.troubles.filter(item => item.object === `subscription ${name}`);

function readList(path, parameter) {
  const { asked = '' } = state.view, query = new URLSearchParams({ limit: mostRead });
  if (asked) query.set(parameter, asked);
  return api.get(`${path}?${query}`);
}

// A refusal of what the user asked for belongs on the page. Any other failure is the whole reading's.
function outcomeOf(request) {
  return request.then(found => ({ found }), error => {
    if (error.status !== 400 && error.status !== 404) throw error;
    return { error };
  });
}

export const readSubscriptions = name =>
  outcomeOf(name ? api.get(api.pathOf('subscriptions', name)) : readList('subscriptions', 'search'));
export const readRetained = () => outcomeOf(readList('topics', 'pattern'));

function askForm(hint, verb) {
  const ask = ({ asked }) => {
    Object.assign(state.view, { asked, first: 0 });
    refresh();
  };
  return h('form.ask', { onsubmit: onSubmit(ask) },
    h('input', { name: 'asked', placeholder: hint, 'aria-label': hint, autocapitalize: 'off', spellcheck: 'false' }),
    h('button.primary', verb));
}

function whenRead(draw) {
  const { own } = state.view;
  if (!own) return empty('Reading…');
  return own.error ? problem(own.error.message) : draw(own.found);
}

const kindOf = s => s.source === 'temporary' || s.source === 'kept' ? s.source : 'durable';
const oldest = s => s.depth > 0 ? span(s.oldest_age_seconds) : '–';
const ifItHolds = (s, n) => s.to ? '–' : count(n);
const badges = name => troublesOf(name).map(item =>
  badge(item.severity === 'critical' ? 'bad' : 'busy', capital(troubleNames.get(item.code) ?? item.severity)));

const columns = [
  {
    title: 'Name',
    cell: s => [
      h('a', { href: linkTo('subscriptions', s.name) }, visible(s.name)), ' ', badges(s.name),
      h('small', `${kindOf(s)} · ${visible(s.topic)}`, s.to && ` → ${s.to}`),
    ],
  },
  { title: 'Depth', class: 'number', by: s => s.depth, cell: s => ifItHolds(s, s.depth) },
  { title: 'Oldest', class: 'number', by: s => s.oldest_age_seconds, cell: oldest },
  { title: 'Consumers', class: 'extra', by: s => s.consumers, cell: s => ifItHolds(s, s.consumers) },
  { title: 'Matched', class: 'extra', by: s => s.matched, cell: s => count(s.matched) },
  { title: 'Dropped', class: 'extra', by: s => s.dropped, cell: s => count(s.dropped) },
];

export function subscriptionList() {
  const { subscriptions = 0, published = 0, unheard = 0, dropped = 0 } = state.site.status.topics ?? {};
  const troubled = new Set(subscriptionTroubles(state.site).map(item => item.object));
  const marked = s => ({ ...s, trouble: troubled.has(`subscription ${s.name}`) });
  return [
    heading('Subscriptions', h('small', count(subscriptions))),
    h('div.figures', figure('Published', count(published)), figure('Taken by nobody', count(unheard)),
      figure('Dropped', count(dropped))),
    (subscriptions > mostRead || state.view.asked) && askForm('Part of a name or a pattern', 'Find among all'),
    whenRead(found => [
      found.length === mostRead && subscriptions > mostRead && h('p.cut', `These are the deepest ${mostRead}.`),
      table('subscriptions', found.map(marked), columns, s => `${s.name} ${s.topic}`),
    ]),
  ];
}

export const subscriptionPage = name => [
  heading(visible(name), badges(name)),
  whenRead(s => [
    s.description && h('p.lead', visible(s.description)),
    attention(troublesOf(name)),
    h('div.figures',
      !s.to && [
        figure('Depth', count(s.depth)), figure('Oldest', oldest(s)), figure('Held', count(s.held)),
        figure('Consumers', count(s.consumers)),
      ],
      figure('Matched', count(s.matched)), figure('Dropped', count(s.dropped), { tone: s.dropped > 0 && 'bad' }),
      s.superseded > 0 && figure('Superseded', count(s.superseded)),
      s.expired > 0 && figure('Expired', count(s.expired))),
    !s.to && messages(addressOf(name)),
    card('Definition', facts([
      ['Kind', kindOf(s)], ['Pattern', visible(s.topic)], ['Selector', visible(s.where ?? '')], ['Goes to', s.to],
      ['User', visible(s.user ?? '')], ['Most messages', s.max_depth > 0 && count(s.max_depth)],
      ['Most in all', s.max_bytes && bytes(s.max_bytes)], ['Longest wait', s.max_age],
      ['If full', s.if_full ?? 'refuse'], ['Warns at age', s.warn_age], ['Backout threshold', s.backout_threshold],
      ['Holds', !s.to && bytes(s.bytes)], ['Last get', when(s.last_get)], ['Source', s.source],
    ])),
  ]),
];

export function retainedList() {
  const all = state.site.status.topics?.retained ?? 0;
  return [
    heading('Retained', h('small', count(all))),
    h('p.lead', 'Each of these topics keeps its latest message for whoever subscribes later.'),
    askForm('A pattern, such as prices/#', 'Match'),
    whenRead(found => [
      found.length === mostRead && all > mostRead && h('p.cut', `These are the first ${mostRead}.`),
      table('topics', found.map(r => ({ ...r, name: r.topic })), [
        { title: 'Topic', cell: r => visible(r.topic) },
        { title: 'Size', class: 'number', by: r => r.bytes, cell: r => bytes(r.bytes) },
        { title: 'Age', class: 'number', by: r => r.age_seconds, cell: r => span(r.age_seconds) },
      ]),
    ]),
  ];
}
