// All that the page shows comes from here. Whoever changes it calls redraw.

export const state = {
  identity: null, // who the manager takes us to be
  site: null, // the last reading, if we may have one
  unreachable: '', // why the last attempt at one failed
  signIn: null, // {why} while the form is wanted
  view: {}, // belongs to the page being shown, and goes with it
};

export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event('redraw'));

// refresh asks for a new reading now.
export const refresh = () => changes.dispatchEvent(new Event('refresh'));

export function setView(fields) {
  Object.assign(state.view, fields);
  redraw();
}
