// What reviewers say of one product, from /v1/highlights, and the sentences behind each count, from /v1/mentions.
import { post } from "./api.js";
import { counted, element, written } from "./dom.js";
import { noteList, number, quoted, source, stars } from "./marks.js";

const PAGE_LENGTH = 10;
const TOPICS_QUOTED = 6; // The rest show only their counts.
const FULL_BAR = 5; // It takes at least this many reviewers to fill a bar.
const AT_A_GLANCE = 3;
const SIDES = [
  { stance: "praise", count: "praised_by", quotes: "praise", word: "positive", label: "Praised" },
  { stance: "complaint", count: "faulted_by", quotes: "complaints", word: "negative", label: "Faulted" },
];

function mentionRow(mention, run) {
  const text = mention.text === null ? element("span.withheld", "Counted, but cannot be quoted.") : quoted(mention.text);
  return Object.assign(element("li", source(mention, run), text), { tabIndex: -1 });
}

function mentionList(asked, run) {
  const [list, status] = [element("ul"), Object.assign(element("span.note"), { role: "status" })];
  const more = element("button", "Show more");
  let loading = false;

  async function load() {
    if (loading) return;
    loading = true;
    const offset = list.children.length;
    try {
      const page = await post("v1/mentions", { ...asked, offset, limit: PAGE_LENGTH });
      list.append(...page.mentions.map((mention) => mentionRow(mention, run)));
      if (document.activeElement === more) list.children[offset]?.focus({ preventScroll: true });
      status.textContent = `${number(list.children.length)} of ${number(page.total)}`;
      Object.assign(more, { textContent: "Show more", hidden: page.next_offset === null });
    } catch (error) {
      status.textContent = error.message || "This server now needs a key. Reload the page.";
      Object.assign(more, { textContent: "Try again", hidden: false });
    }
    loading = false;
  }

  Object.assign(more, { hidden: true, onclick: load });
  status.textContent = "Loading…";
  load();
  return element(`div.mentions.${asked.stance}`, list, element("p.more", more, status));
}

function countButton(topic, side, most) {
  const count = topic[side.count];
  const bar = element("span.bar");
  bar.style.setProperty("--filled", `${(100 * count) / most}%`);
  const button = element(`button.count.${side.stance}`, element("span.tally", element("strong", number(count)), ` ${side.word}`), bar);
  return Object.assign(button, { disabled: count === 0, ariaExpanded: "false", ariaLabel: `${topic.topic}: ${number(count)} ${side.word}` });
}

function sample(topic, side, run) {
  const quote = topic[side.quotes][0];
  return quote && element(`p.sample.${side.stance}`, quoted(quote.text), element("span", element("span.side", side.word), source(quote, run)));
}

function topicRow(item, topic, most, withQuotes, run) {
  const buttons = SIDES.map((side) => countButton(topic, side, most));
  const samples = element("div.samples", withQuotes && SIDES.map((side) => sample(topic, side, run)));
  const below = element("div", samples);
  buttons.forEach((button, at) => {
    button.onclick = () => {
      const opens = button.ariaExpanded === "false";
      for (const other of buttons) other.ariaExpanded = String(opens && other === button);
      below.replaceChildren(opens ? mentionList({ item, topic: topic.topic, stance: SIDES[at].stance }, run) : samples);
    };
  });
  const name = element("div.name", element("h3", written(topic.topic)), topic.danger && element("span.flag.alarm", "Danger reported"));
  return element(topic.danger ? "li.topic.danger" : "li.topic", name, element("div.counts", buttons), below);
}

// Puts the faults on the first screen, however much praise comes before them in the list.
function glance(topics, rows, side) {
  const judged = topics.filter((topic) => topic[side.count] > 0);
  const dangerFirst = (topic) => side.stance === "complaint" && topic.danger;
  judged.sort((one, other) => dangerFirst(other) - dangerFirst(one) || other[side.count] - one[side.count]);
  const chips = judged.slice(0, AT_A_GLANCE).map((topic) => {
    const row = rows[topics.indexOf(topic)];
    const count = row.querySelector(`.count.${side.stance}`);
    const chip = element(dangerFirst(topic) ? "button.chip.alarm" : "button.chip", written(topic.topic), " ", element("strong", number(topic[side.count])));
    chip.onclick = () => {
      if (count.ariaExpanded === "false") count.click();
      count.focus({ preventScroll: true });
      row.scrollIntoView();
    };
    return chip;
  });
  return chips.length > 0 && element(`p.${side.stance}`, element("span", side.label), chips);
}

export function productHeading({ id, title }, ...facts) {
  const ownId = title && element("span.note", "ID ", written(id));
  return [element("h2.product", written(title ?? id)), element("p.facts", ...facts, ownId)];
}

export function highlightsPanel({ item, title, reviews, rating, topics, notes }, run) {
  const mean = rating !== null && element("span.mean", stars(rating, run), element("strong", rating.toFixed(1)), ` of ${number(run.rating_range[1])}`);
  const most = Math.max(FULL_BAR, ...topics.flatMap((topic) => [topic.praised_by, topic.faulted_by]));
  const rows = topics.map((topic, place) => topicRow(item, topic, most, topic.danger || place < TOPICS_QUOTED, run));
  const caution = "Each count is of reviewers, and opens what they wrote. A model reads the reviews, and it misses and misreads some.";
  return [
    ...productHeading({ id: item, title }, mean, element("span.reviews", counted(reviews, "review"))),
    noteList(notes),
    topics.length > AT_A_GLANCE && element("div.glance", SIDES.map((side) => glance(topics, rows, side))),
    rows.length ? element("ul.topics", rows) : element("p.declined", "No review was found to praise or fault anything in particular."),
    rows.length > 0 && element("p.note", caution),
  ];
}
