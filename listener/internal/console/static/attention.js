// The things that need attention: their order, and how they are listed.

import { h } from './dom.js';
import { capital, count, plural, prose, since, visible } from './format.js';
import { badge, button, linkTo } from './parts.js';
import { setView, state } from './state.js';

const fewShown = 4, mostShown = 500;

const rank = item => !item ? 0 : item.severity === 'critical' ? 2 : 1;
const began = item => Date.parse(item?.since) || Number.MAX_SAFE_INTEGER; // one with no time goes last

// worseFirst puts critical before warning, and then the oldest first. Either item may be missing.
export const worseFirst = (a, b) => rank(b) - rank(a) || began(a) - began(b);

export const toneOfItem = item => item.severity === 'critical' ? 'bad' : 'busy';
export const severityBadge = item => badge(toneOfItem(item), capital(item.severity));

// attention lists items that are in order. Omitted counts those that the manager has left out.
export function attention(items, omitted = 0) {
  if (items.length === 0) return null;
  const { allTroubles } = state.view, total = items.length + omitted;
  const shown = items.slice(0, allTroubles ? mostShown : fewShown);
  const row = item => h('li', severityBadge(item), h('span', linked(item)), h('small', since(item.since)));
  return h('section.attention', { class: toneOfItem(items[0]) },
    h('h2', `${plural(total, 'thing')} ${total === 1 ? 'needs' : 'need'} attention`),
    h('ul', { tabindex: allTroubles && 0, class: allTroubles && 'long' }, shown.map(row)),
    items.length > fewShown && h('div.actions',
      button(allTroubles ? 'Show fewer' : 'Show more', () => setView({ allTroubles: !allTroubles })),
      total > shown.length && h('small', `${count(total - shown.length)} more are not listed`)));
}

const sectionOf = new Map([
  ['queue', 'queues'], ['channel', 'channels'], ['site', 'sites'], ['subscription', 'subscriptions'],
]);

// linked makes a link of the item's object. A site's sentence may name its own queues, which are not ours.
function linked({ code, object, text }) {
  const [first, ...rest] = prose(text);
  if (code === 'dead_letters') return [h('a', { href: '#/dead' }, first.split(':')[0]), ': see why, and replay them'];
  const [kind, ...words] = object.split(' '), name = kind === 'subscription' ? words.join(' ') : words[0];
  if (!sectionOf.has(kind) || !name) return [first, rest];
  const link = h('a', { href: linkTo(sectionOf.get(kind), name) }, visible(name));
  const at = `${first} `.search(new RegExp(`(?<= )${name.replace(/\W/g, '\\$&')}[ :,]`));
  return at < 0 ? [link, ': ', first, rest] : [first.slice(0, at), link, first.slice(at + name.length), rest];
}
