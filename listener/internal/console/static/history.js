// What the page has seen since it was opened. Only changes are kept, so idle queues cost nothing.

const kept = 15 * 60_000;

const times = [];
const changes = new Map(); // by key: [{time, values}], oldest first

// record takes a Map from keys to lists of numbers. A key that it lacks is forgotten.
export function record(time, readings) {
  times.push(time);
  while (times[0] < time - kept) times.shift();
  for (const key of changes.keys()) if (!readings.has(key)) changes.delete(key);
  for (const [key, values] of readings) {
    const list = changes.get(key) ?? [];
    if (!list.at(-1)?.values.every((value, i) => value === values[i])) list.push({ time, values });
    while (list[1]?.time <= times[0]) list.shift();
    changes.set(key, list);
  }
}

// series returns [time, value] for one of a key's numbers. A value is null where it is not known.
export function series(key, index) {
  const list = changes.get(key) ?? [];
  let at = -1;
  return times.map(time => {
    while (list[at + 1]?.time <= time) at++;
    return [time, list[at]?.values[index] ?? null];
  });
}

export function forget() {
  times.length = 0;
  changes.clear();
}
