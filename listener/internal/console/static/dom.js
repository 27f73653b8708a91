// Pages are built as elements, never as markup, so text from anywhere stays text.

const svgTags = new Set(['svg', 'path']);

// h makes an element. An attribute or a child that is false, null, undefined or empty is left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  const { class: more, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const name of [...classes, more]) if (name) element.classList.add(name);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element[name] = value;
    else if (present(value)) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...rest.flat(Infinity).filter(present));
  return element;
}

const present = value => value !== false && value !== null && value !== undefined && value !== '';
const handlers = ['onclick', 'oninput', 'onsubmit'];
const keyOf = node => node.dataset?.key;

// patch makes parent's children like those of model, and keeps the elements that it can,
// with their focus, selection and typed text. One with a data-key never stands in for another.
export function patch(parent, model) {
  const identify = nodes => {
    const seen = new Map();
    return [...nodes].map(node => {
      const kind = [node.nodeName, node.classList?.[0], keyOf(node)].join(' ');
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${kind} ${seen.get(kind)}`, node];
    });
  };
  const have = new Map(identify(parent.childNodes)), want = new Map(identify(model.childNodes));
  for (const [id, node] of have) if (!want.has(id)) node.remove();
  let next = parent.firstChild;
  for (const [id, wanted] of want) {
    const node = have.get(id) ?? wanted;
    if (node !== wanted) update(node, wanted);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (name !== 'open' && !model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  for (const name of handlers) node[name] = model[name];
  patch(node, model);
}

// onSubmit returns a form's handler, which gives its fields to use.
export const onSubmit = use => event => {
  event.preventDefault();
  use(Object.fromEntries(new FormData(event.target)));
};
