// Each view takes the question, the run, and the customer and product as the server identified them.
// It returns what to show, and a line that sums it up.
import { lookUp, post } from "./api.js";
import { explanationCard, offerCard, reviewRow, similarCard } from "./cards.js";
import { counted, element, link, written } from "./dom.js";
import { highlightsPanel, productHeading } from "./highlights.js";
import { noteList } from "./marks.js";

const LIST_LENGTH = 10;
const SIMILAR_SHOWN = 4;
const HISTORY_SHOWN = 5; // Each is a stop for Tab, before the answer.

function unknown(side, name, question, ...words) {
  const near = name.near.map(({ id, title }) => element("li", link({ ...question, [side]: id }, written(title ?? id))));
  return element(`div.notice.unknown-${side}`, element("p", ...words), near.length > 0 && [element("p", "Did you mean:"), element("ul", near)]);
}

const quotedId = (name) => element("span", "“", written(name.id), "”");

const newCustomer = (user, question) =>
  user.id && !user.known && unknown("user", user, question, "No customer has the ID ", quotedId(user), ". What follows is for a new customer.");

const noProduct = (item, question) => ({
  content: unknown("item", item, question, "No one product has exactly the title or ID ", quotedId(item), "."),
  summary: item.near.length ? "Choose a product." : "No such product.",
});

const correction = (item) => item.corrected && element("p.notice.corrected", "No title is exactly what you typed. This is the nearest.");

async function historyPanel(user, run) {
  if (!user.known) return null;
  const { count, latest } = await lookUp("history", user.id);
  const rows = latest.map((review) => reviewRow(review, run));
  const earlier = rows.splice(HISTORY_SHOWN);
  const cut = latest.length < count && element("p.note", `Only the latest ${latest.length} are listed.`);
  const panel = element(
    "details.history",
    element("summary", element("h2", `What they bought or reviewed (${count.toLocaleString("en")})`)),
    element("ul", rows),
    earlier.length > 0 && element("details.earlier", element("summary", `${earlier.length} earlier`), element("ul", earlier), cut),
  );
  return Object.assign(panel, { open: matchMedia("(min-width: 56rem)").matches });
}

const beside = (history, ...answer) => element(history ? "div.beside" : "div", history, element("section", ...answer));

async function recommend(question, run, { user }) {
  const keywords = question.keywords?.trim() || null;
  const asked = post("v1/recommend", { user: user.id, k: LIST_LENGTH, keywords });
  const [{ recommendations: offers, notes }, history] = await Promise.all([asked, historyPanel(user, run)]);
  const praised = keywords && [", praised for “", written(keywords), "”"];
  const nothing = keywords ? "Reviewers praise no product for this that is new to the customer." : "This customer has bought or reviewed every product.";
  const list = offers.length ? element("ol.offers", offers.map((offer) => offerCard(offer, run, notes))) : element("p.card", nothing);
  const heading = element("h2", "Recommended for ", user.known ? written(user.id) : "a new customer", praised);
  return {
    content: [newCustomer(user, question), beside(history, heading, user.known && noteList(notes), list)],
    summary: `${counted(offers.length, "recommendation")}.`,
  };
}

async function explain(question, run, { user, item }) {
  if (!item.known) return noProduct(item, question);
  const rating = question.rating ? Number(question.rating) : null;
  const asked = post("v1/explain", { user: user.id || null, item: item.id, keywords: question.keywords, rating });
  const [answer, history] = await Promise.all([asked, historyPanel(user, run)]);
  const stranger = user.id ? "a new customer" : "any visitor";
  const heading = element("h2", "Explained for ", user.known ? written(user.id) : stranger);
  return {
    content: [correction(item), newCustomer(user, question), beside(history, heading, explanationCard(answer, item.id, run, rating))],
    summary: answer.declined || answer.new_item ? "No explanation." : "Explained.",
  };
}

async function similarPanel(item, run) {
  const { recommendations: offers } = await post("v1/similar", { item: item.id, k: SIMILAR_SHOWN });
  return offers.length > 0 && element("section.similar", element("h2", "Similar products"), element("ul", offers.map((offer) => similarCard(offer, run))));
}

async function product(question, run, { item }) {
  if (!item.known) return noProduct(item, question);
  const [highlights, similar] = await Promise.all([run.grounded && post("v1/highlights", { item: item.id }), similarPanel(item, run)]);
  if (!highlights) {
    const lack = "This run has no index of what reviewers praise and fault. Train small_grounded for one.";
    return { content: [correction(item), ...productHeading(item), element("p.notice", lack), similar], summary: "" };
  }
  return { content: [correction(item), ...highlightsPanel(highlights, run), similar], summary: `${counted(highlights.topics.length, "topic")}.` };
}

// `sides` are asked for, and those that are `drawn` are chosen at random when they are left out.
export const VIEWS = {
  recommend: { show: recommend, sides: ["user"], drawn: ["user"], ask: "Recommend", any: "Random customer", keywords: "Only if praised for" },
  explain: { show: explain, sides: ["user", "item"], drawn: ["item"], ask: "Explain", any: "Random product", keywords: "About" },
  product: { show: product, sides: ["item"], drawn: ["item"], ask: "Show", any: "Random product", keywords: "" },
};
