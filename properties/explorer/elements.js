// Strings become text nodes or the values of attributes, and never markup.

const byId = (id) => document.getElementById(id);

/** Attributes and children that are false, null or undefined are left out. */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value);
  }
  fill(node, ...children);
  return node;
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child !== false && child != null));
}

const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
