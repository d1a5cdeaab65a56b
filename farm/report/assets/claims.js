"use strict";
// The list of claims. Text only ever enters the page through `append`, which never parses it.
const STEP = 25;
const TITLES = { accepted: "accepted", rejected: "rejected", review: "needs review", unchecked: "unchecked", invalid: "invalid" };
const VOTES = { P: "supported", F: "unsupported", U: "unsure", A: "could not read it", N: "asserts nothing", "-": "no vote" };
const OBJECTIONS = {
  stands: "The objection stands.",
  dismissed: "The others dismissed the objection.",
  "came too late": "The objection came too late to count.",
};
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const members = [...form.elements.member.options].slice(1).map((option) => option.textContent);

// Details are most of the file, so each piece of them is parsed only when it is needed.
const pieces = [...document.querySelectorAll("script.details")].map((node) => ({ node }));
const claims = [...document.querySelectorAll("script.entries")].flatMap((node, piece) =>
  JSON.parse(node.textContent).map(([id, text, group, outcome, gold, votes, isRuled], at) => (
    { id, text, group, outcome, gold, votes, isRuled, piece: pieces[piece], at })));
const detailsOf = (claim) => (claim.piece.parsed ??= JSON.parse(claim.piece.node.textContent))[claim.at];

function folded(text) {
  if (!/[^\0-\x7f]/.test(text)) return text.toLowerCase();
  return text.normalize("NFKD").toLowerCase().replace(/[^\0-\x7f]/gu, (each) => {
    if ("‘’ʼ′".includes(each)) return "'";
    if ("“”„".includes(each)) return '"';
    return "‐–—−".includes(each) ? "-" : /[\p{M}\p{Cf}]/u.test(each) ? "" : { ß: "ss", ς: "σ" }[each] ?? each;
  });
}

function haystack(claim) {
  const passages = () => (detailsOf(claim).evidence ?? []).map((passage) => passage.slice(2).join(""));
  return (claim.haystack ??= [claim.id, claim.text, detailsOf(claim).question ?? "", ...passages()].map(folded).join("\n"));
}

// So that the first search need not wait for it.
function prepareSearch(from) {
  claims.slice(from, from + 250).forEach(haystack);
  if (from < claims.length) setTimeout(prepareSearch, 0, from + 250);
}

function isRight(claim) {
  return claim.gold === null || !["accepted", "rejected"].includes(claim.group) ? null : claim.gold === (claim.group === "accepted");
}

function matching(view) {
  const { decision, outcome = decision, label, right, member, vote, q } = Object.fromEntries(view);
  const words = folded(q ?? "").split(/\s+/).filter(Boolean);
  const hasOutcome = (claim) =>
    ({ "not-accepted": claim.group !== "accepted", ruled: claim.isRuled })[outcome]
    ?? outcome === (outcome in TITLES ? claim.group : claim.outcome);
  const isAsAsked = (letter, claim) =>
    ({ accepted: letter === "P", "not-accepted": letter !== "P" })[vote]
    ?? (vote ? letter === vote : (letter === "P") !== (claim.group === "accepted"));
  const found = claims.filter((claim) =>
    (!outcome || hasOutcome(claim))
    && (!label || claim.gold === (label === "supported"))
    && (!right || isRight(claim) === (right === "right"))
    && (!(member || vote) || [...(member ? claim.votes[member] ?? "" : claim.votes)].some((letter) => isAsAsked(letter, claim)))
    && words.every((word) => haystack(claim).includes(word)));
  // A short id is a part of many texts, so the claim that has it comes first.
  const exact = found.findIndex((claim) => claim.id === q?.trim());
  return exact < 0 ? found : [...found.splice(exact, 1), ...found];
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), className ? { className } : {});
  node.append(...children);
  return node;
}

// Characters that override the direction of their neighbours are spelt out.
const visible = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (each) => `\\u${each.charCodeAt(0).toString(16)}`);
const inline = (text, className) => element("bdi", className, visible(text));
const block = (tag, ...children) => Object.assign(element(tag, "text", ...children), { dir: "auto" });
const section = (title, ...content) => (content.length ? [element("h4", "", title), ...content] : []);
const listOf = (tag, items) => (items.length ? [element(tag, "", ...items)] : []);

function markedAnswer(claim, sentences) {
  const characters = [...claim.text], parts = [];
  let end = 0;
  for (const { span, group } of sentences) {
    const mark = element("mark", group, visible(characters.slice(...span).join("")));
    parts.push(characters.slice(end, span[0]).join(""), Object.assign(mark, { title: TITLES[group] }));
    end = span[1];
  }
  return block("p", ...parts);
}

function voteOf([letter, score, passage, words, state], seat) {
  const item = element("li", "", inline(members[seat]), ": ", element("span", "vote", VOTES[letter]));
  if (score !== undefined) item.append(` (score ${score.toFixed(2)}).`);
  if (passage) {
    item.append(` It points to ${state === "mismatch" ? "another figure or name" : "a contradiction"} in passage ${passage}`);
    item.append(...(words ? [": “", inline(words), "” "] : [". "]), OBJECTIONS[state] ?? "");
  }
  return item;
}

function votesOn(claim, sentence, number, all) {
  const votes = listOf("ul", sentence.votes.map(voteOf));
  if (all.length === 1) return votes;
  const words = [...claim.text].slice(...sentence.span).join("");
  const summary = element("summary", "", element("span", `tag ${sentence.group}`, TITLES[sentence.group]), inline(words));
  const shown = element("details", "", summary, element("p", "", sentence.why), ...votes);
  return [Object.assign(shown, { open: ["rejected", "review"].includes(sentence.group) })];
}

function passageOf([number, source, ...texts]) {
  const parts = texts.map((text, at) => (at % 2 ? element("mark", "", visible(text)) : visible(text)));
  const item = element("li", "", block("div", ...parts), source ? inline(source, "note") : "");
  return Object.assign(item, { value: number });
}

function bodyOf(claim) {
  const { why, question, label, attacked, rulings = [], sentences = [], evidence = [], aside = [] } = detailsOf(claim);
  const underAttack = Object.entries(attacked ?? {}).map(([attack, outcome]) => `${attack}: ${outcome}`).join(", ");
  return element("div", "body",
    element("p", "", visible(why), ...(label ? [" Its label is “", inline(label), "”."] : [])),
    ...rulings.map((ruling) => element("p", "caveat", inline(ruling))),
    ...section("Question", ...(question ? [block("p", visible(question))] : [])),
    ...section(sentences.length > 1 ? "Answer, coloured by each sentence's verdict" : "Claim", ...(sentences.length ? [markedAnswer(claim, sentences)] : [])),
    ...section("Evidence, with the deciding quotes marked", ...listOf("ol", evidence.map(passageOf))),
    ...section("Set aside, since it tries to instruct the reader", ...aside.map(([text]) => block("p", visible(text)))),
    ...section("Votes. A score runs from 0 to 1, which is fully supported.", ...sentences.flatMap((...each) => votesOn(claim, ...each))),
    ...section("Its outcome under each attack", ...(underAttack ? [element("p", "", underAttack)] : [])));
}

function entryOf(claim) {
  const verdict = element("span", `tag ${claim.group}`, TITLES[claim.group]);
  const wrong = isRight(claim) === false ? element("span", "tag wrong", "wrong") : "";
  const start = claim.text.length > 240 ? `${claim.text.slice(0, 240).toWellFormed()}…` : claim.text;
  const entry = element("details", "", element("summary", "", verdict, wrong, inline(claim.id, "id"), " ", inline(start)));
  const fill = () => entry.children.length > 1 || entry.append(bodyOf(claim));
  entry.firstChild.addEventListener("click", () => {
    fill();
    if (!entry.open) view.set("open", claim.id);
    else if (view.get("open") === claim.id) view.delete("open");
    history.replaceState(null, "", `#${view}`);
  });
  entry.addEventListener("toggle", fill);
  entry.open = view.get("open") === claim.id;
  return entry;
}

let view, found;

function showMore(count = STEP) {
  const shown = byId("list").children.length;
  byId("list").append(...found.slice(shown, shown + count).map(entryOf));
  byId("more").hidden = shown + count >= found.length;
}

function showView() {
  view = new URLSearchParams(location.hash.slice(1));
  for (const control of form.elements) {
    if (control.value !== (view.get(control.name) ?? "")) control.value = view.get(control.name) ?? "";
  }
  form.elements.vote.options[0].text = view.get("member") ? "against the verdict" : "any";
  found = matching(view);
  byId("count").textContent = `${found.length.toLocaleString("en")} of ${claims.length.toLocaleString("en")} claims`;
  byId("list").replaceChildren();
  showMore(Math.max(STEP, found.findIndex((claim) => claim.id === view.get("open")) + 1));
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  // Going on typing adds nothing to the history.
  history[target.name === "q" && view.has("q") ? "replaceState" : "pushState"](null, "", `#${chosen}`);
  showView();
});
addEventListener("hashchange", showView);
addEventListener("click", ({ target }) => target.closest("a[href^='#']") && byId("claims").scrollIntoView());
byId("more").addEventListener("click", () => showMore(4 * STEP));
showView();
if (location.hash) byId("claims").scrollIntoView();
setTimeout(prepareSearch, 300, 0);
