// Making elements and wording numbers. Strings only ever become text nodes, never markup.

/** @import { Key } from "./api.js" */
/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean>} Attributes Names like --x set CSS variables. */

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child));
  }
  return element;
}

/**
 * @param {string} selector A tag and its classes, such as "p.note".
 * @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
export function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), { class: classes.join(" "), ...attributes }, children);
}

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @type {(selector: string, ...children: (Child | Child[])[]) => HTMLElement} */
export const box = (selector, ...children) => html(selector, {}, ...children);

/** @param {ParentNode} parent @param {string} selector */
export function find(parent, selector) {
  const element = parent.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page lacks ${selector}`);
  return element;
}

/** @param {number} byte */
export const hex = (byte) => byte.toString(16).padStart(2, "0");

/** A key, with what would be invisible spelt out, and cut if it is long. @param {Key} key */
export function keyText(key) {
  const text = typeof key === "string" ? key : `0x${key.map(hex).join("")}`;
  const spelt = text.replace(/\p{C}/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
  const letters = [...spelt];
  return letters.length > 100 ? `${letters.slice(0, 100).join("")}…` : spelt || "(empty)";
}

/** @param {Key} key */
export const keyTag = (key) => box("bdi.key", keyText(key));

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(share < 0.01 ? 2 : 1)}%`;

/** A large number over its label. @param {string} name @param {string} value @param {string} label */
export const figure = (name, value, label) =>
  box(`div.figure.${name}`, html("b", { "data-figure": name }, value), box("span", label));

/** @param {string} title @param {Child} [detail] */
export const heading = (title, detail) => box("div.heading", box("b", title), box("span", detail));

/** @param {string} text */
export const empty = (text) => box("p.empty", text);
