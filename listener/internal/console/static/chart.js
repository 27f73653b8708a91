import { h } from './dom.js';
import { compact, count, rate, span } from './format.js';
import { series } from './history.js';

// The plot is stretched to fit, so its units are hundredths of its width and height.
const size = 100;

// windowFor is a round length of time that holds what has been seen.
function windowFor(seen) {
  const step = seen < 120_000 ? 1000 : 60_000;
  return Math.max(30_000, Math.ceil(seen / step) * step);
}

// ceiling is a round number, with a round half, that is no less than n.
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [2, 4, 6, 8, 10].map(step => step * power).find(top => top >= n);
}

// chart draws lines, each {label, points}, against the time until now.
function chart(title, format, lines) {
  const times = lines[0].points.map(([time]) => time), now = times.at(-1);
  const window = windowFor(now - times[0]);
  const known = lines.map(line => line.points.filter(([, value]) => value !== null));
  const peak = Math.max(0, ...known.flat().map(([, value]) => value)), top = ceiling(peak);
  const x = time => (size - size * (now - time) / window).toFixed(2), y = value => (size - size * value / top).toFixed(2);
  const draw = (points, i) => {
    const line = `M${points.map(([time, value]) => `${x(time)} ${y(value)}`).join('L')}h0`;
    return points.length > 0 && [
      i === 0 && h('path.area', { d: `${line}V${size}H${x(points[0][0])}Z` }),
      h('path.line', { class: `series${i}`, d: line }),
    ];
  };
  return h('section.card.chart', { 'data-key': title },
    h('div.legend', h('h2', title), lines.map((line, i) =>
      h('span', { class: `series${i}` }, line.label, ' ', h('strong', known[i].length ? format(known[i].at(-1)[1]) : '–')))),
    h('div.plot',
      h('div.scale', { 'aria-hidden': 'true' }, [top, top / 2, 0].map(value => h('span', compact(value)))),
      h('svg', { viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}: at most ${format(peak)} in the last ${span(window / 1000)}` },
        h('path.grid', { d: `M0 0H${size}M0 ${size / 2}H${size}M0 ${size}H${size}` }), known.map(draw)),
      h('div.times', { 'aria-hidden': 'true' }, h('span', `${span(window / 1000)} ago`), h('span', 'now'))));
}

// charts shows a key's history: a number of messages, and then the rates.
export const charts = (key, title, rates) => h('div.charts',
  title && chart(title, count, [{ label: 'Now', points: series(key, 0) }]),
  chart('Messages a second', rate, rates.map((label, i) => ({ label, points: series(key, i + 1) }))));
