// How an answer, a claim and a review are shown. Each statement here must follow from the fields that it is made of.
import { counted, element, link, written } from "./dom.js";

const DECLINED = {
  no_reviews: "There is no usable review.",
  no_support: "The reviews do not support one.",
};

export const productLink = ({ item, title }) => link({ view: "product", item }, written(title ?? item));

const flag = (kind, text) => element(`span.flag.${kind}`, text);
const quoted = (text) => Object.assign(element("q", text), { dir: "auto" });
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

export const noteList = (notes) => notes.length > 0 && element("ul.notes", notes.map((note) => element("li", note)));

function backing({ backers, disputers, aspect }) {
  if (!aspect) return null;
  const against = disputers > 0 && `; ${counted(disputers, "takes", "take")} the opposite one`;
  const count = element("strong", counted(backers, "reviewer takes", "reviewers take"));
  return element("p.backers", count, " this view of ", element("bdi.aspect", aspect), against, ".");
}

function evidence(sentence, sentences) {
  const others = sentences.filter((other) => other !== sentence);
  if (!others.length) return null;
  const label = others.length < sentences.length ? "Other reviewers wrote" : "Reviewers wrote";
  return element("div.evidence", element("p.note", label), element("ul", others.map((text) => element("li", quoted(text)))));
}

function source(answer, run) {
  if (answer.quote) return flag("quote", "A reviewer's own words");
  return run.grounded ? flag("checked", "Written by a model, checked against reviews") : flag("warning", "Written by the model, unchecked");
}

function reason(answer, run) {
  // A network writes a sentence even for a product that it never saw.
  const declined = answer.declined ?? (answer.new_item ? "no_reviews" : null);
  if (declined) return [element("p.declined", element("strong", "No explanation. "), DECLINED[declined])];
  return [
    element("p.sentence", answer.quote ? quoted(answer.display) : written(answer.display)),
    element("p.marks", source(answer, run), !answer.evidence.length && flag("warning", "No other review backs it")),
    backing(answer),
    evidence(answer.display, answer.evidence),
  ];
}

function caveat(answer) {
  if (!answer.caveat || answer.caveat === answer.display) return null;
  return element("p.caveat", element("strong", "A complaint that others share: "), quoted(answer.caveat));
}

function ratings(answer, run, typed) {
  const top = number(run.rating_range[1]);
  const predicted = answer.predicted_rating !== null && !answer.new_item;
  return element(
    "p.marks.ratings",
    typed !== null && flag("typed", `Rating you typed: ${number(typed)} of ${top}`),
    predicted && flag("predicted", `Predicted rating${answer.new_user ? " for a new customer" : ""}: ${answer.predicted_rating.toFixed(1)} of ${top}`),
  );
}

function because(offer) {
  if (offer.popular) return element("p.because", flag("popular", "Popular product"), " Not chosen from this customer's history.");
  if (!offer.because.length) return element("p.because", "Chosen from this customer's history, though not from a product that they rated highly.");
  return element("div.because", "Because you liked", element("ul", offer.because.map((liked) => element("li", productLink(liked)))));
}

export function offerCard(offer, run, sharedNotes) {
  const notes = offer.notes.filter((note) => !sharedNotes.includes(note));
  const heading = [element("h3", productLink(offer)), ratings(offer, run, null)];
  return element("li.card", heading, reason(offer, run), caveat(offer), noteList(notes), because(offer));
}

export function explanationCard(answer, item, run, typed) {
  const heading = [element("h3", productLink({ item, title: answer.title })), ratings(answer, run, typed)];
  return element("article.card", heading, reason(answer, run), caveat(answer), noteList(answer.notes));
}

export function claimCard(claim, mostBackers) {
  const bar = Object.assign(element("meter"), { max: mostBackers, value: claim.backers, ariaHidden: "true" });
  const against = claim.disputers > 0 && `; ${counted(claim.disputers, "disagrees", "disagree")}`;
  return element(
    "li.claim",
    element("div.tally", element("h4", written(claim.aspect)), element("span.count", counted(claim.backers, "reviewer"), against)),
    bar,
    element("p", claim.quote ? quoted(claim.sentence) : [written(claim.sentence), " ", source(claim, { grounded: true })]),
    evidence(claim.sentence, claim.evidence),
  );
}

export function reviewRow(review, run) {
  const rating = review.rating === null ? "No rating" : `Rated ${number(review.rating)} of ${number(run.rating_range[1])}`;
  const day = new Date(review.time === null ? NaN : 1000 * review.time);
  const date = !Number.isNaN(day.valueOf()) && `, ${day.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" })}`;
  return element("li", productLink(review), element("p.note", rating, date), review.wrote && element("p", quoted(review.wrote)));
}
