// The run's claims, and which of them a view lists.
const scripts = (kind) => [...document.querySelectorAll(`script.${kind}`)];
const dataOf = (kind) => JSON.parse(scripts(kind)[0].textContent);

// Details and passages are most of the file, so each piece of them is parsed only when it is needed.
function lazyList(kind) {
  let count = 0;
  const pieces = scripts(kind).map((node) => ({ node, first: (count += Number(node.dataset.count)) - node.dataset.count }));
  return (index) => {
    const piece = pieces.findLast(({ first }) => first <= index);
    return (piece.items ??= JSON.parse(piece.node.textContent))[index - piece.first];
  };
}

const detailsAt = lazyList("details"), passageAt = lazyList("passages");
const detailsOf = (claim) => detailsAt(claim.index);
const claims = scripts("entries").flatMap((node) => JSON.parse(node.textContent))
  .map(([id, decision, outcome, gold, votes], index) => ({ id, decision, outcome, gold, votes, index }));
// An invalid row may repeat an id, which stays with the row that was judged.
const withId = new Map([...claims, ...claims.filter((claim) => claim.decision !== "invalid")].map((claim) => [claim.id, claim]));
for (const ruling of dataOf("rulings").filter(({ id }) => withId.has(id))) withId.get(ruling.id).ruling = ruling;

function folded(text) {
  if (!/[^\0-\x7f]/.test(text)) return text.toLowerCase();
  return text.normalize("NFKD").toLowerCase().replace(/[^\0-\x7f]/gu, (each) => {
    if ("‘’ʼ′".includes(each)) return "'";
    if ("“”„".includes(each)) return '"';
    return "‐–—−".includes(each) ? "-" : /[\p{M}\p{Cf}]/u.test(each) ? "" : { ß: "ss", ς: "σ" }[each] ?? each;
  });
}

const foldedPassages = [];

function haystacks(claim) {
  const { text, question, why, evidence = [] } = detailsOf(claim);
  return (claim.haystacks ??= [
    folded([claim.id, text ?? why, question].join("\n")),
    ...evidence.map((at) => (foldedPassages[at] ??= folded(passageAt(at).join("\n")))),
  ]);
}

// So that the first search need not wait for it.
function prepareSearch(from = 0) {
  claims.slice(from, from + 250).forEach(haystacks);
  if (from < claims.length) setTimeout(prepareSearch, 0, from + 250);
}

const isDecided = (claim) => ["accepted", "rejected"].includes(claim.decision);
const isRight = (claim) => (claim.gold === null || !isDecided(claim) ? null : claim.gold === (claim.decision === "accepted"));
// A certified claim is undecided too once a ruling leaves it hanging on a sentence for review.
const isUndecided = (claim) => (claim.decision === "review" || claim.ruling?.targets.length > 0) && !claim.ruling?.decision;

// Each takes the value that the address has for it, and gives a test of a claim.
const FILTERS = {
  decision: (word) => ({ decided: isDecided, "not-accepted": (claim) => claim.decision !== "accepted" })[word]
    ?? ((claim) => word === (word in TITLES ? claim.decision : claim.outcome)),
  ruling: (word) => ({ undecided: isUndecided, any: (claim) => claim.ruling?.canUndo, overrules: (claim) => claim.ruling?.overrules })[word]
    ?? ((claim) => claim.ruling?.decision === word),
  label: (word) => (claim) => (word === "either" ? claim.gold !== null : claim.gold === (word === "supported")),
  right: (word) => (claim) => isRight(claim) === (word === "right"),
  q(typed) {
    const words = folded(typed).split(/\s+/).filter(Boolean);
    return (claim) => words.every((word) => haystacks(claim).some((text) => text.includes(word)));
  },
};

function votedAs(member, vote) {
  const isAsAsked = (letter, claim) => ({ accepted: letter === "P", "not-accepted": letter !== "P" })[vote]
    ?? (vote ? letter === vote : (letter === "P") !== (claim.decision === "accepted"));
  return (claim) => [...(member ? claim.votes[member] ?? "" : claim.votes)].some((letter) => isAsAsked(letter, claim));
}

function matching(view) {
  const tests = Object.entries(FILTERS).filter(([name]) => view.get(name)).map(([name, test]) => test(view.get(name)));
  if (view.get("member") || view.get("vote")) tests.unshift(votedAs(view.get("member"), view.get("vote")));
  return claims.filter((claim) => tests.every((test) => test(claim)));
}
