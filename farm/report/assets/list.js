// The list of claims, of which one may be open. The filters and the open claim are in the address.
const STEP = 25;
const form = byId("filters"), list = byId("list");
let view, found, first, last, opened;

function summaryOf(claim) {
  const { question } = detailsOf(claim), { decision, overrules, canUndo, targets } = claim.ruling ?? {};
  const tags = [
    tag(claim.decision),
    isRight(claim) === false ? tag("wrong", `wrong: labelled ${claim.gold ? "supported" : "unsupported"}`) : "",
    decision ? tag(`ruled ${decision}`, `ruled ${decision}`) : canUndo ? tag("ruled", targets.length ? "partly ruled" : "has a note") : "",
    overrules ? tag("wrong", "marked wrong") : "",
  ];
  const asked = question ? inline(shortened(question, 160), "question") : "";
  return element("summary", "", element("span", "tags", ...tags, inline(claim.id, "id")), element("span", "words", asked, inline(previewOf(claim), "preview")));
}

function entryOf(claim) {
  const entry = (claim.entry = element("details", "", summaryOf(claim)));
  entry.addEventListener("click", (event) => {
    if (event.target.closest("summary")?.parentNode !== entry) return;
    event.preventDefault();
    const top = entry.getBoundingClientRect().top;
    openClaim(opened?.claim === claim ? undefined : claim, false);
    // Closing a claim above must not move this one from under the pointer.
    if (claim.entry.isConnected) scrollBy(0, claim.entry.getBoundingClientRect().top - top);
    claim.entry.firstChild.focus({ preventScroll: true });
  });
  return entry;
}

// Only a part of a long list is drawn, which a bookmark may begin anywhere.
function drawList() {
  list.replaceChildren(...found.slice(first, last).map(entryOf));
  byId("earlier").hidden = first === 0;
  byId("more").hidden = last >= found.length;
  if (!opened) return;
  Object.assign(opened.claim.entry, { open: true }).append(opened.node);
  opened.choose(opened.at);
}

// The open claim stays in the list, even if it no longer fits the filters.
function showList() {
  const matches = matching(view), exact = withId.get(view.get("q")?.trim());
  byId("count").textContent = `${number(matches.length)} of ${number(claims.length)} claims`;
  if (opened && !matches.includes(opened.claim)) matches.push(opened.claim);
  // A short id is a part of many texts, so the claim that has it comes first.
  found = matches.sort((one, other) => (other === exact) - (one === exact) || one.index - other.index);
  const at = opened ? found.indexOf(opened.claim) : Math.min(first, found.length - 1);
  if (at < first) first = Math.max(0, at - 2);
  if (at >= last) [first, last] = [at - first < 4 * STEP ? first : at - 2, at + STEP];
  if (last - first > 40 * STEP) last = at + STEP;
  drawList();
  for (const link of document.querySelectorAll("#ruled a")) {
    link.textContent = number(matching(new URLSearchParams(link.hash.slice(1))).length);
  }
}

function openClaim(claim, scrolls = true) {
  dispatchEvent(new Event("leaving"));
  opened = claim && new OpenClaim(claim);
  if (claim) view.set("open", claim.id);
  else view.delete("open");
  history.replaceState(null, "", `#${view}`);
  showList();
  if (claim && scrolls) scrollToOpen();
  dispatchEvent(new Event("chosen"));
}

function scrollToOpen() {
  opened.claim.entry.scrollIntoView();
  opened.claim.entry.firstChild.focus({ preventScroll: true });
}

function showView(scrolls) {
  dispatchEvent(new Event("leaving"));
  view = new URLSearchParams(location.hash.slice(1));
  // Bookmarks of earlier releases.
  if (view.has("outcome")) view.set(...(view.get("outcome") === "ruled" ? ["ruling", "any"] : ["decision", view.get("outcome")]));
  view.delete("outcome");
  for (const control of form.elements) {
    if (control.value !== (view.get(control.name) ?? "")) control.value = view.get(control.name) ?? "";
  }
  form.elements.vote.options[0].text = view.get("member") ? "against the decision" : "any";
  const claim = withId.get(view.get("open"));
  [first, last, opened] = [0, STEP, claim && new OpenClaim(claim)];
  showList();
  if (scrolls && opened) scrollToOpen();
  else if (scrolls) byId("claims").scrollIntoView();
  dispatchEvent(new Event("chosen"));
}

function moveBy(step) {
  const claim = opened ? found[found.indexOf(opened.claim) + step] : found[first];
  if (claim) openClaim(claim);
}

const KEYS = {
  j: () => moveBy(1),
  k: () => moveBy(-1),
  arrowleft: () => opened?.choose(opened.at - 1),
  arrowright: () => opened?.choose(opened.at + 1),
  "/": () => form.elements.q.focus(),
};

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select"), act = KEYS[event.key?.toLowerCase()];
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || !act || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act(event);
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  // Going on typing adds nothing to the history.
  history[target.name === "q" && view.has("q") ? "replaceState" : "pushState"](null, "", `#${chosen}`);
  showView(false);
});
form.elements.q.addEventListener("focus", () => prepareSearch(), { once: true });
addEventListener("hashchange", () => showView(true));
addEventListener("click", ({ target }) => target.closest("a[href^='#']") && byId("claims").scrollIntoView());
byId("more").onclick = () => {
  last += 4 * STEP;
  drawList();
};
byId("earlier").onclick = () => {
  first = Math.max(0, first - 4 * STEP);
  drawList();
};
history.scrollRestoration = "manual";
showView(Boolean(location.hash));
