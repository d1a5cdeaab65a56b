// A reviewer's controls. The page shows a ruling only once the server has it on disk.
const address = `/rulings${location.search}`, note = byId("note");
const waiting = [], ruledHere = [];
let queue = Promise.resolve(), unsaved = [];

async function ask(body) {
  const reply = await fetch(address, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } })
    .catch(() => Promise.reject(new Error("`astral review` does not answer. Start it again, and open the address that it prints.")));
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

// A failure stays on the page until it is made good, however fast the reviewer moves on.
function report(message) {
  const failure = unsaved[0]?.message;
  Object.assign(byId("status"), { textContent: failure ?? message, className: failure ? "failed" : "" });
}

// Rulings are sent one at a time, in the order in which they were made.
function send(claim, ruling, sentence, reason) {
  waiting.push(claim);
  report("Saving…");
  const subject = sentence === null ? claim.id : `sentence ${sentence + 1} of ${claim.id}`;
  const target = ["accept", "reject"].includes(ruling) ? sentence : ruling;
  const sent = async () => {
    try {
      claim.ruling = await ask({ id: claim.id, ruling, sentence, reason });
      unsaved = unsaved.filter((each) => each.claim !== claim || (target !== null && each.target !== target));
      if (ruling !== "undo") ruledHere.push(claim);
      else if (ruledHere.includes(claim)) ruledHere.splice(ruledHere.lastIndexOf(claim), 1);
    } catch (error) {
      unsaved.push({ claim, target, message: `Not saved (${subject}): ${error.message}` });
      claim.draft = reason;
      if (opened?.claim === claim) note.value ||= reason;
    }
    waiting.shift();
    const done = { accept: `${subject} is accepted`, reject: `${subject} is rejected`, note: `a note on ${subject}`, undo: `the last ruling on ${subject} is undone` };
    report(waiting.length ? "Saving…" : `Saved: ${done[ruling]}.`);
    showRulings();
  };
  queue = queue.then(sent);
}

function showRulings() {
  const hadFocus = list.contains(document.activeElement);
  showList();
  if (hadFocus) opened?.claim.entry.firstChild.focus({ preventScroll: true });
  showControls();
}

const canRule = () => opened && opened.claim.decision !== "invalid";

function rule(ruling, isOnSentence = false) {
  const reason = note.value.trim().toWellFormed();
  if (!canRule() || (ruling === "note" && !reason)) return;
  note.value = opened.claim.draft = "";
  send(opened.claim, ruling, isOnSentence && opened.count > 1 ? opened.at : null, reason);
}

// That of the open claim, or if it has none, the last one that was made on this page.
const toUndo = () => (opened?.claim.ruling?.canUndo ? opened.claim : ruledHere.findLast((claim) => claim.ruling.canUndo));

async function undo() {
  for (let awaited; awaited !== queue;) await (awaited = queue);
  const claim = toUndo();
  if (!claim) return report("There is nothing to undo.");
  if (claim !== opened?.claim) openClaim(claim);
  send(claim, "undo", null, "");
}

// Within the filters if they leave any, and otherwise among all claims.
function nextUndecided() {
  const isNext = (claim) => isUndecided(claim) && claim !== opened?.claim && !waiting.includes(claim);
  const at = found.indexOf(opened?.claim), listed = [...found.slice(at + 1), ...found].find(isNext), claim = listed ?? claims.find(isNext);
  if (!claim) return report(claims.some(isUndecided) ? "No other claim is undecided." : "Every listed claim for review is decided.");
  if (listed) return openClaim(claim);
  history.pushState(null, "", `#${new URLSearchParams({ ruling: "undecided", open: claim.id })}`);
  showView(true);
}

function showControls() {
  const total = claims.filter((claim) => claim.decision === "review" || isUndecided(claim)).length, left = claims.filter(isUndecided).length;
  byId("left").textContent = left ? `${number(left)} of ${number(total)} left to decide` : "Nothing left to decide";
  Object.assign(byId("progress"), { max: total || 1, value: total ? total - left : 1 });
  for (const id of ["accept", "reject", "note"]) byId(id).disabled = !canRule();
  byId("undo").disabled = !toUndo();
  note.value ||= opened?.claim.draft ?? "";
  if (!canRule() || opened.count < 2 || opened.grounds.querySelector(".actions")) return;
  const control = (ruling, text, key) => {
    const node = button(ruling, text, () => rule(ruling, true));
    node.append(element("kbd", "", key));
    return node;
  };
  opened.grounds.append(element("p", "actions", control("accept", "Accept sentence", "⇧A"), control("reject", "Reject sentence", "⇧R")));
}

// A key that is held down rules once.
const once = (act) => (event) => event.repeat || act(event);
Object.assign(KEYS, {
  a: once(({ shiftKey }) => rule("accept", shiftKey)),
  r: once(({ shiftKey }) => rule("reject", shiftKey)),
  c: () => note.focus(),
  u: once(undo),
  n: nextUndecided,
});
byId("accept").onclick = () => rule("accept");
byId("reject").onclick = () => rule("reject");
byId("undo").onclick = undo;
byId("next").onclick = nextUndecided;
byId("bar").onsubmit = (event) => {
  event.preventDefault();
  rule("note");
  note.blur();
};
addEventListener("chosen", showControls);
// A note belongs to the claim that it was typed under.
addEventListener("leaving", () => rule("note"));
addEventListener("beforeunload", (event) => (waiting.length || note.value.trim()) && event.preventDefault());
showControls();
