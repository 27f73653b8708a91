import { charts } from './chart.js';
import { h } from './dom.js';
import { bytes, capital, count, rate, span, visible, when } from './format.js';
import { messages } from './messages.js';
import { badge, card, empty, facts, figure, heading, linkTo, problem, table } from './parts.js';
import { goesTo, holds } from './site.js';
import { state } from './state.js';

const kindOf = q => q.usage === 'transmission' ? 'transmission' : q.type === 'kernel' ? 'System V' : q.type;
const oldest = q => q.depth > 0 && q.type === 'local' ? span(q.oldest_age_seconds) : '–';
const rateOrDash = n => n ? rate(n) : '–';

const badges = q => [
  q.trouble && badge('bad', capital(q.trouble)), q.inhibit_put && badge('busy', 'Puts inhibited'), q.inhibit_get && badge('busy', 'Gets inhibited'),
  q.delayed > 0 && badge('idle', `${count(q.delayed)} delayed`),
  q.copies_skipped > 0 && badge('busy', `${count(q.copies_skipped)} not copied`),
];

export const queueList = () => [
  heading('Queues', h('small', count(state.site.queues.length))),
  table('queues', state.site.queues, [
    { title: 'Name', cell: q => [h('a', { href: linkTo('queues', q.name) }, q.name), ' ', badges(q), h('small', kindOf(q), goesTo(q) && ` → ${goesTo(q)}`)] },
    { title: 'Depth', class: 'number', by: q => q.depth, cell: q => holds(q) ? count(q.depth) : '–' },
    { title: 'Oldest', class: 'number', by: q => q.oldest_age_seconds, cell: oldest },
    { title: 'Consumers', class: 'extra', by: q => q.consumers, cell: q => holds(q) ? count(q.consumers) : '–' },
    { title: 'Put', class: 'extra', by: q => q.putRate, cell: q => rateOrDash(q.putRate) },
    { title: 'Got', class: 'extra', by: q => q.getRate, cell: q => rateOrDash(q.getRate) },
  ]),
];

export function queuePage(name) {
  if (!state.site) return [heading(name, h('a', { href: '#/' }, 'All your queues')), messages(name)]; // a user may browse it without seeing the site
  const q = state.site.queue.get(name);
  if (!q) return [heading(name), empty('There is no such queue.')];
  return [
    heading(name, badge('idle', capital(kindOf(q))), badges(q)),
    q.description && h('p.lead', visible(q.description)),
    q.kernel?.problem && problem(q.kernel.problem),
    holds(q) && [
      h('div.figures',
        figure('Depth', count(q.depth), { tone: q.trouble && 'bad' }), figure('Oldest', oldest(q)),
        figure('Held', count(q.held)), figure('Expired', count(q.expired)),
        figure('Consumers', count(q.consumers)), figure('Producers', count(q.producers)),
        q.delayed > 0 && figure('Delayed', count(q.delayed)),
        q.superseded > 0 && figure('Superseded', count(q.superseded)),
        q.duplicates > 0 && figure('Duplicates', count(q.duplicates)),
        q.copies_skipped > 0 && figure('Copies skipped', count(q.copies_skipped), { tone: 'bad' })),
      charts(`queue ${name}`, 'Depth', ['Put', 'Got']),
      messages(name),
    ],
    card('Definition', facts([
      ['Goes to', goesTo(q)], ['Persistent', q.persistent ? 'by default' : 'only if asked'],
      ['Most messages', holds(q) && (q.max_depth < 0 ? 'no limit' : count(q.max_depth))], ['Longest message', holds(q) && bytes(q.max_length)],
      ['Most in all', q.max_bytes && bytes(q.max_bytes)], ['Waiting for room', q.waiting_for_room],
      ['Warns at depth', q.warn_depth], ['Warns at age', q.warn_age], ['Backout threshold', q.backout_threshold], ['Backout queue', q.backout_queue],
      ['Retries after', q.retry_delay?.join(', ')], ['Copies to', q.copy_to],
      ['If it cannot copy', q.copy_to && (q.copy_if_full === 'skip' ? 'skips the copy' : 'refuses the put')],
      ['Default priority', q.default_priority], ['Order', q.fifo && 'of arrival, whatever the priority'],
      ['Most consumers', q.one_consumer && 1],
      ['Non-persistent messages', q.keep_non_persistent && 'kept through an orderly stop'],
      ['Kernel key', q.kernel?.key], ['Waiting to be fed', q.kernel?.waiting],
      ['Last put', when(q.last_put)], ['Last get', when(q.last_get)], ['Source', q.source],
    ])),
  ];
}

export function deadLetters() {
  const name = state.site.manager.dead_letter_queue;
  if (!name) return [heading('Dead letters'), empty('This manager has no dead-letter queue, so a message that cannot be delivered pauses its channel.')];
  return [
    heading('Dead letters', h('small', count(state.site.deadLetters))),
    h('p.lead', 'These could not be delivered, and are kept on ', h('a', { href: linkTo('queues', name) }, name), '. Mend the cause, and then replay them to where they were going.'),
    messages(name),
  ];
}
