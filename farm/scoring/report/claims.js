"use strict";
// The searchable list. Text only ever enters the page through `append`, which never parses it.
const STEP = 200;
const byId = (id) => document.getElementById(id);
const claims = JSON.parse(byId("data").textContent);
const haystacks = claims.map((each) => [each.id, each.claim, ...each.evidence].join("\n").toLowerCase());
let limit = STEP;

function element(tag, children, className = "") {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function table(headers, rows) {
  const line = (tag, cells) => element("tr", cells.map((cell) => element(tag, [cell])));
  return rows.length ? element("table", [line("th", headers), ...rows.map((row) => line("td", row))]) : "";
}

function entry(each) {
  const outcome = each.outcome + (each.certified ? ", certified" : "");
  const tags = [element("span", [each.id], "tag"), element("span", [outcome], `tag ${each.outcome}`)];
  return element("details", [
    element("summary", [...tags, element("bdi", [each.claim])]),
    element("p", [`Its label is ${each.label}. Without attack, ${each.reason}.`], "note"),
    element("ol", each.evidence.map((passage) => element("li", [passage]))),
    table(["set aside", "from", "by"], each.aside),
    table(["member", "vote", "confidence", "cites"], each.votes),
    table(["counter by", "cites", "sustained by", "dismissed by", "state"], each.counters),
    table(each.attacked.map(([name]) => name), each.attacked.length ? [each.attacked.map(([, end]) => end)] : []),
  ]);
}

function show(newLimit) {
  limit = newLimit;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const outcome = byId("outcome").value;
  const found = claims.filter(
    (each, at) => (!outcome || each.outcome === outcome) && words.every((word) => haystacks[at].includes(word)),
  );
  byId("count").textContent = `${found.length} of ${claims.length} claims`;
  byId("claims").replaceChildren(...found.slice(0, limit).map(entry));
  byId("more").hidden = found.length <= limit;
}

for (const id of ["search", "outcome"]) byId(id).addEventListener("input", () => show(STEP));
byId("more").addEventListener("click", () => show(limit + STEP));
show(STEP);
