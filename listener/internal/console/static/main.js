// The frame around the pages, the choice of page, and the readings that keep them live.

import * as api from './api.js';
import { channelList, channelPage } from './channels.js';
import { h, patch } from './dom.js';
import { compact, prose } from './format.js';
import { overview } from './overview.js';
import { button, empty, notify } from './parts.js';
import { deadLetters, queueList, queuePage } from './queues.js';
import { limitedPage, signIn, signInPage, signOut } from './signin.js';
import { read } from './site.js';
import { siteList, sitePage } from './sites.js';
import { changes, startOver, state } from './state.js';
import {
  readRetained, readSubscriptions, retainedList, subscriptionList, subscriptionPage, subscriptionTroubles,
} from './topics.js';
import { tracePage } from './trace.js';

const pause = 2000, hiddenPause = 15_000;
// A large site is read less often, so that at most a tenth of the time goes on reading it.
const restPerWork = 9;
// A reading that takes this long is reported, and still waited for.
const slowReading = 8000;

const troublesOf = site => site.troubles.length + (site.status.attention_omitted ?? 0);

const sections = {
  '': { title: 'Overview', list: overview, troubles: troublesOf },
  sites: {
    title: 'Sites', list: siteList, one: sitePage,
    troubles: site => site.sites.filter(s => s.troubles.length > 0).length, absent: site => site.sites.length === 0,
  },
  queues: { title: 'Queues', list: queueList, one: queuePage, troubles: site => site.queues.filter(q => q.trouble).length },
  subscriptions: {
    title: 'Subscriptions', list: subscriptionList, one: subscriptionPage, read: readSubscriptions,
    troubles: site => subscriptionTroubles(site).length, absent: site => !site.status.topics,
  },
  retained: {
    title: 'Retained', list: retainedList, read: readRetained,
    troubles: () => 0, absent: site => !site.status.topics?.retained,
  },
  channels: { title: 'Channels', list: channelList, one: channelPage, troubles: site => site.channels.filter(c => c.trouble).length },
  dead: { title: 'Dead letters', list: deadLetters, troubles: site => site.deadLetters },
  trace: { title: 'Trace', list: tracePage, one: tracePage, troubles: () => 0 },
};

const places = /^#\/(sites|queues|subscriptions|retained|channels|dead|trace)(?:\/(.+))?$/;

function place() {
  const [, key, name] = location.hash.match(places) ?? [, ''];
  try {
    return { key, name: name && decodeURIComponent(name) };
  } catch {
    return { key, name }; // typed with a bare %
  }
}

function page({ key, name }) {
  if (state.signIn) return signInPage();
  if (!state.identity) return !state.unreachable && empty('Connecting…');
  if (!state.site) return key === 'queues' && name ? queuePage(name) : limitedPage();
  if (sections[key].absent?.(state.site)) return overview();
  return name && sections[key].one ? sections[key].one(name) : sections[key].list();
}

function header(here) {
  const { identity, site } = state;
  const tab = ([key, { title, troubles }]) => h('a', { href: `#/${key}`, 'aria-current': key === here.key && 'page' },
    title, troubles(site) > 0 && h('span.count', { title: 'needing attention' }, compact(troubles(site))));
  return h('header',
    h('a.brand', { href: '#/' }, h('img', { src: 'console/icon.svg', alt: true }), 'Barge', identity && h('span', identity.manager)),
    site && h('nav', Object.entries(sections).filter(([, { absent }]) => !absent?.(site)).map(tab)),
    identity && !state.signIn && h('div.user', h('span', identity.user),
      api.hasSession() ? button('Sign out', signOut) : button('Sign in', () => askToSignIn(''))));
}

function draw() {
  const here = place(), { identity, site, unreachable } = state;
  const troubles = site && troublesOf(site);
  document.title = `${unreachable ? '(unreachable) ' : troubles ? `(${troubles}) ` : ''}${identity ? `${identity.manager} · ` : ''}Barge`;
  patch(document.getElementById('app'), h('div',
    header(here),
    unreachable && h('div.outage', { role: 'alert' }, h('strong', 'The manager is unreachable. '), prose(unreachable), '. ',
      site ? `This is how it was at ${new Date(site.time).toLocaleTimeString()}.` : 'This page keeps trying.'),
    h('main', { 'data-key': state.signIn ? 'sign in' : location.hash, class: unreachable && 'stale' }, page(here))));
}

const askToSignIn = why => startOver({ why });

let timer, latest;

// poll replaces any that is under way, whose result is then dropped.
async function poll() {
  clearTimeout(timer);
  if (api.adoptSession()) startOver();
  const turn = latest = Symbol(), { visit } = state;
  const current = () => turn === latest && visit === state.visit && !state.signIn, began = performance.now();
  if (!current()) return;
  timer = setTimeout(() => {
    if (current()) state.unreachable = 'it has not answered for some seconds';
    draw();
  }, slowReading);
  let rest = pause;
  try {
    const identity = await api.get('session');
    const site = identity.admin ? await read(state.site) : null;
    const { view } = state, here = place();
    const own = site && await sections[here.key].read?.(here.name); // what only this page needs
    const browsable = !site && identity.user ? await api.get('session/queues') : [];
    if (!current()) return;
    if (!identity.user && !identity.admin) return askToSignIn('');
    if (state.identity && state.identity.user !== identity.user) { // as when a listener is given another user
      startOver();
      return poll();
    }
    if (site?.restarted) notify('busy', `the manager’s qmgr was restarted at about ${new Date().toLocaleTimeString()}: see \`barge logs\``, 'restart');
    if (state.unreachable && state.view.page?.error) state.view.turn = null; // messages that could not be read are tried again
    view.own = own;
    Object.assign(state, { identity, site, browsable, readAt: Date.now(), unreachable: '' });
    rest = Math.max(pause, restPerWork * Math.min(performance.now() - began, slowReading / 4));
  } catch (error) {
    if (!current()) return;
    if (error.status === 401) return refused(error);
    if (error.status !== 403) state.unreachable = error.message; // else a grant has just gone, as the next reading will find
  }
  clearTimeout(timer);
  timer = setTimeout(poll, document.hidden ? Math.max(rest, hiddenPause) : rest);
  draw();
}

function refused(error) {
  askToSignIn(api.hasSession() ? 'your session has ended: it ran out or was closed, its password changed, or the manager was stopped or failed over' : error.message);
  api.forgetSession();
}

// arrive takes a sign-in code out of the address, so that it is left in no bookmark.
async function arrive() {
  const [, code] = location.hash.match(/^#code=(.+)/) ?? [];
  if (code) history.replaceState(null, '', '#/');
  state.view = {};
  draw();
  if (code) await signIn({ code });
}

changes.addEventListener('redraw', draw);
changes.addEventListener('refresh', poll);
document.addEventListener('visibilitychange', () => document.hidden || poll());
addEventListener('storage', poll); // another tab has signed in or out
addEventListener('pageshow', event => event.persisted && poll()); // or did so while Back was keeping this page
addEventListener('hashchange', async () => {
  await arrive();
  if (sections[place().key].read) poll();
  scrollTo(0, 0);
  document.querySelector('h1')?.focus({ preventScroll: true });
});
await arrive();
poll();
