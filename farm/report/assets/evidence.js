// A claim's evidence, in which one sentence's quotes are marked. A quote is a passage, a start and an end.
const FIELD = /^[^:\n]{1,160}: /;

// Quotes count their places from the start of the title.
function passageOf(claim, at) {
  const [text, title, url] = passageAt(detailsOf(claim).evidence[at]);
  return { text, title, url, characters: [...(title ? `${title}: ${text}` : text)], start: title ? [...title].length + 2 : 0 };
}

// The lines of a record, or null for prose. A record that came as one line of JSON is broken before each key.
function fieldsOf(text) {
  if (/^\s*\[?\s*\{\s*["']/.test(text) && !text.trim().includes("\n")) return text.split(/(?<=, ?)(?=\{?["'][^"']{1,80}["']:)/);
  const lines = text.split(/(?<=\n)/);
  return lines.length > 1 && lines.filter((line) => FIELD.test(line)).length >= 0.8 * lines.length ? lines : null;
}

// A quote may take in much of a record. Then the field that has most words in common with the sentence stands for it.
function narrowed(passage, [at, start, end], sentence) {
  let edge = passage.start;
  const fields = (fieldsOf(passage.text) ?? []).map((line) => ({ line, from: edge, to: (edge += [...line].length) }));
  const quoted = fields.filter(({ from, to }) => from < end && to > start);
  const wordsOf = (text) => new Set(folded(text).match(/[\p{L}\p{N}]+/gu)), asked = wordsOf(sentence);
  const overlap = ({ line }) => {
    const words = [...wordsOf(line)];
    return words.filter((word) => asked.has(word)).length / Math.sqrt(words.length + 1);
  };
  if (quoted.length <= 3 || !quoted.some(overlap)) return [at, end > passage.start ? Math.max(start, passage.start) : start, end];
  const best = quoted.reduce((one, other) => (overlap(other) > overlap(one) ? other : one));
  return [at, Math.max(start, best.from), Math.min(end, best.to)];
}

function passageItem(claim, at, marks) {
  const { text, title, url, characters, start } = passageOf(claim, at), origin = detailsOf(claim).origins?.[at];
  const wrap = (words, covering) => element("mark", covering.map((range) => range.className).join(" "), words);
  const between = (from, to) => marked(characters, from, to, marks, wrap);
  let edge = start;
  const field = (line) => {
    const from = edge, value = from + [...(line.match(FIELD)?.[0] ?? "")].length;
    edge += [...line].length;
    return block("div", "field", element("span", "key", ...between(from, value)), ...between(value, edge));
  };
  const source = element("p", "source", element("b", "", `Passage ${at + 1}`), ...(title ? [" · ", element("bdi", "", ...between(0, start - 2))] : []),
    ...[url, origin].filter(Boolean).flatMap((each) => [" · ", inline(each)]));
  return element("li", "", source, ...(fieldsOf(text)?.map(field) ?? [block("div", "", ...between(start, characters.length))]));
}

// Returns the list, and a function that marks other quotes in it. Only the passages that change are drawn again.
function evidenceOf(claim) {
  const list = element("ol", "evidence", ...(detailsOf(claim).evidence ?? []).map((_, at) => passageItem(claim, at, [])));
  let shown = [];
  function mark(marks) {
    for (const at of new Set([...shown, ...marks].map((each) => each.at))) {
      list.children[at].replaceWith(passageItem(claim, at, marks.filter((each) => each.at === at)));
    }
    shown = marks;
    if (marks.length) reveal(list, list.children[marks[0].at].querySelector(`mark.${marks[0].className.split(" ")[0]}`));
  }
  return [Object.assign(list, { tabIndex: 0, ariaLabel: "Evidence" }), mark];
}
