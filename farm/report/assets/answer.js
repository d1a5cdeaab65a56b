// One open claim: its answer, and beside it the quote, the objections and the votes of the chosen sentence.
const VOTES = { P: "supported", F: "unsupported", U: "unsure", A: "could not read it", N: "asserts nothing", "-": "no vote" };
const FINDINGS = { contradicted: "a contradiction", silent: "the evidence silent on it", mismatch: "another figure or name" };
const OBJECTIONS = {
  stands: "The objection stands.",
  dismissed: "The others dismissed the objection.",
  "came too late": "The objection came too late to count.",
};
const QUOTE_TITLES = { supported: "Supported by", contradicted: "Contradicted by" };
const members = [...byId("filters").elements.member.options].slice(1).map((option) => option.textContent);
const attacks = dataOf("attacks");

// `textOf` gives the nodes for the characters from a start up to an end.
function rendered(claim, textOf) {
  const { text = "", markdown } = detailsOf(claim), characters = [...text];
  const nodesOf = ([first, ...rest]) =>
    (typeof first === "number" ? textOf(characters, first, rest[0]) : [element(first, "", ...rest.flatMap(nodesOf))]);
  return (markdown ?? [["p", [0, characters.length]]]).flatMap(nodesOf);
}

function previewOf(claim) {
  const copy = element("div", "", ...rendered(claim, (characters, from, to) => [characters.slice(from, to).join("")]));
  copy.querySelectorAll("p, h5, td, th, br, div, small").forEach((node) => node.after(" "));
  return shortened(copy.textContent.trim() || detailsOf(claim).why, 240);
}

const decisionOn = (claim, at) => claim.ruling?.sentences[at] ?? detailsOf(claim).sentences[at].decision;
const isRuledOn = (claim, at) =>
  claim.ruling?.targets.includes(at) || decisionOn(claim, at) !== detailsOf(claim).sentences[at].decision;

function answerOf(claim, choose) {
  const ranges = (detailsOf(claim).sentences ?? []).map(({ span: [start, end], decision }, at) => ({ start, end, decision, at }));
  const wrap = (words, [{ decision, at }]) => {
    const node = Object.assign(element("span", `sentence ${decision}`, words), { onclick: () => choose(at), title: TITLES[decision] });
    node.dataset.at = at;
    return node;
  };
  return block("div", "answer", ...rendered(claim, (characters, from, to) => marked(characters, from, to, ranges, wrap)));
}

function quoteOf(claim, [at, start, end], className) {
  const { characters, url, title } = passageOf(claim, at);
  const source = element("cite", "", `Passage ${at + 1}`, ...(url || title ? [", ", inline(url || title)] : []));
  return element("blockquote", className, block("div", "", visible(shortened(characters.slice(start, end).join("").trim(), 700))), source);
}

function voteOf([letter, score, finding], seat) {
  const item = element("li", "", inline(members[seat]), ": ", element("span", `vote ${letter}`, VOTES[letter]));
  if (score !== undefined) item.append(` (score ${score.toFixed(2)}).`);
  if (finding) item.append(` It found ${FINDINGS[finding]}.`);
  return item;
}

// Members that point to the same words, with the same result, share one objection.
function objectionsTo(sentence) {
  const found = new Map();
  sentence.votes.forEach(([, , finding, quote, passage, state], seat) => {
    if (!state && !["mismatch", "contradicted"].includes(finding)) return;
    const about = { quote, passage: passage ?? quote?.[0], state, what: FINDINGS[finding === "mismatch" ? finding : "contradicted"] };
    const key = JSON.stringify(about);
    found.set(key, { ...about, names: [...(found.get(key)?.names ?? []), members[seat]] });
  });
  return [...found.values()];
}

// Returns the nodes, and the marks for the evidence.
function groundsOf(claim, at) {
  const { text, sentences } = detailsOf(claim), sentence = sentences[at], words = [...text].slice(...sentence.span).join("");
  const nodes = [element("p", "note", visible(sentence.why))], marks = [];
  function show(whole, className) {
    const quote = narrowed(passageOf(claim, whole[0]), whole, words);
    const isNew = !marks.some(({ at, start, end }) => `${[at, start, end]}` === `${quote}`);
    marks.push({ at: quote[0], start: quote[1], end: quote[2], className });
    return isNew ? [quoteOf(claim, quote, className)] : [];
  }
  if (sentence.quote) nodes.push(heading(QUOTE_TITLES[sentence.finding] ?? "Closest evidence"), ...show(sentence.quote, `quote ${sentence.decision}`));
  for (const { names, what, quote, passage, state } of objectionsTo(sentence)) {
    const quoted = quote ? show(quote, "objection") : [];
    const place = quote && !quoted.length ? " in the words above" : passage === undefined ? "" : ` in passage ${passage + 1}`;
    const points = ` ${names.length > 1 ? "point" : "points"} to ${what}${place}. ${OBJECTIONS[state] ?? ""}`;
    nodes.push(element("p", "objector", element("b", "", inline(names.join(", "))), points), ...quoted);
  }
  return [nodes, marks];
}

function labelInWords(claim) {
  const verdict = { true: ", so by the label this decision is right", false: ", so by the label this decision is wrong" }[isRight(claim)];
  return element("p", "note", "Your file labels it “", inline(detailsOf(claim).label), `”${verdict ?? ""}.`);
}

function underAttack(decisions) {
  const items = attacks.map(([name, what], at) => element("li", "", tag(decisions[at]), element("b", "", name), `: ${what}.`));
  return element("details", "", element("summary", "", "Its decision under each attack"),
    element("p", "note", "In every attack, as many members lie as the committee tolerates."), element("ul", "plain", ...items));
}

class OpenClaim {
  constructor(claim) {
    const { why, question, label, attacked, deciding = 0, sentences = [], aside = [] } = detailsOf(claim);
    Object.assign(this, { claim, count: sentences.length, at: deciding, rulings: element("div", "rulings"), grounds: element("div", "grounds") });
    this.votes = element("div");
    this.answer = answerOf(claim, (at) => this.choose(at));
    const step = (_, at) => Object.assign(button("", at + 1, () => this.choose(at)), { ariaLabel: `Sentence ${at + 1}` });
    this.steps = element("div", "steps", ...(this.count > 1 ? sentences.map(step) : []));
    const [evidence, mark] = evidenceOf(claim);
    const passages = evidence.children.length;
    this.mark = mark;
    const title = this.count > 1 ? "Answer. Choose a sentence for its evidence." : question ? "Answer" : "Claim";
    const asked = question ? [heading("Question"), block("p", "", visible(question))] : [];
    const setAside = aside.length ? [heading("Set aside, since it tries to instruct the reader"), ...aside.map((text) => block("p", "caveat", visible(text)))] : [];
    this.node = element("div", "body",
      element("div", "verdict", element("p", "", visible(why)), label ? labelInWords(claim) : "", this.rulings),
      ...(this.count ? [
        element("div", "said", ...asked, heading(title), this.steps, this.answer),
        element("div", "sources", this.grounds, heading(passages > 1 ? `Evidence, in ${number(passages)} passages` : "Evidence"), evidence, ...setAside),
        element("div", "votes", this.votes, attacked ? underAttack(attacked) : ""),
      ] : []));
  }

  choose(at) {
    if (!this.count) return;
    this.at = Math.max(0, Math.min(this.count - 1, at));
    const { claim } = this, { decision, votes } = detailsOf(claim).sentences[this.at], [nodes, marks] = groundsOf(claim, this.at);
    for (const node of this.answer.querySelectorAll(".sentence")) {
      const its = Number(node.dataset.at);
      node.classList.toggle("chosen", this.count > 1 && its === this.at);
      node.dataset.ruled = isRuledOn(claim, its) ? decisionOn(claim, its) : "";
    }
    const ruled = isRuledOn(claim, this.at) ? tag(`ruled ${decisionOn(claim, this.at)}`, `ruled ${decisionOn(claim, this.at)}`) : "";
    const header = element("header", "", element("b", "", `Sentence ${this.at + 1} of ${this.count}`), tag(decision), ruled);
    [...this.steps.children].forEach((step, its) => Object.assign(step, { className: `step ${decisionOn(claim, its)}`, title: TITLES[decisionOn(claim, its)], ariaPressed: its === this.at }));
    // A lone sentence's reason is the row's, which stands above.
    this.grounds.replaceChildren(...(this.count > 1 ? [header, ...nodes] : nodes.slice(1)));
    const voted = `Votes on ${this.count > 1 ? `sentence ${this.at + 1}` : "it"}. A score of 1 means fully supported.`;
    this.votes.replaceChildren(...(votes.length ? [heading(voted), element("ul", "plain", ...votes.map(voteOf))] : []));
    this.rulings.replaceChildren(...(claim.ruling
      ? [element("p", "", element("b", "", claim.ruling.summary)), ...claim.ruling.history.map((line) => block("p", "note", visible(line)))] : []));
    this.mark(marks);
    reveal(this.steps, this.steps.children[this.at]);
    reveal(this.answer, this.answer.querySelector(".chosen"));
    dispatchEvent(new Event("chosen"));
  }
}
