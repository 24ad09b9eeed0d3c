// Lists the episodes and exams, and opens one at a time. Their text is only ever put into text nodes.
const PAGE = 25;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const rows = data.rows.map(([world, player, outcome, labels, score, terms, run, card, story], index) => ({
  world, player, outcome, labels, score, terms, run, card, story, number: index + 1,
  words: `${world} ${terms} ${run} ${labels}`.toLowerCase(),
}));
let chosen = rows, first = 0, opened;

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

// A disabled button would lose the keyboard's place.
const offer = (id, possible) => $(id).setAttribute("aria-disabled", !possible);

function list(from) {
  if (from < 0 || from >= Math.max(chosen.length, 1)) return;
  first = from;
  const shown = chosen.slice(first, first + PAGE);
  $("listed").replaceChildren(...shown.map((row) => {
    const link = element("a", [row.world], { href: `#read-${row.number}`, id: `link-${row.number}` });
    const outcome = element("span", [row.outcome], { className: `outcome ${row.outcome}` });
    const cells = [[link], [row.player], [outcome, " ", row.labels], [row.score], [row.terms]];
    return element("tr", cells.map((cell) => element("td", cell)));
  }));
  const range = `${first + 1}–${first + shown.length} of ${chosen.length.toLocaleString("en")}`;
  $("count").textContent = shown.length ? range : "Nothing matches.";
  offer("earlier", first > 0);
  offer("later", first + PAGE < chosen.length);
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const picked = ["player", "outcome"].filter((key) => $(key).selectedIndex).map((key) => [key, $(key).value]);
  chosen = rows.filter((row) =>
    picked.every(([key, value]) => row[key] === value) && words.every((word) => row.words.includes(word)));
  list(0);
}

function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function block([heading, lines]) {
  const pairs = lines.flatMap(([label, text]) => {
    const kind = { className: label.startsWith("→") ? "reply" : ["answer", "tool"].includes(label) ? label : "" };
    return [element("dt", [label], kind), element("dd", [text], kind)];
  });
  return element("section", [element("h4", [heading]), element("dl", pairs)]);
}

const beside = (step) => (chosen.includes(opened) ? chosen[chosen.indexOf(opened) + step] : undefined);

async function open() {
  const row = (opened = rows[location.hash.match(/^#read-(\d+)$/)?.[1] - 1]);
  if (!row) return $("story").close();
  const missing = [["Result", [["turns", "They did not fit into this page. Report on this run alone to read them."]]]];
  const [result, ...turns] = row.story ? await unpacked(row.story) : missing;
  const card = row.card === null ? [] : await unpacked(data.cards[row.card]);
  if (row !== opened) return; // another was asked for meanwhile
  $("story-title").textContent = `${row.world} · ${row.player}`;
  $("story-terms").textContent = `${row.outcome} · ${row.terms} · ${row.run}`;
  $("blocks").replaceChildren(element("div", [result, ...card, ...turns].map(block)));
  offer("before", beside(-1));
  offer("after", beside(1));
  if (!$("story").open) $("story").showModal();
  $("blocks").scrollTop = 0;
}

for (const key of ["player", "outcome"]) {
  for (const value of new Set(rows.map((row) => row[key]))) $(key).append(new Option(value, value));
}
for (const [id, step] of [["before", -1], ["after", 1]]) {
  $(id).onclick = () => beside(step) && location.replace(`#read-${beside(step).number}`);
}
$("filters").oninput = filter;
$("earlier").onclick = () => list(first - PAGE);
$("later").onclick = () => list(first + PAGE);
$("close").onclick = () => $("story").close();
$("story").onclose = () => {
  if (!opened) return;
  history.replaceState(null, "", "#turn-by-turn");
  list(chosen.indexOf(opened) - (chosen.indexOf(opened) % PAGE) || 0);
  $(`link-${opened.number}`)?.focus();
};
addEventListener("hashchange", open);
filter();
await open();
