// Building and updating elements. Text only ever becomes text nodes and attribute values.

/** @import { Child } from "./types.js" */

/**
 * An element, from a tag with classes such as `span.pill.good`.
 * @param {string} selector
 * @param {Record<string, string | number | undefined>} attributes
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length > 0) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    // The page's policy forbids the attribute `style`.
    if (name === "grow") node.style.flexGrow = String(value);
    else if (value !== undefined) node.setAttribute(name, String(value));
  }
  node.append(...nodes(children));
  return node;
}

/**
 * The same, with no attributes.
 * @param {string} selector
 * @param {...Child} children
 */
export function h(selector, ...children) {
  return element(selector, {}, ...children);
}

/**
 * An element of `index.html`.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${id}`);
}

/**
 * Gives `parent` these children. Nodes that are there already stay, so that a refresh keeps the
 * focus and the selection.
 * @param {Node} parent
 * @param {...Child} children
 */
export function update(parent, ...children) {
  const wanted = nodes(children);
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.appendChild(fresh);
    else if (old instanceof HTMLElement && fresh instanceof HTMLElement && isSame(old, fresh)) {
      update(old, [...fresh.childNodes]);
    } else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
}

/**
 * A button that would do something else is replaced, so that the focus never lands on it unseen.
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function isSame(old, fresh) {
  return old.cloneNode().isEqualNode(fresh.cloneNode());
}

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(child) : child;
  });
}
