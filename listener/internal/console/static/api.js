// The routes under /api/v1, and the session's token. Storage is for this origin alone, port included.

const tokenKey = 'barge.session';
const patience = 40_000; // longer than the listener's own

export const hasSession = () => localStorage.getItem(tokenKey) !== null;
export const forgetSession = () => localStorage.removeItem(tokenKey);

// A Refusal's status is 0 if nothing answered.
export class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

async function request(method, path, { body, authorization, timeout = patience } = {}) {
  const headers = { 'X-Requested-With': 'console' };
  if (authorization || hasSession()) headers.Authorization = authorization ?? `Bearer ${localStorage.getItem(tokenKey)}`;
  if (body) headers['Content-Type'] = 'application/json';
  const signal = timeout ? AbortSignal.timeout(timeout) : null;
  const response = await fetch(`api/v1/${path}`, { method, headers, body: body && JSON.stringify(body), signal }).catch(() => {
    throw new Refusal(0, 'nothing answers at this address');
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Refusal(response.status, refusal.error ?? `the answer was HTTP status ${response.status}`);
}

// A message's type may be beyond what a Number holds.
const exact = (key, value, context) => key === 'type' && Number.isInteger(value) && !Number.isSafeInteger(value) ? context?.source ?? value : value;

export const get = async path => (await request('GET', path)).json();
export const getExactly = async path => JSON.parse(await (await request('GET', path)).text(), exact);
export const getBytes = async path => (await request('GET', path, { timeout: 0 })).blob();
export const post = async (path, body) => (await request('POST', path, { body })).json();

// pathOf uses the ~ that lets a name be . or .. or /.
export const pathOf = (kind, name) => `${kind}/~${encodeURIComponent(name)}`;

export async function signIn({ code, user, password }) {
  const basic = () => `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
  const response = await request('POST', 'session', code ? { body: { code } } : { authorization: basic() });
  localStorage.setItem(tokenKey, (await response.json()).token);
}

export async function signOut() {
  try {
    await request('DELETE', 'session');
  } finally {
    forgetSession();
  }
}
