"use strict";
// The page's scripts are joined into one, in which this comes first.
// Text only ever enters the page through `append` and `textContent`, which never parse it.
const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const TITLES = { accepted: "accepted", rejected: "rejected", review: "needs review", unchecked: "unchecked", invalid: "invalid" };

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), className ? { className } : {});
  node.append(...children);
  return node;
}

// Characters that override the direction of their neighbours are spelt out.
const visible = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (each) => `\\u${each.charCodeAt(0).toString(16)}`);
const inline = (text, className) => element("bdi", className, visible(text));
const block = (tag, className, ...children) => Object.assign(element(tag, `text ${className}`, ...children), { dir: "auto" });
const heading = (title) => element("h4", "", title);
const tag = (className, text = TITLES[className]) => element("span", `tag ${className}`, text);
const button = (className, text, onclick) => Object.assign(element("button", className, text), { type: "button", onclick });
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);

// The characters from `from` up to `to`, where those in a range go into the element that `wrap` gives for it.
function marked(characters, from, to, ranges, wrap) {
  const near = ranges.filter(({ start, end }) => start < to && end > from);
  const inside = near.flatMap(({ start, end }) => [start, end]).filter((edge) => from < edge && edge < to);
  const edges = [...new Set([from, ...inside, to])].sort((a, b) => a - b);
  return edges.slice(1).map((end, at) => {
    const text = visible(characters.slice(edges[at], end).join(""));
    const covering = near.filter((range) => range.start <= edges[at] && end <= range.end);
    return covering.length ? wrap(text, covering) : text;
  });
}

// Scrolls a box, and not the page around it.
function reveal(box, node) {
  if (!node) return;
  const outer = box.getBoundingClientRect(), inner = node.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - outer.height / 4;
}
