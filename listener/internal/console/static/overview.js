import { attention } from './attention.js';
import { charts } from './chart.js';
import { diagram } from './diagram.js';
import { h } from './dom.js';
import { bytes, count, plural, since } from './format.js';
import { badge, card, figure, heading, linkTo } from './parts.js';
import { awaySince } from './site.js';
import { state } from './state.js';

const awayShown = 5;

export function overview() {
  const { site } = state, { status, channels, sites } = site;
  const running = channels.filter(c => c.state === 'RUNNING').length;
  const delayed = site.queues.reduce((sum, q) => sum + q.delayed, 0);
  const away = site.partners.filter(p => p.away);
  const well = site.troubles.length === 0 && away.length === 0 && !state.unreachable;
  return [
    heading('Overview', well && badge('good', 'All is well'), status.version && h('small.running', `Barge ${status.version}`)),
    attention(site.troubles, status.attention_omitted),
    notConnected(away, sites.length > 0 ? '#/sites' : '#/channels'),
    h('div.figures',
      figure('Messages here', count(status.messages), { href: '#/queues' }),
      figure('Waiting to be sent', count(site.backlog), { href: '#/channels' }),
      sites.length > 0 && figure('Sites connected', `${count(status.sites.connected)} of ${count(status.sites.all)}`,
        { href: '#/sites', tone: sites.some(s => s.troubles.length > 0) && 'bad' }),
      figure('Channels running', `${running} of ${channels.length}`, { href: '#/channels', tone: channels.some(c => c.trouble) && 'bad' }),
      figure('Dead letters', count(site.deadLetters), { href: '#/dead', tone: site.deadLetters > 0 && 'bad' }),
      delayed > 0 && figure('Delayed', count(delayed), { href: '#/queues' }),
      status.topics && figure('Subscriptions', count(status.topics.subscriptions), { href: '#/subscriptions' }),
      status.superseded > 0 && figure('Superseded', count(status.superseded)),
      status.keys > 0 && figure('Keys remembered', count(status.keys)),
      status.reports_dropped > 0 && figure('Reports dropped', count(status.reports_dropped), { tone: 'bad' }),
      figure('On disk', bytes(status.disk_bytes))),
    diagram(site),
    charts('site', 'Messages here', ['Put', 'Got']),
    status.replicas && replicas(status.replicas),
    processes(status.processes),
  ];
}

// notConnected names those that are away and have no item of attention, such as a site within its warn_after.
function notConnected(away, list) {
  const quiet = away.filter(p => !p.trouble), more = quiet.length - awayShown;
  const one = (p, i) => [
    i > 0 && ', ', h('a', { href: p.site ? linkTo('sites', p.name) : linkTo('channels', p.links[0].name) }, p.name),
    awaySince(p) && [' ', since(awaySince(p))],
  ];
  return quiet.length > 0 && h('p.away.busy', h('strong', 'Not connected: '), quiet.slice(0, awayShown).map(one),
    more > 0 && [' and ', h('a', { href: list }, `${count(more)} more`)]);
}

function replicas(all) {
  const row = r => h('tr', { 'data-key': r.name },
    h('td', r.name, h('small', r.address)), h('td', badge(!r.in_contact || r.problems ? 'bad' : r.caught_up ? 'good' : 'busy', r.role)),
    h('td.number', bytes(r.lag_bytes)), h('td', r.in_contact ? 'now' : r.last_contact ? new Date(r.last_contact).toLocaleString() : '–'));
  return card('Replicas',
    h('table', h('thead', h('tr', h('th', 'Name'), h('th', 'Role'), h('th.number', 'Lag'), h('th', 'Last contact'))), h('tbody', all.map(row))));
}

function processes(all) {
  const restarts = all.reduce((sum, p) => sum + p.restarts, 0);
  const row = p => h('tr', { 'data-key': `${p.role} ${p.name}` },
    h('td', p.name, h('small', p.role)), h('td', badge({ running: 'good', waiting: 'bad', failed: 'bad' }[p.state] ?? 'busy', p.state)),
    h('td.number', count(p.restarts)), h('td.extra', p.pid || '–'), h('td.number', bytes(p.memory_bytes)));
  return h('details.card',
    h('summary', h('h2', 'Processes'), h('small', `${count(all.filter(p => p.state === 'running').length)} of ${count(all.length)} running, ${plural(restarts, 'restart')}`)),
    h('table', h('thead', h('tr', h('th', 'Name'), h('th', 'State'), h('th.number', 'Restarts'), h('th.extra', 'PID'), h('th.number', 'Memory'))), h('tbody', all.map(row))));
}
