// Each view takes the question, the run, and the customer and product as the server identified them.
// It returns what to show, and a line that sums it up.
import { lookUp, post } from "./api.js";
import { claimCard, explanationCard, noteList, offerCard, reviewRow } from "./cards.js";
import { counted, element, link, written } from "./dom.js";

const LIST_LENGTH = 10;
const CLAIMS_SHOWN = 6;
const FULL_BAR = 5; // It takes at least this many reviewers to fill a bar.

function unknown(side, name, question, ...words) {
  const near = name.near.map(({ id, title }) => element("li", link({ ...question, [side]: id }, written(title ?? id))));
  return element(`div.notice.unknown-${side}`, element("p", ...words), near.length > 0 && [element("p", "Did you mean:"), element("ul", near)]);
}

const quotedId = (name) => ["“", written(name.id), "”"];

const newCustomer = (user, question) =>
  !user.known && unknown("user", user, question, "No customer has the ID ", quotedId(user), ". What follows is for a new customer.");

const noProduct = (item, question) => ({
  content: unknown("item", item, question, "No product is known as ", quotedId(item), ", so there is nothing to say about it."),
  summary: "No such product.",
});

async function historyPanel(user, run) {
  if (!user.known) return null;
  const { count, latest } = await lookUp("history", user.id);
  const panel = element(
    "details.history",
    element("summary", element("h2", `What they reviewed (${count.toLocaleString("en")})`)),
    latest.length < count && element("p.note", `The latest ${latest.length} are shown.`),
    element("ul", latest.map((review) => reviewRow(review, run))),
  );
  return Object.assign(panel, { open: matchMedia("(min-width: 56rem)").matches });
}

const beside = (history, ...answer) => element(history ? "div.beside" : "div", history, element("section", ...answer));

async function recommend(question, run, { user }) {
  const keywords = question.keywords?.trim() || null;
  const asked = post("v1/recommend", { user: user.id, k: LIST_LENGTH, keywords });
  const [{ recommendations: offers, notes }, history] = await Promise.all([asked, historyPanel(user, run)]);
  const praised = keywords && [", praised for “", written(keywords), "”"];
  const nothing = keywords ? "Reviewers praise no product for this that the customer has not reviewed." : "This customer has reviewed every product.";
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
  const asked = post("v1/explain", { user: user.id, item: item.id, keywords: question.keywords, rating });
  const [answer, history] = await Promise.all([asked, historyPanel(user, run)]);
  const heading = element("h2", "Explained for ", user.known ? written(user.id) : "a new customer");
  return {
    content: [newCustomer(user, question), beside(history, heading, explanationCard(answer, item.id, run, rating))],
    summary: answer.declined || answer.new_item ? "No explanation." : "Explained.",
  };
}

function claimColumn(kind, heading, claims, mostBackers) {
  const cards = claims.map((claim) => claimCard(claim, mostBackers));
  const rest = cards.splice(CLAIMS_SHOWN);
  return element(
    `section.${kind}`,
    element("h3", heading),
    cards.length ? element("ul", cards) : element("p.note", "No sentence of this kind was found that can be shown."),
    rest.length > 0 && element("details", element("summary", `${rest.length} more`), element("ul", rest)),
  );
}

async function product(question, run, { item }) {
  if (!item.known) return noProduct(item, question);
  const heading = [element("h2.product", written(item.title ?? item.id)), item.title && element("p.note", "ID ", written(item.id))];
  if (!run.grounded) {
    const lack = "This run has no index of what reviewers praise and fault. Train small_grounded for one.";
    return { content: [...heading, element("p.notice", lack)], summary: "" };
  }
  const { praise, complaints } = await lookUp("claims", item.id);
  const most = Math.max(FULL_BAR, praise[0]?.backers ?? 1, complaints[0]?.backers ?? 1);
  const columns = [claimColumn("praise", "Reviewers praise", praise, most), claimColumn("complaints", "Reviewers fault", complaints, most)];
  return {
    content: [...heading, element("p.note", "Found and counted by a program, which misses and misreads some."), element("div.claims", columns)],
    summary: `${counted(praise.length, "thing")} praised, ${complaints.length} faulted.`,
  };
}

export const VIEWS = {
  recommend: { show: recommend, sides: ["user"], ask: "Recommend", any: "Random customer", keywords: "Only if praised for" },
  explain: { show: explain, sides: ["user", "item"], ask: "Explain", any: "Random product", keywords: "About" },
  product: { show: product, sides: ["item"], ask: "Show", any: "Random product", keywords: "" },
};
